//! One plugin on this host: what the store says, and what runs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_agent::{Policy, Suppliers};
use harness_core::{Effect, Fiber, FiberState};

use super::{Inner, QueueHead};
use crate::{
    backend,
    diagnostic::Diagnostic,
    instance::Instance,
    inventory::{Installed, Record},
    package::check_trust,
    revision::Revision,
};

#[derive(Default)]
pub(super) struct Slot {
    /// 0 until it has been stored.
    pub(super) version: i64,
    pub(super) record: Option<Record>,
    pub(super) running: Option<(Fiber, Arc<Instance>)>,
    pub(super) stopping: Option<Fiber>,
    /// Of the latest candidate that was turned down.
    pub(super) diagnostic: Option<Diagnostic>,
    /// Why the stored record cannot be read, as when a later version of Harness wrote it.
    pub(super) unreadable: Option<Diagnostic>,
    /// Keeps other plugins from the same prefix and folder while a change is under way.
    pub(super) claim: Option<Claim>,
    /// Refuses every call until the plugin's own guards are in place.
    lockout: Option<Effect>,
}

pub(super) struct Claim {
    pub(super) revision: Arc<Revision>,
    pub(super) root: Option<PathBuf>,
}

impl Slot {
    pub(super) fn installed(&self) -> Option<&Installed> {
        self.record.as_ref()?.installed.as_ref()
    }

    pub(super) fn is_from(&self, root: &Path) -> bool {
        self.record.as_ref().is_some_and(|it| it.is_from(root) && it.installed.is_some())
    }

    pub(super) fn stored(&mut self, version: i64, record: Option<Record>) {
        (self.version, self.record, self.unreadable) = (version, record, None);
    }

    /// Whether what is stored is what runs here, or is not meant to.
    pub(super) fn is_current(&self) -> bool {
        let wanted = self.installed().filter(|it| it.enabled).map(|it| &it.current.id);
        wanted == self.running.as_ref().map(|(_, instance)| &instance.revision.id)
    }

    pub(super) fn fiber_state(&self) -> Option<FiberState> {
        self.running.as_ref().map(|(fiber, _)| fiber.state())
    }

    pub(super) fn lift_lockout(&mut self) {
        if let Some(lockout) = self.lockout.take() {
            lockout.undo();
        }
    }
}

impl QueueHead<'_> {
    pub(super) fn slot<T>(&self, visit: impl FnOnce(&mut Slot) -> T) -> T {
        visit(self.manager.slots.lock().entry(self.id.clone()).or_default())
    }

    pub(super) fn note(&self, diagnostic: Option<Diagnostic>) {
        if let Some(diagnostic) = &diagnostic {
            tracing::warn!(target: harness_agent::CAUSES, plugin = self.id, code = diagnostic.code, "{diagnostic}");
        }
        self.slot(|slot| slot.diagnostic = diagnostic);
    }

    /// Makes `wanted` run here, or nothing. After an error, what was serving still is.
    pub(super) async fn run(&self, wanted: Option<&Installed>) -> Result<(), Diagnostic> {
        let Some(wanted) = wanted.filter(|wanted| wanted.enabled) else {
            self.stop();
            return Ok(());
        };
        let revision = &wanted.current;
        let trusted = &self.manager.settings.trusted_keys;
        if let Some(Err(untrusted)) = revision.signer.map(|key| check_trust(&key, trusted)) {
            if self.is_guarding(wanted) && self.slot(|slot| slot.running.is_none()) {
                self.lock_out()?;
            }
            return Err(untrusted.of_revision(&revision.id));
        }
        let loaded = match self.slot(|slot| slot.running.clone()) {
            Some((fiber, running))
                if running.revision.id == revision.id && fiber.state() != FiberState::Failed =>
            {
                Ok(())
            }
            Some((fiber, _)) => {
                let (mount, instance) = self.mount_of(revision).await;
                let replaced = fiber.replace(mount).await;
                replaced.map(|_draining| self.slot(|slot| slot.running = Some((fiber, instance))))
            }
            None => self.start(wanted).await,
        };
        self.manager.follow_backends();
        loaded.map_err(|error| Diagnostic::from(error).of_revision(&revision.id))
    }

    async fn start(&self, wanted: &Installed) -> Result<(), harness_core::Error> {
        let (ctx, revision) = (&self.manager.ctx, &wanted.current);
        // The kernel notices guards that go away, but cannot know of those that have never come.
        if self.is_guarding(wanted) {
            self.lock_out()?;
        }
        let (mount, instance) = self.mount_of(revision).await;
        let fiber = ctx.mount(mount)?;
        self.slot(|slot| slot.running = Some((fiber.clone(), instance)));
        match fiber.ready().await {
            // It is `waiting`, and loads by itself when the service comes.
            Err(harness_core::Error::Unsatisfied { .. }) => Ok(()),
            loaded => loaded,
        }
    }

    pub(super) fn lock_out(&self) -> Result<(), harness_core::Error> {
        if self.slot(|slot| slot.lockout.is_none()) {
            let away = |_| async { Err("the plugin that it stands for is not running".into()) };
            let policy = Policy::discovery_async(format!("plugin {}", self.id), away);
            let lockout = policy.register(&self.manager.ctx)?;
            self.slot(|slot| slot.lockout = Some(lockout));
        }
        Ok(())
    }

    pub(super) fn stop(&self) {
        let running = self.slot(|slot| {
            slot.lift_lockout();
            slot.running.take()
        });
        if let Some((fiber, _)) = running {
            self.manager.bridge.withdraw(&self.id);
            fiber.dispose();
            self.slot(|slot| slot.stopping = Some(fiber));
        }
    }

    /// Whether it has guards, if it is running to show them.
    pub(super) fn has_guards(&self) -> Option<bool> {
        let is_active = self.slot(|slot| slot.fiber_state()) == Some(FiberState::Active);
        is_active.then(|| Suppliers::of(&self.manager.ctx).guards().any(|it| it.id() == self.id))
    }

    /// Whether calls would go less checked without it, as far as is known.
    pub(super) fn is_guarding(&self, Installed { current, has_guards, .. }: &Installed) -> bool {
        has_guards.unwrap_or(
            current.manifest.permissions.hooks
                || self.manager.settings.permissions_of(current).hooks,
        )
    }

    async fn mount_of(&self, revision: &Arc<Revision>) -> (harness_core::Mount, Arc<Instance>) {
        let Inner { settings, store, bridge, .. } = self.manager;
        let instance = Arc::new(backend::instance(revision, settings, store, bridge));
        (backend::mount(Arc::clone(&instance), settings).await, instance)
    }
}
