//! A workspace, and a script that runs whatever JavaScript it is sent.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use harness_core::BoxError;
use harness_plugins::{Plugins, Workspace, testing::TestPlugin};
use serde_json::{Value, json};
use tempfile::TempDir;

const SCRIPT: &str = r#"
const AsyncFunction = (async () => {}).constructor;
export default (ctx) => {
  const meta = { description: "Runs code.", inputSchema: { type: "object" }, expose: ["direct"],
    sideEffect: "read", risk: "low" };
  const run = ({ code }) => new AsyncFunction("ctx", `return ${code}`)(ctx).then(
    (value) => ({ value }),
    (error) => ({ error: `${typeof error.code === "string" ? error.code : error.name}: ${error.message}` }),
  );
  ctx.tool({ ...meta, name: "run" }, run);
  ctx.tool({ ...meta, name: "hasty", timeoutMs: 2000 }, run);
};"#;

pub(super) struct Place(TempDir);

impl Place {
    pub(super) fn with(files: &[(&str, &str)]) -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        fs::create_dir(place.path("")).unwrap();
        files.iter().for_each(|(path, text)| place.write(path, text));
        place
    }

    /// A path relative to the workspace, whose parent is also the test's own.
    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("work").join(path)
    }

    fn prepare(&self, path: &str) -> PathBuf {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        self.path(path)
    }

    pub(super) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.prepare(path), bytes).unwrap();
    }

    pub(super) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub(super) fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.prepare(path)).unwrap();
    }

    pub(super) fn fifo(&self, path: &str) {
        assert!(Command::new("mkfifo").arg(self.prepare(path)).status().unwrap().success());
    }

    pub(super) fn workspace(&self) -> Workspace {
        Workspace::open(self.path("")).unwrap()
    }

    pub(super) async fn script(&self, permissions: &str) -> Script {
        self.load(permissions, Plugins::new().workspace(self.workspace())).await.unwrap()
    }

    pub(super) async fn load(&self, grants: &str, settings: Plugins) -> Result<Script, BoxError> {
        let manifest = format!(
            "[plugin]\nid = 'test.it'\nversion = '1'\nruntime_api = '1'\n\
             [backend]\nscript = 'backend.mjs'\n[permissions]\n{grants}"
        );
        self.write("../plugin/plugin.toml", manifest);
        self.write("../plugin/backend.mjs", SCRIPT);
        Ok(Script(TestPlugin::builder(self.path("../plugin")).settings(settings).start().await?))
    }
}

pub(super) struct Script(pub(super) TestPlugin);

impl Script {
    async fn run(&self, code: &str) -> Value {
        let envelope = self.0.invoke("it.run", json!({ "code": code })).await.unwrap();
        envelope.into_result().unwrap()
    }

    /// What the expression `code` resolves to.
    pub(super) async fn get(&self, code: &str) -> Value {
        let outcome = self.run(code).await;
        assert_eq!(outcome["error"], Value::Null, "{code}");
        outcome["value"].clone()
    }

    /// Asserts that `code` fails, and that `CODE: message` has `part`.
    pub(super) async fn fails(&self, code: &str, part: &str) {
        let outcome = self.run(code).await;
        let error = outcome["error"].as_str().unwrap_or_default();
        assert!(error.contains(part), "{code} gave {outcome}, not {part}");
    }

    pub(super) async fn cannot_read(&self, path: &str, part: &str) {
        self.fails(&format!("ctx.readText({path:?})"), part).await;
    }

    pub(super) async fn cannot_write(&self, path: &str, part: &str) {
        self.fails(&format!("ctx.writeText({path:?}, 'changed')"), part).await;
    }
}
