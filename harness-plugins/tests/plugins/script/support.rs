//! Scripts whose tool `NAME.run` runs whatever code a test sends, with `ctx` and `call` in scope.

use std::{ops::Deref, path::PathBuf, time::Duration};

use harness_agent::{CallError, ErrorCode, Store};
use harness_plugins::{Change, PluginState, Sandbox};
use serde_json::{Value, json};

pub(super) use crate::support::until;
use crate::support::{Host, Site};

/// Makes two tests of each `async fn(Sandbox)`.
macro_rules! in_both_isolations {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn thread() {
                super::$test(super::thread()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn process() {
                super::$test(super::process()).await;
            }
        }
    )+};
}
pub(super) use in_both_isolations;

/// No load on the machine makes an honest script overrun this.
const PATIENT: Duration = Duration::from_secs(30);
/// For where a runaway is expected.
pub(super) const SHORT: Duration = Duration::from_millis(400);

pub(super) fn thread() -> Sandbox {
    Sandbox::thread().time_slice(PATIENT)
}

pub(super) fn process() -> Sandbox {
    Sandbox::process(worker()).time_slice(PATIENT)
}

fn worker() -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    let path = tests.parent().unwrap().with_file_name("examples").join("script_worker");
    let advice = "a filtered `cargo test` builds no examples";
    assert!(path.exists(), "{advice}; run `cargo build --workspace --example script_worker`");
    path
}

/// `body` is on line 2, at the end of `apply`.
pub(super) fn module(body: &str) -> String {
    let start = r#"export async function apply(ctx, config) {
        const state = {}, never = () => new Promise(() => {});
        const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
        const tool = (name, handler, meta) => ctx.tool({
            name, description: "A test.", inputSchema: { type: "object" },
            expose: ["direct", "agent"], sideEffect: "read", risk: "low", ...meta,
        }, handler);
        const run = ({ code }, call) => eval(`(async () => { ${code} })()`);
        tool("run", run);"#;
    format!("{}\n{body}\n}}\n", start.replace('\n', " "))
}

pub(super) struct Scripts {
    pub(super) site: Site,
    sandbox: Sandbox,
}

impl Scripts {
    pub(super) fn new(sandbox: Sandbox) -> Self {
        Self { site: Site::new(), sandbox }
    }

    pub(super) fn put(&self, name: &str, permissions: &str, body: &str) -> &Self {
        self.put_module(name, permissions, &module(body))
    }

    pub(super) fn put_module(&self, name: &str, permissions: &str, source: &str) -> &Self {
        let manifest = format!(
            "[plugin]\nid = 'test.{name}'\nversion = '1'\nruntime_api = '1'\n\
             [backend]\nscript = 'main.mjs'\n{}\n[config]\ngreeting = 'hello'\n\
             [permissions]\n{permissions}\n",
            if self.site.path(&format!("{name}/lib")).exists() { "files = ['lib/**']" } else { "" }
        );
        self.site.write(&format!("{name}/plugin.toml"), manifest);
        self.site.write(&format!("{name}/main.mjs"), source);
        self
    }

    pub(super) async fn start(&self) -> Running {
        self.start_on(Store::memory()).await
    }

    pub(super) async fn start_on(&self, store: Store) -> Running {
        Running(Host::start(self.site.plugins().sandbox(self.sandbox.clone()), store).await)
    }

    pub(super) async fn restart(&self, host: Running) -> Running {
        host.kernel().shutdown().await.unwrap();
        self.start_on(host.store.clone()).await
    }

    pub(super) async fn update(&self, host: &Running, name: &str, permissions: &str, body: &str) {
        self.put(name, permissions, body);
        host.change(name, Change::Update).await;
    }
}

pub(super) struct Running(Host);

impl Running {
    pub(super) async fn try_run(&self, name: &str, code: &str) -> Result<Value, CallError> {
        self.invoke(&format!("{name}.run"), json!({ "code": code })).await.unwrap().into_result()
    }

    pub(super) async fn run(&self, name: &str, code: &str) -> Value {
        let answer = self.try_run(name, code).await;
        answer.unwrap_or_else(|error| panic!("{code}: {error}; {:?}", self.find(name)))
    }

    pub(super) async fn fails(&self, name: &str, code: &str) -> CallError {
        let error = self.try_run(name, code).await.expect_err(code);
        assert_eq!(error.code, ErrorCode::ExecutionFailed, "{code}: {error}");
        error
    }

    /// What awaiting `expression` throws, as `CODE: message`.
    pub(super) async fn refusal(&self, name: &str, expression: &str) -> String {
        let code = format!(
            "try {{ await {expression} }} catch (it) {{ return `${{it.code}}: ${{it.message}}` }}"
        );
        self.run(name, &code).await.as_str().expect(expression).to_owned()
    }

    pub(super) async fn until_true(&self, name: &str, expression: &str) {
        let code = format!("return {expression}");
        until(async || self.try_run(name, &code).await.is_ok_and(|it| it == true)).await;
    }

    pub(super) async fn until_state(&self, name: &str, state: PluginState) {
        until(async || self.state(name) == Some(state)).await;
    }
}

impl Deref for Running {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.0
    }
}

#[track_caller]
pub(super) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}
