//! A catalog on disk, and hosts that run it with one native plugin, which its config steers.

use std::{
    fs,
    ops::Deref,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use harness_agent::{
    Capability, Decision, Demand, ErrorCode, NoInput, Policy, Risk, Store, Surface,
    testing::{Gate, TestAgent},
};
use harness_core::BoxError;
use harness_plugins::{
    Change, Error, MANAGER, Manager, Outcome, PluginContext, PluginInfo, PluginState, Plugins,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The manifest of `test.NAME`, whose tool `NAME.version` answers `version`. `rest` goes on from
/// inside `[config]`.
pub(crate) fn manifest(name: &str, version: u64, rest: &str) -> String {
    format!(
        "[plugin]\nid = \"test.{name}\"\nversion = \"1.0.0\"\nruntime_api = \"1\"\n\
         [backend]\nnative = \"probe\"\n[config]\nversion = {version}\n{rest}\n"
    )
}

#[derive(Default)]
pub(crate) struct Controls {
    /// Holds a load with `load = "held"`.
    pub(crate) load: Gate,
    /// Holds a call of `NAME.slow`.
    pub(crate) call: Gate,
    /// Fails every load with `load = "fragile"`.
    pub(crate) is_broken: AtomicBool,
    pub(crate) contexts: parking_lot::Mutex<Vec<PluginContext>>,
}

pub(crate) fn exposed(capability: Capability) -> Capability {
    capability.risk(Risk::Low).expose([Surface::Direct])
}

async fn probe(plugin: PluginContext, controls: Arc<Controls>) -> Result<(), BoxError> {
    let version = plugin.config()["version"].clone();
    let answer = move |_: NoInput, _| std::future::ready(Ok(version.clone()));
    plugin.tool(exposed(Capability::pure("version", "Its version.", answer.clone())))?;
    let send = Capability::write("send", "Its version, once approved.", answer);
    plugin.tool(exposed(send).approval(Demand::new("It is a test.")))?;
    let (gate, version) = (controls.call.clone(), plugin.config()["version"].clone());
    plugin.tool(exposed(Capability::pure(
        "slow",
        "Its version, later.",
        move |_: NoInput, _| {
            let (gate, version) = (gate.clone(), version.clone());
            async move {
                gate.pass().await;
                Ok(version)
            }
        },
    )))?;

    match plugin.config()["load"].as_str() {
        Some("fails") => return Err("it is out of order".into()),
        Some("fragile") if controls.is_broken.load(Ordering::SeqCst) => return Err("broken".into()),
        Some("panics") => panic!("it is out of order"),
        Some("hangs") => std::future::pending().await,
        Some("held") => controls.load.pass().await,
        _ => {}
    }
    if plugin.config()["guards"] == true {
        let deny = Policy::new("closed", |_| Decision::deny("It is closed."));
        deny.only(|it| it.id == "app.secret").register(&plugin)?;
    }
    controls.contexts.lock().push(plugin);
    Ok(())
}

pub(crate) struct Site {
    folder: TempDir,
    pub(crate) controls: Arc<Controls>,
}

impl Site {
    pub(crate) fn new() -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), controls: Arc::default() };
        fs::create_dir(site.path("")).unwrap();
        site
    }

    /// A path in the catalog.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join("catalog").join(path)
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    pub(crate) fn put(&self, name: &str, version: u64, rest: &str) {
        self.write(&format!("{name}/plugin.toml"), manifest(name, version, rest));
    }

    pub(crate) fn remove(&self, name: &str) {
        fs::remove_dir_all(self.path(name)).unwrap();
    }

    /// The context of the latest load that succeeded.
    pub(crate) fn context(&self, name: &str) -> PluginContext {
        let (id, contexts) = (format!("test.{name}"), self.controls.contexts.lock());
        contexts.iter().rfind(|it| it.identity().unwrap().id() == id).unwrap().clone()
    }

    pub(crate) fn plugins(&self) -> Plugins {
        let controls = Arc::clone(&self.controls);
        let load = move |plugin| probe(plugin, Arc::clone(&controls));
        Plugins::new().catalog(self.path("")).native("probe", load)
    }

    pub(crate) async fn start(&self) -> Host {
        Host::start(self.plugins(), Store::memory()).await
    }

    /// A host on this site's one SQLite file.
    pub(crate) async fn start_durable(&self) -> Host {
        let store = Store::sqlite(self.folder.path().join("store.db")).await.unwrap();
        Host::start(self.plugins(), store).await
    }

    pub(crate) async fn restart(&self, host: Host) -> Host {
        host.kernel().shutdown().await.unwrap();
        host.store.close().await;
        self.start_durable().await
    }
}

pub(crate) struct Host {
    agent: TestAgent,
    pub(crate) manager: Manager,
    pub(crate) store: Store,
}

impl Host {
    /// It has the compiled-in capability `app.secret`.
    pub(crate) async fn start(plugins: Plugins, store: Store) -> Self {
        let secret = Capability::pure("app.secret", "A secret.", |_: NoInput, _| async { Ok(42) });
        let builder = TestAgent::builder().store(store.clone()).plugin(exposed(secret));
        let agent = builder.plugin(plugins).start().await.unwrap();
        let manager = Manager::clone(&agent.kernel().lookup(&MANAGER).unwrap().unwrap());
        manager.start_up().await.unwrap();
        Self { agent, manager, store }
    }

    pub(crate) fn find(&self, name: &str) -> Option<PluginInfo> {
        self.manager.plugin(&format!("test.{name}")).ok()
    }

    pub(crate) fn info(&self, name: &str) -> PluginInfo {
        self.find(name).unwrap()
    }

    pub(crate) fn state(&self, name: &str) -> Option<PluginState> {
        self.find(name).map(|it| it.state)
    }

    pub(crate) fn fault(&self, name: &str) -> Option<&'static str> {
        Some(self.find(name)?.diagnostic?.code)
    }

    pub(crate) async fn try_change(
        &self,
        it: &PluginInfo,
        change: Change,
    ) -> Result<Outcome, Error> {
        Ok(self.manager.change(&it.plugin_id, change, it.into()).await?.outcome)
    }

    pub(crate) async fn attempt(&self, name: &str, change: Change) -> Outcome {
        self.try_change(&self.info(name), change).await.unwrap()
    }

    pub(crate) async fn change(&self, name: &str, change: Change) {
        assert_eq!(self.attempt(name, change).await, Outcome::Succeeded, "{:?}", self.find(name));
    }

    pub(crate) async fn roll_back(&self, name: &str) {
        self.change(name, Change::Rollback(self.info(name).previous_revision.unwrap())).await;
    }

    pub(crate) async fn answer(&self, id: &str) -> Result<Value, ErrorCode> {
        self.invoke(id, json!({})).await.unwrap().into_result().map_err(|error| error.code)
    }

    /// The version that serves, if any does.
    pub(crate) async fn version(&self, name: &str) -> Option<u64> {
        match self.answer(&format!("{name}.version")).await {
            Err(ErrorCode::CapabilityNotFound) => None,
            answer => answer.unwrap().as_u64(),
        }
    }

    pub(crate) async fn until_serving(&self, name: &str, version: u64) {
        until(async || self.version(name).await == Some(version)).await;
    }
}

impl Deref for Host {
    type Target = TestAgent;

    fn deref(&self) -> &TestAgent {
        &self.agent
    }
}

/// The deadline only turns a hang into a failure.
pub(crate) async fn until(is_so: impl AsyncFn() -> bool) {
    let polling = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), polling).await.expect("it never came to be");
}

/// Tokio's clock, moved only by hand. A paused one would jump while a script's thread works.
pub(crate) struct StoppedClock {
    _holds_a_blocking_task: std::sync::mpsc::Sender<()>,
}

impl StoppedClock {
    pub(crate) fn new() -> Self {
        let (sender, dropped) = std::sync::mpsc::channel();
        tokio::time::pause();
        tokio::task::spawn_blocking(move || dropped.recv());
        Self { _holds_a_blocking_task: sender }
    }

    /// In steps, between which leases are renewed.
    pub(crate) async fn advance(&self, mut by: Duration) {
        while !by.is_zero() {
            let step = by.min(Duration::from_millis(250));
            // Once this timer has fired so have the others, and their tasks get to run first.
            let fired = tokio::time::sleep(step - Duration::from_millis(1));
            tokio::time::advance(step).await;
            fired.await;
            tokio::task::yield_now().await;
            by -= step;
        }
    }
}
