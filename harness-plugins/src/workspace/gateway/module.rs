//! One version of a module, as something that the kernel can mount.

use std::{sync::Arc, time::Duration};

use futures::future::{BoxFuture, Shared};
use harness_agent::{Capability, Risk, SideEffect};
use harness_core::{BoxError, Context, Mount, Plugin, PluginIdentity, ServiceName};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    allowed::{GrantSet, how_to_accept},
    entries::Settings,
    fault::{ACTIVATION_FAILED, BAD_SOURCE, Fault, recode},
    package::Id,
    packages::Packages,
};
use crate::{
    access::{Access, denied},
    backend::script::{Audience, Class, Script, ScriptPlugin, StorageGuard},
    sandbox::Refusal,
    storage::Storage,
    workspace::for_role,
};

pub(super) const LONGEST_CALL: Duration = Duration::from_secs(300);

/// All that decides what runs.
#[derive(Clone, PartialEq)]
pub(super) struct Version {
    pub(super) settings: Settings,
    pub(super) source: Arc<str>,
    /// The grants on offer for which this source has been accepted.
    pub(super) granted: GrantSet,
}

impl Version {
    pub(super) fn sha256(&self) -> String {
        sha256(&self.source)
    }
}

pub(super) fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// A version that has been evaluated, and not yet applied.
pub(super) struct Candidate {
    pub(super) description: String,
    pub(super) sha256: String,
    id: Id,
    script: ScriptPlugin,
}

/// Runs once the candidate has loaded and before anyone can see it. Its error undoes the load.
pub(super) type LastStep = Shared<BoxFuture<'static, Result<(), Fault>>>;

impl Candidate {
    pub(super) async fn new(
        packages: &Packages,
        id: &Id,
        version: &Version,
    ) -> Result<Self, Fault> {
        let (settings, sha256) = (&packages.settings, version.sha256());
        let Settings { file, config, inject } = version.settings.clone();
        let namespace = format!("{}/{id}", settings.workspace.root().display());
        let script = Script {
            name: id.to_string(),
            prefix: id.to_string(),
            sources: [(file.clone(), version.source.to_string())].into(),
            entry: file,
            config,
            inject,
            realm: settings.allowed.realm(id, &version.granted),
            access: Arc::new(Access::new(
                settings.allowed.grants(id, &version.granted),
                Some(settings.workspace.clone()),
            )),
            storage: Storage::new(&packages.store, &namespace),
            storage_guard: version.granted.is_empty().then(|| storage_guard(packages, id, &sha256)),
            bridge: None,
            sandbox: settings.sandbox.clone(),
            audience: Audience::Author,
            must_be_tidy: false,
            class: Some(class(packages, id, &version.granted)),
        };
        let script = ScriptPlugin::prepare(script).await.map_err(|diagnostic| {
            let is_the_hosts = diagnostic.code == "BACKEND_UNAVAILABLE";
            recode(if is_the_hosts { ACTIVATION_FAILED } else { BAD_SOURCE })(
                diagnostic.of_revision(&sha256),
            )
        })?;
        Ok(Self { description: script.description.clone(), sha256, id: id.clone(), script })
    }

    pub(super) fn into_mount(self, last_step: Option<LastStep>) -> Mount {
        let timeout = self.script.longest_load() + Duration::from_secs(10);
        let identity = PluginIdentity::new(self.id.to_string(), self.sha256);
        Mount::new(Module { script: self.script, last_step })
            .identity(identity)
            .load_timeout(timeout)
    }
}

/// Code with grants may store what it got through them, and acts on what it finds there. So its
/// storage is closed to other code that takes its name.
fn storage_guard(packages: &Packages, id: &Id, sha256: &str) -> StorageGuard {
    let (trust, id, sha256) = (packages.trust.clone(), id.clone(), sha256.to_owned());
    Box::new(move || {
        let (trust, id, sha256) = (trust.clone(), id.clone(), sha256.clone());
        Box::pin(async move {
            let record =
                trust.read().await.map_err(|it| Refusal::new("STORE_UNAVAILABLE", it.message))?;
            record.accepted_instead(&id, &sha256).map_or(Ok(()), |grants| {
                Err(denied(format!(
                    "this storage belongs to code with grants; {}",
                    how_to_accept(&id, grants)
                )))
            })
        })
    })
}

/// A tool's class follows from its module's grants, and not from its author's word.
fn class(packages: &Packages, id: &Id, granted: &GrantSet) -> Class {
    let (side_effect, risk) = match granted.is_empty() {
        true => (SideEffect::Read, Risk::Low),
        false => (SideEffect::External, Risk::High),
    };
    let (catalog, id) = (Arc::clone(&packages.catalog), id.clone());
    let finish = move |name: &str, capability: Capability| {
        // No model sees the name, and the id may be too long for one.
        let capability = capability.tool_name(sha256(&format!("{id}.{name}")));
        let catalog = Arc::clone(&catalog);
        let wrapped = capability.redact_output(move |output| {
            *output = json!({ "value": output.take(), "catalogVersion": catalog.version() });
        });
        for_role(wrapped).behind("cordis.invoke")
    };
    let expose = packages.settings.surfaces.clone();
    Class { side_effect, risk, expose, longest: LONGEST_CALL, finish: Box::new(finish) }
}

struct Module {
    script: ScriptPlugin,
    last_step: Option<LastStep>,
}

impl Plugin for Module {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        self.script.load(ctx).await?;
        if let Some(last_step) = &self.last_step {
            last_step.clone().await?;
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.script.name()
    }

    fn requires(&self) -> Vec<ServiceName> {
        self.script.requires()
    }
}
