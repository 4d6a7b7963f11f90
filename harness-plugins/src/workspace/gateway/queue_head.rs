//! Starting, replacing and stopping one package.

use harness_agent::CAUSES;
use harness_core::{Error, Fiber};
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::{
    fault::{Fault, activation_fault},
    folder::Listed,
    module::{Candidate, LastStep},
    package::Id,
    packages::{PATIENCE, Packages, Slot},
};

/// The head of one package's queue.
pub(super) struct QueueHead {
    pub(super) packages: Packages,
    pub(super) id: Id,
    pub(super) _guard: OwnedMutexGuard<()>,
}

impl QueueHead {
    fn slot<T>(&self, visit: impl FnOnce(&mut Slot) -> T) -> T {
        visit(self.packages.slots.lock().entry(self.id.clone()).or_default())
    }

    pub(super) async fn read(&self) -> Result<Option<Listed>, Fault> {
        self.packages.listed(&self.id).await
    }

    /// Whether `listed` has been acted on, with success.
    pub(super) fn is_following(&self, listed: &Listed) -> bool {
        self.slot(|slot| slot.seen.as_ref() == Some(listed) && slot.diagnostic.is_none())
    }

    pub(super) async fn catch_up(self) -> Result<(), Fault> {
        let listed = self.read().await?;
        let is_due = self.packages.slots.lock().get(&self.id).map_or(listed.is_some(), |slot| {
            slot.seen != listed || slot.deserves_retry(self.packages.changes())
        });
        if is_due && let Err(fault) = self.follow(listed).await {
            tracing::warn!(target: CAUSES, package = %self.id, "{fault}");
        }
        Ok(())
    }

    /// Makes `listed` run, or stop. After an error, what was running still is.
    pub(super) async fn follow(&self, listed: Option<Listed>) -> Result<(), Fault> {
        let Some(listed) = listed else {
            self.stop().await;
            self.packages.slots.lock().remove(&self.id);
            return Ok(());
        };
        self.slot(|slot| {
            slot.tried_at = self.packages.changes();
            slot.arriving = slot.seen.is_none().then(|| listed.clone());
        });
        if !listed.is_enabled {
            self.stop().await;
        }
        let outcome = match &listed.version {
            Ok(version) if listed.is_enabled => {
                async {
                    self.run(Candidate::new(&self.packages, &self.id, version).await?, None).await
                }
                .await
            }
            version => version.clone().map(drop),
        };
        self.note(listed, outcome.clone().err());
        outcome
    }

    pub(super) fn note(&self, seen: Listed, diagnostic: Option<Fault>) {
        self.slot(|slot| {
            (slot.seen, slot.arriving, slot.diagnostic) = (Some(seen), None, diagnostic)
        });
    }

    pub(super) fn describe(&self, description: String) {
        self.slot(|slot| slot.description = description);
    }

    pub(super) fn fiber(&self) -> Option<Fiber> {
        self.packages.fibers(Some(&self.id)).next()
    }

    /// A candidate that lacks a service waits for it, unless it would replace one that runs.
    pub(super) async fn run(
        &self,
        candidate: Candidate,
        last_step: Option<LastStep>,
    ) -> Result<(), Fault> {
        let (description, sha256) = (candidate.description.clone(), candidate.sha256.clone());
        let failed = |error| activation_fault(error).of_revision(&sha256);
        let mount = candidate.into_mount(last_step);
        let fiber = match self.fiber() {
            Some(fiber) => fiber.replace(mount).await.map(|_draining| fiber).map_err(failed)?,
            None => {
                let fiber = self.packages.ctx.mount(mount).map_err(failed)?;
                if let Err(
                    error @ (Error::Load { .. } | Error::Failed { .. } | Error::Gone { .. }),
                ) = fiber.ready().await
                {
                    fiber.dispose().await.ok();
                    return Err(failed(error));
                }
                fiber
            }
        };
        self.slot(|slot| {
            (slot.mounted, slot.description) = (Some((fiber, sha256.clone())), description)
        });
        self.packages.catalog.advance();
        self.packages.count_change();
        Ok(())
    }

    /// Its tools are gone at once. Its calls in flight finish, though this may not wait for them.
    pub(super) async fn stop(&self) {
        let mounted =
            self.packages.slots.lock().get_mut(&self.id).and_then(|slot| slot.mounted.take());
        if let Some((fiber, _)) = mounted {
            let disposing = fiber.dispose();
            self.packages.catalog.advance();
            timeout(PATIENCE, disposing).await.ok();
            self.packages.count_change();
        }
    }
}
