use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use harness_agent::{CallError, Policy, testing::TestAgent};
use harness_plugins::{Change, MANAGER, Manager, Outcome, PluginInfo, PluginState, Plugins};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(super) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub(super) fn installed(path: &str) -> PathBuf {
    let full = repository().join(path);
    assert!(full.exists(), "{path} is missing; run scripts/install-tools");
    full
}

pub(super) fn python() -> PathBuf {
    // The script copies this file last, once the packages are in.
    let packages = fs::read_to_string(installed("target/tools/python/requirements.txt")).unwrap();
    assert!(packages.contains("mcp=="), "the MCP SDK is missing; run scripts/install-tools");
    installed("target/tools/python/bin/python")
}

/// A catalog with one plugin's folder, and room beside it for what the plugin writes.
pub(super) struct Site(TempDir);

impl Site {
    pub(super) fn empty() -> Self {
        let site = Self(TempDir::new().unwrap());
        fs::create_dir_all(site.path("catalog/plugin")).unwrap();
        site
    }

    /// With `server.py`, and `more` after the `journal` in its manifest's `[config]`.
    pub(super) fn probe(more: &str) -> Self {
        Self::running(json!([python(), "server.py"]), more)
    }

    pub(super) fn running(command: Value, more: &str) -> Self {
        let site = Self::empty();
        let journal = json!(site.path("journal"));
        let manifest = format!(
            "[plugin]\nid = 'test.probe'\nversion = '1'\nruntime_api = '1'\n\
             [backend]\ncommand = {command}\nfiles = ['version.txt']\n\
             [config]\njournal = {journal}\n{more}"
        );
        site.write("plugin.toml", &manifest);
        site.write("server.py", include_str!("server.py"));
        site.write("version.txt", "1");
        site
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn write(&self, file: &str, text: &str) {
        fs::write(self.path("catalog/plugin").join(file), text).unwrap();
    }

    pub(super) fn events(&self, kind: &str) -> Vec<Value> {
        let journal = fs::read_to_string(self.path("journal")).unwrap_or_default();
        let events = journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|it| it["event"] == kind).collect()
    }

    pub(super) async fn await_events(&self, kind: &str, count: usize) -> Vec<Value> {
        until(kind, || self.events(kind).len() >= count).await;
        self.events(kind)
    }

    /// A host on which the plugin is active.
    pub(super) async fn host(&self) -> Host {
        Host::start(&self.path("catalog"), None).await.active()
    }
}

/// Exposes the tools to [`TestAgent::invoke`].
pub(super) const DIRECT: &str = "[tools]\nexpose = ['direct']\n";

pub(super) struct Host {
    agent: TestAgent,
    pub(super) manager: Manager,
}

impl Host {
    pub(super) async fn start(catalog: &Path, policy: Option<Policy>) -> Self {
        let plugins = Plugins::new().catalog(catalog).data_dir(catalog.with_file_name("data"));
        Self::with(plugins, policy).await
    }

    pub(super) async fn with(plugins: Plugins, policy: Option<Policy>) -> Self {
        let builder = TestAgent::builder().plugin(plugins);
        let agent =
            policy.into_iter().fold(builder, |it, one| it.plugin(one)).start().await.unwrap();
        let manager = Manager::clone(&agent.kernel().lookup(&MANAGER).unwrap().unwrap());
        manager.start_up().await.unwrap();
        Self { agent, manager }
    }

    pub(super) fn active(self) -> Self {
        assert_eq!(self.info().state, PluginState::Active, "{:?}", self.info().diagnostic);
        self
    }

    pub(super) fn info(&self) -> PluginInfo {
        self.manager.plugins().pop().unwrap_or_else(|| panic!("{:?}", self.manager.watcher()))
    }

    pub(super) async fn change(&self, change: Change) -> Outcome {
        let info = self.info();
        self.manager.change(&info.plugin_id, change, (&info).into()).await.unwrap().outcome
    }

    pub(super) async fn run(&self, id: &str, input: Value) -> Result<Value, CallError> {
        self.invoke(id, input).await.unwrap().into_result()
    }

    pub(super) async fn inspect(&self) -> Value {
        self.run("probe.inspect", json!({})).await.unwrap()
    }

    /// The value of a Python expression in the server.
    pub(super) async fn eval(&self, code: &str) -> Value {
        self.run("probe.inspect", json!({ "code": code })).await.unwrap()["value"].take()
    }

    pub(super) fn ids(&self) -> Vec<String> {
        let mut ids: Vec<_> = self.catalog().iter().map(|it| it.id.clone()).collect();
        // Not the agent's own, such as `approval_status`.
        ids.retain(|id| id.starts_with("probe."));
        ids.sort();
        ids
    }

    /// Without it, a runtime that is dropped would kill the server but not wait for it.
    pub(super) async fn stop(self) {
        self.kernel().shutdown().await.unwrap();
    }
}

impl Deref for Host {
    type Target = TestAgent;

    fn deref(&self) -> &TestAgent {
        &self.agent
    }
}

pub(super) async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn pid(number: &Value) -> Pid {
    Pid::from_raw(number.as_i64().unwrap().try_into().unwrap()).unwrap()
}

pub(super) fn kill(number: &Value) {
    kill_process(pid(number), Signal::KILL).unwrap();
}

/// An orphan stays a zombie in a container whose first process reaps nothing.
pub(super) fn is_running(number: &Value) -> bool {
    let stat = fs::read_to_string(format!("/proc/{number}/stat")).unwrap_or_default();
    !stat.contains(") Z ") && test_kill_process(pid(number)).is_ok()
}

#[track_caller]
pub(super) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}
