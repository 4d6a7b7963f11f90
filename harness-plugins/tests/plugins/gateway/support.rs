//! A workspace, and gateways on it. A module's tool `run` runs whatever code a test sends.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_agent::{
    CallRequest, Envelope, Store, Surface,
    testing::{TestAgent, TestAgentBuilder},
};
use harness_core::Actor;
use harness_plugins::{Gateway, Sandbox, Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(super) use crate::support::until;

pub(super) const LIST: &str = ".harness/cordis.yaml";

/// `body` is on line 2, at the end of `apply`.
pub(super) fn module(body: &str) -> String {
    let start = r#"export async function apply(ctx, config) {
        const state = {}, never = () => new Promise(() => setInterval(() => {}, 1e6));
        const tool = (name, handler, meta) =>
            ctx.tool({ name, description: "A test.", inputSchema: { type: "object" }, ...meta }, handler);
        tool("run", ({ code }, call) => eval(`(async () => { ${code} })()`));"#;
    format!("{}\n{body}\n}}\n", start.replace('\n', " "))
}

pub(super) fn version(number: u64) -> String {
    module(&format!("state.version = {number}"))
}

pub(super) fn entry(name: &str) -> String {
    format!("- id: {name}\n  name: ./plugins/{name}.mjs\n")
}

pub(super) fn agent_with(gateway: Gateway) -> TestAgentBuilder {
    TestAgent::builder().plugin(gateway)
}

pub(super) struct Repo(TempDir);

impl Repo {
    pub(super) fn new() -> Self {
        let repo = Self(tempfile::tempdir().unwrap());
        fs::create_dir(repo.path("")).unwrap();
        repo
    }

    /// The parent of the workspace is the test's own too.
    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("repo").join(path)
    }

    /// In one step, so that no gateway sees half of it.
    pub(super) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path("../next"), bytes).unwrap();
        fs::rename(self.path("../next"), self.path(path)).unwrap();
    }

    pub(super) fn put(&self, name: &str, source: &str) {
        self.write(&format!(".harness/plugins/{name}.mjs"), source);
    }

    pub(super) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub(super) fn link(&self, path: &str, target: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    /// Every file, in the workspace and beside it.
    pub(super) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn below(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match fs::read_dir(path).ok().filter(|_| !path.is_symlink()) {
                Some(entries) => entries.flat_map(|it| below(&it.unwrap().path())).collect(),
                None => vec![(path.to_owned(), fs::read(path).unwrap_or_default())],
            }
        }
        below(self.0.path()).into_iter().collect()
    }

    pub(super) fn git(&self, args: &str) -> String {
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(self.path(""));
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]);
        let output = git.args(args.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(super) fn commit(&self, subject: &str) {
        self.git("add -A");
        self.git(&format!("commit -m {subject}"));
    }

    pub(super) fn gateway(&self) -> Gateway {
        self.gateway_in("")
    }

    pub(super) fn gateway_in(&self, folder: &str) -> Gateway {
        // No load on the machine makes an honest module overrun this.
        let sandbox = Sandbox::thread().time_slice(Duration::from_secs(30));
        let gateway = Gateway::new(Workspace::open(self.path(folder)).unwrap());
        gateway.sandbox(sandbox).expose([Surface::Direct])
    }

    pub(super) async fn start(&self) -> Host {
        Host::start(self.gateway()).await
    }
}

#[derive(Debug)]
pub(super) struct Failure {
    /// The gateway's own, or else the pipeline's.
    pub(super) code: String,
    pub(super) message: String,
}

pub(super) type Answer = Result<Value, Failure>;

#[track_caller]
pub(super) fn assert_fails(answer: Answer, code: &str, part: &str) {
    let failure = answer.expect_err(part);
    assert!(
        failure.code == code && failure.message.contains(part),
        "not {code}, {part}: {failure:?}"
    );
}

#[track_caller]
pub(super) fn assert_has(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|it| it.contains(part)), "no `{part}` in: {text}");
}

/// A package is named `NAME` in the project, or `scratch.NAME`.
fn id(package: &str) -> (&str, &str) {
    package.split_once('.').unwrap_or(("project", package))
}

pub(super) struct Host(pub(super) TestAgent);

impl Host {
    pub(super) async fn start(gateway: Gateway) -> Self {
        Self(agent_with(gateway).start().await.unwrap())
    }

    /// With the modules that are there accepted.
    pub(super) async fn trusting(gateway: Gateway) -> Self {
        let store = Store::memory();
        gateway.trust(&store, &[]).await.unwrap();
        Self(agent_with(gateway).store(store).start().await.unwrap())
    }

    pub(super) async fn request(&self, id: &str, input: Value) -> Envelope {
        let actor = Actor::user("author").with_roles(["workspace"]);
        self.0.call(CallRequest::new(actor, id, input)).await.unwrap()
    }

    pub(super) async fn call(&self, tool: &str, input: Value) -> Answer {
        self.request(&format!("cordis.{tool}"), input).await.into_result().map_err(|error| {
            let own = error.details.first().and_then(|it| it["code"].as_str());
            Failure { code: own.unwrap_or(error.code.as_str()).to_owned(), message: error.message }
        })
    }

    /// Calls a tool that takes only a package.
    pub(super) async fn on(&self, tool: &str, package: &str) -> Answer {
        let (scope, name) = id(package);
        self.call(tool, json!({ "scope": scope, "name": name })).await
    }

    pub(super) async fn define(&self, package: &str, source: &str) -> Answer {
        let (scope, name) = id(package);
        self.call("define", json!({ "scope": scope, "name": name, "source": source })).await
    }

    pub(super) async fn invoke(&self, package: &str, tool: &str, arguments: Value) -> Answer {
        let (scope, package) = id(package);
        let input =
            json!({ "scope": scope, "package": package, "tool": tool, "arguments": arguments });
        self.call("invoke", input).await.map(|mut it| it["value"].take())
    }

    pub(super) async fn run(&self, package: &str, code: &str) -> Answer {
        self.invoke(package, "run", json!({ "code": code })).await
    }

    pub(super) async fn version(&self, package: &str) -> Option<u64> {
        self.run(package, "return state.version").await.ok()?.as_u64()
    }

    pub(super) async fn until_serving(&self, package: &str, version: u64) {
        until(async || self.version(package).await == Some(version)).await;
    }

    /// Waits until `inspect` shows a diagnostic with `part` in its message, and gives that.
    pub(super) async fn diagnostic(&self, package: &str, part: &str) -> Value {
        let current = async || self.on("inspect", package).await.unwrap()["diagnostic"].take();
        until(async || current().await["message"].as_str().is_some_and(|it| it.contains(part)))
            .await;
        current().await
    }
}
