//! A host cannot run a browser half, so an update that changes one is on trial until a page has.
//! If it fails on the pages instead, the update is undone, for both halves and on every host.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use harness_agent::StoreError;
use harness_bridge::Verdict;
use harness_core::Actor;
use tokio::time::{sleep, timeout};

use super::{
    Error, Inner, QueueHead,
    info::{Operation, Outcome},
    mutate::IfBroken,
    slot::Slot,
};
use crate::{diagnostic::Diagnostic, revision::Revision};

/// How long an update waits for the open pages. A later verdict still counts.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Plugins serve all tenants, so one tenant cannot take an update from the others, unless it is
/// allowed to change plugins anyway.
fn may_reject(viewer: &Actor) -> bool {
    viewer.tenant().is_none() || viewer.has_role("plugins")
}

impl Slot {
    fn on_trial(&self) -> Option<Arc<Revision>> {
        let installed = self.installed().filter(|it| it.enabled && it.awaits_pages())?;
        Some(Arc::clone(&installed.current))
    }
}

impl Inner {
    pub(super) async fn follow_pages(&self) {
        loop {
            let reported = self.bridge.next_report();
            let on_trial: Vec<_> = self.slots.lock().values().filter_map(Slot::on_trial).collect();
            let outcomes =
                join_all(on_trial.iter().map(|revision| self.heed_pages(revision))).await;
            match outcomes.into_iter().collect::<Result<(), Error>>() {
                Ok(()) => reported.await,
                Err(error) => {
                    tracing::warn!("what the pages say of an update was not stored: {error}");
                    sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    async fn heed_pages(&self, revision: &Revision) -> Result<(), Error> {
        match self.bridge.verdict(&revision.identity(), may_reject) {
            verdict @ (Verdict::Runs | Verdict::Fails(_)) => {
                self.queue_head(revision.manifest.id()).await.end_trial(revision, verdict).await
            }
            _ => Ok(()),
        }
    }
}

impl QueueHead<'_> {
    /// Leaves the queue, and gives the open pages a moment to try an update, so that its caller
    /// hears if it fails there.
    pub(super) async fn await_pages(self, mut outcome: Outcome) -> Result<Operation, Error> {
        let (manager, id) = (self.manager, self.id.clone());
        let on_trial = self.slot(|slot| slot.on_trial());
        drop(self);
        if let (Outcome::Succeeded, Some(revision)) = (outcome, on_trial) {
            let tried = async {
                loop {
                    let reported = manager.bridge.next_report();
                    match manager.bridge.verdict(&revision.identity(), may_reject) {
                        Verdict::Pending => reported.await,
                        _ => return,
                    }
                }
            };
            timeout(PATIENCE, tried).await.ok();
            // The update itself is stored, and `follow_pages` tries this again.
            manager.heed_pages(&revision).await.ok();
            // Whoever else is undoing it has finished by then.
            let fault = manager.queue_head(&id).await.slot(|slot| slot.diagnostic.clone());
            if fault.is_some_and(|it| it.revision.as_ref() == Some(&revision.id)) {
                outcome = Outcome::Failed;
            }
        }
        Ok(Operation::new(outcome, manager.info(&id).ok()))
    }

    /// Whether a page of any host has run `revision`.
    pub(super) async fn has_run(&self, revision: &Revision) -> Result<bool, StoreError> {
        let Inner { bridge, inventory, .. } = self.manager;
        Ok(bridge.verdict(&revision.identity(), may_reject) == Verdict::Runs
            || inventory.is_proven(revision).await?)
    }

    async fn end_trial(&self, revision: &Revision, verdict: Verdict) -> Result<(), Error> {
        if self.slot(|slot| slot.on_trial()).is_none_or(|it| it.id != revision.id) {
            return Ok(());
        }
        let is_proven = self.manager.inventory.is_proven(revision).await?;
        match verdict {
            // It has run on some page before, so it is these pages that are at fault.
            _ if is_proven => {}
            Verdict::Fails(cause) => return self.undo_update(revision, &cause).await,
            _ => self.manager.inventory.prove(revision).await?,
        }
        self.slot(|slot| {
            if let Some(installed) = slot.record.as_mut().and_then(|it| it.installed.as_mut()) {
                installed.trial = None;
            }
        });
        Ok(())
    }

    async fn undo_update(&self, revision: &Revision, cause: &str) -> Result<(), Error> {
        let (mut record, mut installed) = self.current().await?;
        if installed.trial.is_none() {
            return Ok(());
        }
        installed.roll_back();
        record.installed = Some(installed);
        match self.commit(record, IfBroken::Drop).await {
            Ok(Outcome::Succeeded) => {
                // Whoever views the page wrote the cause, so it is quoted.
                let message =
                    format!("its browser half failed, so the update is undone: {cause:?}");
                let diagnostic = Diagnostic::new("CLIENT_FAILED", message);
                self.note(Some(diagnostic.of_revision(&revision.id)));
                Ok(())
            }
            // The old revision no longer loads, or another host has changed the plugin since.
            Ok(Outcome::Failed) | Err(Error::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
