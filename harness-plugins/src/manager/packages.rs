//! Taking plugins in as signed packages.

use std::sync::Arc;

use super::{Error, Inner, info::Operation};
use crate::{
    diagnostic::Diagnostic,
    package::{Consent, asks_for, unpack},
};

impl Inner {
    pub(super) async fn install_package(
        &self,
        package: Vec<u8>,
        consent: Consent,
    ) -> Result<Operation, Error> {
        let (trusted, max_bytes) = (self.settings.trusted_keys.clone(), self.settings.max_bytes);
        let unpacked = tokio::task::spawn_blocking(move || unpack(&package, &trusted, max_bytes));
        let failed =
            |error: tokio::task::JoinError| Diagnostic::new("PACKAGE_INVALID", error.to_string());
        let revision = Arc::new(unpacked.await.map_err(failed)??);
        let id = revision.manifest.id().to_owned();

        self.converge().await?;
        // From here on in the queue, so that it is compared with the revision that it replaces.
        let head = self.queue_head(&id).await;
        head.catch_up().await?;
        let old = head.slot(|slot| Some(Arc::clone(&slot.installed()?.current)));
        let asked = asks_for(&revision, old.as_deref());
        if consent == Consent::NothingMore && !asked.is_empty() {
            return Err(Error::NeedsConsent { plugin_id: id, asked });
        }
        let outcome = match old {
            Some(_) => head.update(None, Ok(revision)).await?,
            None => head.add(None, revision, true).await?,
        };
        head.await_pages(outcome).await
    }
}
