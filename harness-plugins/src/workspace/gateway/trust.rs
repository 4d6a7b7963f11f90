//! Which code the user has accepted for which grants.
//!
//! It is kept in the host's store, since whatever is in the repository comes with a clone.

use std::{collections::BTreeMap, path::PathBuf};

use harness_agent::{Store, Values};
use serde::{Deserialize, Serialize};

use super::{
    Gateway,
    allowed::{Allowed, GrantSet},
    fault::{Fault, unavailable},
    folder::{Folder, Listed},
    module::{Version, sha256},
    package::{Id, Scope},
};
use crate::{access::Workspace, diagnostic::Diagnostic};

/// For each package, so that a switch between branches does not ask again.
const VERSIONS_KEPT: usize = 16;

/// One workspace's [`Record`] in the store.
#[derive(Clone)]
pub(super) struct Trust {
    values: Values,
    key: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The grants of the last gateway that had any. They are what there is to accept.
    last_offer: Allowed,
    /// By package, with the latest last.
    accepted: BTreeMap<String, Vec<Acceptance>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Acceptance {
    sha256: String,
    grants: GrantSet,
}

impl Record {
    /// Those of `offered` for which this source has been accepted.
    pub(super) fn granted(&self, id: &Id, source: &str, offered: GrantSet) -> GrantSet {
        if offered.is_empty() || Gateway::STARTERS.iter().any(|(_, shipped)| *shipped == source) {
            return offered;
        }
        let (sha256, versions) = (sha256(source), self.accepted.get(&id.to_string()));
        let accepted = versions.into_iter().flatten().find(|it| it.sha256 == sha256);
        accepted.map(|it| &it.grants & &offered).unwrap_or_default()
    }

    /// The grants of the latest source that was accepted under this name, unless this one was too.
    pub(super) fn accepted_instead(&self, id: &Id, sha256: &str) -> Option<&GrantSet> {
        let versions = self.accepted.get(&id.to_string())?;
        let is_accepted = versions.iter().any(|it| it.sha256 == sha256);
        versions.last().filter(|_| !is_accepted).map(|it| &it.grants)
    }

    fn accept(&mut self, id: &Id, sha256: String, grants: &GrantSet) {
        let versions = self.accepted.entry(id.to_string()).or_default();
        let earlier = versions.extract_if(.., |it| it.sha256 == sha256).flat_map(|it| it.grants);
        let grants = earlier.chain(grants.iter().cloned()).collect();
        versions.push(Acceptance { sha256, grants });
        versions.drain(..versions.len().saturating_sub(VERSIONS_KEPT));
    }
}

impl Trust {
    pub(super) fn new(store: &Store, workspace: &Workspace) -> Self {
        // A path may be longer than a key.
        let key = sha256(&workspace.root().to_string_lossy());
        Self { values: store.values("harness/gateway-trust"), key }
    }

    pub(super) async fn read(&self) -> Result<Record, Fault> {
        Ok(self.versioned().await?.1)
    }

    /// Accepts a version for the grants that it has.
    pub(super) async fn accept(&self, id: &Id, version: &Version) -> Result<(), Fault> {
        if version.granted.is_empty() {
            return Ok(());
        }
        self.update(|record| record.accept(id, version.sha256(), &version.granted)).await
    }

    pub(super) async fn note_offer(&self, allowed: &Allowed) -> Result<(), Fault> {
        if allowed.is_empty() {
            return Ok(());
        }
        self.update(|record| record.last_offer = allowed.clone()).await
    }

    async fn versioned(&self) -> Result<(i64, Record), Fault> {
        Ok(self.values.get(&self.key).await.map_err(store_fault)?.unwrap_or_default())
    }

    async fn update(&self, change: impl Fn(&mut Record)) -> Result<(), Fault> {
        loop {
            let (version, old) = self.versioned().await?;
            let mut new = old.clone();
            change(&mut new);
            if new == old || self.values.set(&self.key, version, &new).await.map_err(store_fault)? {
                return Ok(());
            }
        }
    }
}

/// A fault is public, and a driver's own words may name a file, a server or an account.
fn store_fault(error: harness_agent::StoreError) -> Fault {
    tracing::error!("{error}");
    unavailable("the database failed, so it is not known which modules are accepted")
}

/// A module that [`Gateway::trust`] has accepted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrustedModule {
    /// Its scope and name, as in `project.word_count`.
    pub package: String,
    /// Its file.
    pub file: PathBuf,
    /// The SHA-256 of the source that was accepted.
    pub sha256: String,
    /// What it is accepted for, each as a flag such as `--allow-run git`.
    pub grants: Vec<String>,
}

impl Gateway {
    /// Accepts modules as their files are now, so that a gateway on `store` gives them its grants.
    /// None of their code is run, and a gateway that is running follows.
    ///
    /// Each of `packages` is `NAME` in the project, or `scratch.NAME`. With none, it accepts all.
    /// They are accepted for the grants of `self`, or if it has none, for those of the last gateway
    /// that had any in this workspace.
    pub async fn trust(
        &self,
        store: &Store,
        packages: &[&str],
    ) -> Result<Vec<TrustedModule>, Diagnostic> {
        let trust = Trust::new(store, &self.workspace);
        let last_offer = trust.read().await?.last_offer;
        let offers = [&self.allowed, &last_offer].into_iter().find(|it| !it.is_empty());
        let offers = offers.ok_or_else(|| {
            let message = "no gateway with grants has run in this workspace; name the grants to \
                accept, as in --allow-run PROGRAM";
            Fault::new("GRANT_INVALID", message)
        })?;

        let (folders, names) = (Folder::both(self)?, packages.iter().map(|it| Id::parse(it)));
        let names = Vec::from_iter(names);
        let reading = tokio::task::spawn_blocking(move || sources(&folders, &names));
        let mut trusted = Vec::new();
        for (id, file, version) in reading.await.map_err(unavailable)?? {
            let version = Version { granted: offers.offered_to(&id), ..version };
            trust.accept(&id, &version).await?;
            let grants = Vec::from_iter(version.granted.iter().map(ToString::to_string));
            if !grants.is_empty() {
                let (package, sha256) = (id.to_string(), version.sha256());
                trusted.push(TrustedModule { package, file, sha256, grants });
            }
        }
        Ok(trusted)
    }
}

/// The modules of these packages, or with none named, all that can be read.
fn sources(folders: &[Folder; 2], names: &[Id]) -> Result<Vec<(Id, PathBuf, Version)>, Fault> {
    let mut listed = BTreeMap::<Id, Listed>::new();
    for scope in Scope::ALL {
        let packages = folders[scope as usize].read(None)?;
        listed.extend(packages.into_iter().map(|(name, it)| (Id { scope, name }, it)));
    }
    let source = |id: &Id| {
        let version = listed.get(id).ok_or_else(|| super::fault::not_found(id))?.version.clone()?;
        Ok((id.clone(), folders[id.scope as usize].path.join(&version.settings.file), version))
    };
    match names {
        [] => Ok(listed.keys().flat_map(source).collect()),
        _ => names.iter().map(source).collect(),
    }
}
