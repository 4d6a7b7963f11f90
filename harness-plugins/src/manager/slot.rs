//! One plugin on this host: what the store says, and what runs.

use std::sync::Arc;

use futures::future::join_all;
use harness_agent::{Policy, StoreError, Suppliers};
use harness_core::{Effect, Fiber, FiberState};

use super::{Inner, QueueHead};
use crate::{
    backend,
    diagnostic::Diagnostic,
    instance::Instance,
    inventory::{Installed, Record},
    manifest::Need,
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
    /// Refuses every call until the plugin's own guards are in place.
    lockout: Option<Effect>,
}

impl Slot {
    pub(super) fn installed(&self) -> Option<&Installed> {
        self.record.as_ref()?.installed.as_ref()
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

    fn lift_lockout(&mut self) {
        if let Some(lockout) = self.lockout.take() {
            lockout.undo();
        }
    }
}

impl QueueHead<'_> {
    pub(super) fn slot<T>(&self, id: &str, visit: impl FnOnce(&mut Slot) -> T) -> T {
        visit(self.manager.slots.lock().entry(id.to_owned()).or_default())
    }

    /// Brings this host to what the store has.
    pub(super) async fn converge(&self) -> Result<(), StoreError> {
        // Backends come and go while the store is away too.
        let stored =
            self.manager.inventory.versions().await.inspect_err(|_| self.follow_backends())?;
        let behind =
            stored.iter().filter(|(id, version)| self.slot(id, |it| it.version) != *version);
        let outcomes = join_all(behind.map(|(id, version)| async move {
            match self.restore(id).await {
                Err(StoreError::Unreadable(cause)) => self.set_aside(id, *version, &cause).await,
                restored => restored,
            }
        }))
        .await;
        self.follow_backends();
        outcomes.into_iter().collect()
    }

    /// Waits for the plugins that load because another has come or changed.
    pub(super) async fn await_dependents(&self) {
        let fibers: Vec<Fiber> = {
            let slots = self.manager.slots.lock();
            let running = slots.values().filter_map(|slot| Some(slot.running.as_ref()?.0.clone()));
            running.collect()
        };
        join_all(fibers.iter().map(Fiber::ready)).await;
        self.follow_backends();
    }

    /// Brings lockouts and browser halves into line with how each backend is doing now.
    fn follow_backends(&self) {
        let Inner { slots, bridge, settings, .. } = self.manager;
        for (id, slot) in slots.lock().iter_mut() {
            let is_up = slot.fiber_state() == Some(FiberState::Active);
            if is_up {
                slot.lift_lockout();
            }
            let offered =
                slot.running.as_ref().map(|(_, instance)| &instance.revision).filter(|it| {
                    it.manifest.client.is_some()
                        && (is_up || it.manifest.activation.backend == Need::Optional)
                });
            if offered.map(|it| &it.id) != bridge.revision(id).as_ref() {
                match offered.and_then(|revision| settings.publication_of(revision)) {
                    Some(publication) => bridge.publish(publication),
                    None => bridge.withdraw(id),
                }
            }
        }
    }

    /// Brings one plugin to what the store has.
    pub(super) async fn restore(&self, id: &str) -> Result<(), StoreError> {
        let (version, record) = self.manager.inventory.get(id).await?.unzip();
        let root = record.as_ref().and_then(|it| it.root.as_ref());
        let own_root = self.slot(id, |slot| slot.record.as_ref()?.root.clone());
        if own_root.is_some_and(|own| self.manager.settings.is_local(&own) && Some(&own) != root) {
            // A plugin of a local catalog stands in for it here.
            self.slot(id, |slot| slot.version = version.unwrap_or(0));
            return Ok(());
        }
        self.slot(id, |slot| slot.stored(version.unwrap_or(0), record.clone()));
        let outcome = self.run(id, record.as_ref().and_then(|it| it.installed.as_ref())).await;
        self.note(id, outcome.err());
        Ok(())
    }

    /// An unreadable record costs only its own plugin, which stays as it is on this host.
    async fn set_aside(&self, id: &str, version: i64, cause: &str) -> Result<(), StoreError> {
        let is_running = self.slot(id, |slot| slot.running.is_some());
        if !is_running && self.manager.inventory.is_guarding(id).await? {
            // It can fail only when the manager is unloading.
            self.lock_out(id).ok();
        }
        let message = format!("what is stored of `{id}` cannot be read; install it again: {cause}");
        let diagnostic = Diagnostic::new("RECORD_UNREADABLE", message);
        self.slot(id, |slot| (slot.version, slot.unreadable) = (version, Some(diagnostic.clone())));
        self.note(id, Some(diagnostic));
        Ok(())
    }

    pub(super) fn note(&self, id: &str, diagnostic: Option<Diagnostic>) {
        if let Some(diagnostic) = &diagnostic {
            tracing::warn!(target: harness_agent::CAUSES, plugin = id, code = diagnostic.code, "{diagnostic}");
        }
        self.slot(id, |slot| slot.diagnostic = diagnostic);
    }

    /// Makes `wanted` run here, or nothing. After an error, what was serving still is.
    pub(super) async fn run(&self, id: &str, wanted: Option<&Installed>) -> Result<(), Diagnostic> {
        let Some(wanted) = wanted.filter(|wanted| wanted.enabled) else {
            self.stop(id);
            return Ok(());
        };
        let revision = &wanted.current;
        let trusted = &self.manager.settings.trusted_keys;
        if let Some(Err(untrusted)) = revision.signer.map(|key| check_trust(&key, trusted)) {
            if self.is_guarding(wanted) && self.slot(id, |slot| slot.running.is_none()) {
                self.lock_out(id)?;
            }
            return Err(untrusted.of_revision(&revision.id));
        }
        let loaded = match self.slot(id, |slot| slot.running.clone()) {
            Some((fiber, running))
                if running.revision.id == revision.id && fiber.state() != FiberState::Failed =>
            {
                Ok(())
            }
            Some((fiber, _)) => {
                let (mount, instance) = self.mount_of(revision).await;
                let replaced = fiber.replace(mount).await;
                replaced
                    .map(|_draining| self.slot(id, |slot| slot.running = Some((fiber, instance))))
            }
            None => self.start(id, wanted).await,
        };
        self.follow_backends();
        loaded.map_err(|error| Diagnostic::from(error).of_revision(&revision.id))
    }

    async fn start(&self, id: &str, wanted: &Installed) -> Result<(), harness_core::Error> {
        let (ctx, revision) = (&self.manager.ctx, &wanted.current);
        // The kernel notices guards that go away, but cannot know of those that have never come.
        if self.is_guarding(wanted) {
            self.lock_out(id)?;
        }
        let (mount, instance) = self.mount_of(revision).await;
        let fiber = ctx.mount(mount)?;
        self.slot(id, |slot| slot.running = Some((fiber.clone(), instance)));
        match fiber.ready().await {
            // It is `waiting`, and loads by itself when the service comes.
            Err(harness_core::Error::Unsatisfied { .. }) => Ok(()),
            loaded => loaded,
        }
    }

    fn lock_out(&self, id: &str) -> Result<(), harness_core::Error> {
        if self.slot(id, |slot| slot.lockout.is_none()) {
            let away = |_| async { Err("the plugin that it stands for is not running".into()) };
            let policy = Policy::discovery_async(format!("plugin {id}"), away);
            let lockout = policy.register(&self.manager.ctx)?;
            self.slot(id, |slot| slot.lockout = Some(lockout));
        }
        Ok(())
    }

    pub(super) fn stop(&self, id: &str) {
        let running = self.slot(id, |slot| {
            slot.lift_lockout();
            slot.running.take()
        });
        if let Some((fiber, _)) = running {
            self.manager.bridge.withdraw(id);
            fiber.dispose();
            self.slot(id, |slot| slot.stopping = Some(fiber));
        }
    }

    /// Whether it has guards, if it is running to show them.
    pub(super) fn has_guards(&self, id: &str) -> Option<bool> {
        let is_active = self.slot(id, |slot| slot.fiber_state()) == Some(FiberState::Active);
        is_active.then(|| Suppliers::of(&self.manager.ctx).guards().any(|it| it.id() == id))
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
