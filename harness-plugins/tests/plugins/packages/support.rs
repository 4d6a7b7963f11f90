//! An author with a key, and hosts that trust it.

use std::fs;

use harness_agent::Store;
use harness_plugins::{Consent, Error, Outcome, PrivateKey, pack};

pub(super) use crate::support::{Host, Site, manifest, until};

pub(super) const MAX_BYTES: usize = 64 << 10;

pub(super) struct Author(pub(super) PrivateKey);

impl Author {
    pub(super) fn new() -> Self {
        Self(PrivateKey::generate().unwrap())
    }

    /// The manifest may name `main.mjs`, which does nothing.
    pub(super) fn pack(&self, manifest: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("plugin.toml"), manifest).unwrap();
        fs::write(folder.path().join("main.mjs"), "export function apply() {}").unwrap();
        pack(folder.path(), &self.0, MAX_BYTES).unwrap()
    }

    /// A package of `test.a`.
    pub(super) fn release(&self, version: u64, rest: &str) -> Vec<u8> {
        self.pack(&manifest("a", version, rest))
    }
}

pub(super) async fn trusting(site: &Site, authors: &[&Author], store: &Store) -> Host {
    let plugins = site.plugins().max_bytes(MAX_BYTES);
    let plugins = authors.iter().fold(plugins, |plugins, it| plugins.trust(it.0.public()));
    Host::start(plugins, store.clone()).await
}

/// A host with an empty store, and the author whom it trusts.
pub(super) async fn start() -> (Site, Author, Host) {
    let (site, author) = (Site::new(), Author::new());
    let host = trusting(&site, &[&author], &Store::memory()).await;
    (site, author, host)
}

pub(super) async fn restart(site: &Site, authors: &[&Author], host: Host) -> Host {
    host.kernel().shutdown().await.unwrap();
    trusting(site, authors, &host.store).await
}

pub(super) async fn offer(host: &Host, package: Vec<u8>, to: Consent) -> Result<Outcome, Error> {
    Ok(host.manager.install_package(package, to).await?.outcome)
}

pub(super) async fn install(host: &Host, package: Vec<u8>) {
    let operation = host.manager.install_package(package, Consent::Everything).await.unwrap();
    assert_eq!(operation.outcome, Outcome::Succeeded, "{operation:?}");
}
