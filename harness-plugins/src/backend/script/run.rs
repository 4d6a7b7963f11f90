//! One load of a script, which outlives any one of its runtimes.

use std::{collections::BTreeMap, sync::Arc};

use harness_agent::Call;
use harness_core::Context;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};

use super::{Script, ops::Ops, registrations::Registrations};
use crate::{
    access::Need,
    diagnostic::Diagnostic,
    sandbox::{Death, Failure, Link, Runtime, Thrown},
    secrets::Secrets,
};

/// A runtime in which the script's modules have run, and its `apply` has not.
pub(super) struct Evaluated {
    runtime: Runtime,
    pub(super) about: About,
}

/// What a script says of itself.
#[derive(Clone, Deserialize)]
pub(super) struct About {
    pub(super) inject: Vec<String>,
    pub(super) description: String,
}

impl Evaluated {
    pub(super) async fn new(script: &Script) -> Result<Self, Diagnostic> {
        let secrets = Secrets::of_variables(&script.access.grants.permissions.env);
        let started = Runtime::start(&script.sandbox, &script.name, &script.sources, secrets);
        let runtime = started.map_err(|error| {
            Diagnostic::new("BACKEND_UNAVAILABLE", format!("the sandbox cannot start: {error}"))
        })?;
        let args = json!({ "entry": script.entry, "inject": script.inject });
        let about: About = step(script, &runtime, "load", &args).await?;
        for service in &about.inject {
            let checked = script.access.grants.check(Need::Services, service);
            let denied = |why| Diagnostic::new("PERMISSION_DENIED", why).in_file(&script.entry);
            checked.map_err(|refusal| denied(refusal.message))?;
        }
        Ok(Self { runtime, about })
    }

    pub(super) fn is_alive(&self) -> bool {
        self.runtime.link.is_open()
    }
}

async fn step<T: DeserializeOwned + Send + 'static>(
    script: &Script,
    runtime: &Runtime,
    step: &str,
    args: &(impl Serialize + Sync),
) -> Result<T, Diagnostic> {
    let limit = script.sandbox.load_timeout;
    let (code, thrown) = match timeout(limit, runtime.link.call_alone(step, args)).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(Failure::Threw(thrown))) => ("LOAD_FAILED", thrown),
        Ok(Err(Failure::Died(Death { code, thrown }))) => (code, thrown),
        Ok(Err(stuck @ Failure::Stuck)) => ("LOAD_TIMEOUT", Thrown::new(stuck.to_string())),
        Ok(Err(other)) => ("SCRIPT_CRASHED", Thrown::new(other.to_string())),
        Err(_) => (
            "LOAD_TIMEOUT",
            Thrown::new(format!("it did not settle within {limit:?} (`script_load_seconds`)")),
        ),
    };
    Err(diagnose(script, code, &thrown))
}

pub(super) fn diagnose(script: &Script, code: &'static str, thrown: &Thrown) -> Diagnostic {
    let (file, line) = thrown.place().unzip();
    Diagnostic {
        line,
        ..Diagnostic::new(code, &thrown.message).in_file(file.unwrap_or(&script.entry))
    }
}

pub(super) struct Running {
    pub(super) ctx: Context,
    pub(super) script: Arc<Script>,
    pub(super) registrations: Registrations,
    pub(super) current: watch::Sender<Current>,
}

#[derive(Clone)]
pub(super) enum Current {
    Starting,
    Up(Arc<Link>),
    Over,
}

impl Running {
    pub(super) fn new(ctx: Context, script: Arc<Script>) -> Arc<Self> {
        let current = watch::Sender::new(Current::Starting);
        Arc::new(Self { ctx, script, registrations: Registrations::default(), current })
    }

    /// On success, calls go to this runtime.
    pub(super) async fn apply(
        self: &Arc<Self>,
        evaluated: Evaluated,
    ) -> Result<Runtime, Diagnostic> {
        let (Evaluated { runtime, .. }, script) = (evaluated, &*self.script);
        self.registrations.begin();
        runtime.link.serve(Arc::new(Ops::new(Arc::clone(self), Arc::clone(&runtime.link))));
        let args = json!({ "config": script.config, "facts": self.facts() });
        if let Err(diagnostic) = step::<()>(script, &runtime, "apply", &args).await {
            // So that nothing it still has to say is taken for the next runtime's word.
            runtime.stop().await;
            return Err(diagnostic);
        }
        self.registrations.settle();
        self.current.send_replace(Current::Up(Arc::clone(&runtime.link)));
        Ok(runtime)
    }

    fn facts(&self) -> Value {
        let (access, grants) = (&self.script.access, &self.script.access.grants);
        let root = match grants.permissions.read.is_empty() {
            true => Err(grants.refusal(Need::Read, ".")),
            false => access.workspace().map(|it| it.root().to_string_lossy()),
        };
        let env: BTreeMap<_, _> =
            grants.permissions.env.iter().map(|name| (name, std::env::var(name).ok())).collect();
        json!({ "root": root, "env": env, "envRefusal": grants.refusal(Need::Env, "{}") })
    }

    /// The way to the handler that the script registers under `key`, in whichever runtime.
    pub(super) fn handler(&self, key: &str) -> Handler {
        Handler { key: key.into(), current: self.current.subscribe() }
    }
}

#[derive(Clone)]
pub(super) struct Handler {
    key: Arc<str>,
    current: watch::Receiver<Current>,
}

impl Handler {
    /// While the script starts again, this waits.
    pub(super) async fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        args: &(impl Serialize + Sync),
        call: Option<&Call>,
    ) -> Result<T, Failure> {
        loop {
            let link = self.link().await.ok_or(Failure::Gone)?;
            if call.is_some_and(Call::is_cancelled) {
                return Err(Failure::Gone);
            }
            match link.call(&self.key, args, call).await {
                Err(Failure::Gone) => {}
                answer => return answer,
            }
        }
    }

    async fn link(&self) -> Option<Arc<Link>> {
        let mut current = self.current.clone();
        let is_decided = |current: &Current| match current {
            Current::Starting => false,
            Current::Up(link) => link.is_open(),
            Current::Over => true,
        };
        match &*current.wait_for(is_decided).await.ok()? {
            Current::Up(link) => Some(Arc::clone(link)),
            Current::Starting | Current::Over => None,
        }
    }

    pub(super) fn is_of_same_script(&self, other: &Self) -> bool {
        self.current.same_channel(&other.current)
    }

    /// An event is not kept for a script that is starting, or is far behind.
    pub(super) fn tell(&self, args: &impl Serialize) {
        if let Current::Up(link) = &*self.current.borrow()
            && !link.tell(&self.key, args)
        {
            tracing::debug!("a script has no room to be told of {}", self.key);
        }
    }
}
