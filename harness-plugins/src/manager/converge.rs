//! Bringing this host to what the store has.

use futures::{StreamExt, future::join_all, stream};
use harness_agent::{StoreError, ValuesWatch};
use harness_core::{Fiber, FiberState};

use super::{Inner, QueueHead};
use crate::{diagnostic::Diagnostic, manifest::Need};

impl Inner {
    /// Does it once, for each plugin that is not being changed.
    pub(super) async fn converge(&self) -> Result<(), StoreError> {
        let behind = self.behind().await?;
        join_all(behind.iter().map(|id| self.catch_up_if_idle(id))).await.into_iter().collect()
    }

    /// Does it whenever the store may have changed, while slow loads go on.
    pub(super) async fn follow_store(&self, stored: ValuesWatch) {
        let behind = stream::unfold((stored, false), |(mut stored, was_failing)| async move {
            stored.wait().await;
            let behind = self.behind().await;
            if let (Err(error), false) = (&behind, was_failing) {
                warn(error);
            }
            let is_failing = behind.is_err();
            Some((stream::iter(behind.unwrap_or_default()), (stored, is_failing)))
        });
        let catch_up = |id: String| async move {
            self.catch_up_if_idle(&id).await.unwrap_or_else(|error| warn(&error));
        };
        behind.flatten().boxed().for_each_concurrent(None, catch_up).await;
    }

    /// One that is busy is left for the next look.
    async fn catch_up_if_idle(&self, id: &str) -> Result<(), StoreError> {
        match self.try_queue_head(id) {
            Some(head) => head.catch_up().await,
            None => Ok(()),
        }
    }

    /// The plugins that another host has changed.
    async fn behind(&self) -> Result<Vec<String>, StoreError> {
        let stored = self.inventory.versions().await;
        // Backends come and go while the store is away too.
        self.follow_backends();
        let behind = stored?.into_iter().filter(|(id, version)| self.version(id) != *version);
        Ok(behind.map(|(id, _)| id).collect())
    }

    fn version(&self, id: &str) -> i64 {
        self.slots.lock().get(id).map_or(0, |slot| slot.version)
    }

    /// Waits for the plugins that load because another has come or changed.
    pub(super) async fn await_dependents(&self) {
        let fibers: Vec<Fiber> = {
            let slots = self.slots.lock();
            let running = slots.values().filter_map(|slot| Some(slot.running.as_ref()?.0.clone()));
            running.collect()
        };
        join_all(fibers.iter().map(Fiber::ready)).await;
        self.follow_backends();
    }

    /// Brings lockouts and browser halves into line with how each backend is doing now.
    pub(super) fn follow_backends(&self) {
        let Inner { slots, bridge, settings, .. } = self;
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
}

impl QueueHead<'_> {
    /// Restores the plugin if another host has changed it.
    pub(super) async fn catch_up(&self) -> Result<(), StoreError> {
        let stored = self.manager.inventory.versions().await?;
        let is_news =
            |(id, version): &(String, i64)| *id == self.id && *version != self.manager.version(id);
        let Some((_, version)) = stored.into_iter().find(is_news) else { return Ok(()) };
        match self.restore().await {
            Err(StoreError::Unreadable(cause)) => self.set_aside(version, &cause).await,
            restored => restored,
        }
    }

    /// Brings the plugin to what the store has.
    pub(super) async fn restore(&self) -> Result<(), StoreError> {
        let (version, record) = self.manager.inventory.get(&self.id).await?.unzip();
        let root = record.as_ref().and_then(|it| it.root.as_ref());
        let own_root = self.slot(|slot| slot.record.as_ref()?.root.clone());
        if own_root.is_some_and(|own| self.manager.settings.is_local(&own) && Some(&own) != root) {
            // A plugin of a local catalog stands in for it here.
            self.slot(|slot| slot.version = version.unwrap_or(0));
            return Ok(());
        }
        self.slot(|slot| slot.stored(version.unwrap_or(0), record.clone()));
        let outcome = self.run(record.as_ref().and_then(|it| it.installed.as_ref())).await;
        self.note(outcome.err());
        Ok(())
    }

    /// An unreadable record costs only its own plugin, which stays as it is on this host.
    async fn set_aside(&self, version: i64, cause: &str) -> Result<(), StoreError> {
        let (id, is_running) = (&self.id, self.slot(|slot| slot.running.is_some()));
        if !is_running && self.manager.inventory.is_guarding(id).await? {
            // It can fail only when the manager is unloading.
            self.lock_out().ok();
        }
        let message = format!("what is stored of `{id}` cannot be read; install it again: {cause}");
        let diagnostic = Diagnostic::new("RECORD_UNREADABLE", message);
        self.slot(|slot| (slot.version, slot.unreadable) = (version, Some(diagnostic.clone())));
        self.note(Some(diagnostic));
        Ok(())
    }
}

fn warn(error: &StoreError) {
    tracing::warn!("the plugin inventory cannot be read: {error}");
}
