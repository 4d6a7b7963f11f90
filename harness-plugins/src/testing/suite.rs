//! Runs a plugin's `*.test.mjs` files, each in a sandbox of its own. `js/test.js` is the other end.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use harness_agent::{
    Agent, ApprovalDecision, CallRequest, Capability, Risk, Surface, testing::TestAgent,
};
use harness_core::{Actor, BoxError};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use tokio::time::timeout;

use super::{TestPlugin, test_pages::TestPages};
use crate::{
    access::{Access, Grants, Workspace},
    permissions::Permissions,
    revision::Revision,
    sandbox::{Host, Performing, Refusal, Runtime, Sources, decode},
    secrets::Secrets,
    settings::Plugins,
};

const SUFFIX: &str = ".test.mjs";
const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// A plugin's JavaScript tests, as `harness plugin test` runs them. Each test gets a fresh load of
/// the plugin, with an empty store and an empty workspace.
#[derive(Debug)]
#[must_use]
pub struct Suite {
    folder: PathBuf,
    neighbours: Vec<PathBuf>,
    settings: Plugins,
}

/// How one test went.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct TestReport {
    /// Its file, relative to the plugin's folder.
    pub file: String,
    /// Its name, which is empty if the file itself could not be run.
    pub name: String,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    /// What the plugin left behind afterwards.
    pub leaks: Vec<String>,
}

impl TestReport {
    /// Whether it neither failed nor leaked.
    pub fn has_passed(&self) -> bool {
        self.failure.is_none() && self.leaks.is_empty()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Test {
    name: String,
    #[serde(default)]
    config: Map<String, Value>,
    /// Capabilities for the plugin to call, each with its answer.
    #[serde(default)]
    stubs: BTreeMap<String, Value>,
}

impl Suite {
    /// The tests of the plugin in `folder`, with a host's native plugins and sandbox.
    pub fn new(folder: impl Into<PathBuf>, settings: Plugins) -> Self {
        Self { folder: folder.into(), neighbours: Vec::new(), settings }
    }

    /// Loads another plugin first, such as one whose service it needs.
    pub fn after(mut self, folder: impl Into<PathBuf>) -> Self {
        self.neighbours.push(folder.into());
        self
    }

    /// Runs the tests in order. It fails if the plugin cannot be read, or has no test file.
    pub async fn run(&self, mut report: impl FnMut(TestReport)) -> Result<(), BoxError> {
        let revision = Revision::read(&self.folder, self.settings.max_bytes)?;
        let mut sources = revision.sources();
        sources.extend(modules(&self.folder, self.settings.max_bytes)?);
        let files: Vec<&String> = sources.keys().filter(|path| path.ends_with(SUFFIX)).collect();
        if files.is_empty() {
            let hint = match revision.manifest.client {
                Some(_) => "; a browser half is tested with `npm test`",
                None => "",
            };
            return Err(format!("{} has no *{SUFFIX} file{hint}", self.folder.display()).into());
        }
        for file in files {
            let mut tell = |name: String, (outcome, leaks): (Result<(), BoxError>, _)| {
                let failure = outcome.err().map(|error| error.to_string());
                report(TestReport { file: file.clone(), name, failure, leaks });
            };
            match self.tests_in(file, &sources).await {
                Ok(tests) => {
                    for (index, test) in tests.into_iter().enumerate() {
                        let running = self.run_one(&revision, &test, (file, index), &sources);
                        tell(
                            test.name.clone(),
                            running.await.unwrap_or_else(|it| (Err(it), Vec::new())),
                        );
                    }
                }
                Err(error) => tell(String::new(), (Err(error), Vec::new())),
            }
        }
        Ok(())
    }

    async fn open(&self, file: &str, sources: &Sources) -> Result<Runtime, BoxError> {
        let runtime = Runtime::start(&self.settings.sandbox, file, sources, Secrets::default())?;
        let entries = ["./test.js", file];
        let importing = runtime.link.call_alone::<()>("import", &entries);
        timeout(self.settings.sandbox.load_timeout, importing).await??;
        Ok(runtime)
    }

    async fn tests_in(&self, file: &str, sources: &Sources) -> Result<Vec<Test>, BoxError> {
        let runtime = self.open(file, sources).await?;
        let tests: Vec<Test> = runtime.link.call_alone("tests", &()).await?;
        runtime.stop().await;
        Some(tests).filter(|it| !it.is_empty()).ok_or_else(|| "it has no tests".into())
    }

    async fn run_one(
        &self,
        revision: &Revision,
        test: &Test,
        (file, index): (&str, usize),
        sources: &Sources,
    ) -> Result<(Result<(), BoxError>, Vec<String>), BoxError> {
        let (runtime, folder) = (self.open(file, sources).await?, tempfile::tempdir()?);
        let workspace = Workspace::open(folder.path())?;
        let mut settings = self.settings.clone().workspace(workspace.clone());
        let overridden = settings.overrides.entry(revision.manifest.id().to_owned()).or_default();
        overridden.config.extend(test.config.clone());
        let agent =
            test.stubs.iter().map(stub).fold(TestAgent::builder(), |all, it| all.plugin(it));
        let builder = TestPlugin::builder(&self.folder).settings(settings).agent(agent);
        let plugin = self.neighbours.iter().fold(builder, |all, it| all.after(it)).start().await?;

        let everything = || vec![".".to_owned()];
        let permissions =
            Permissions { read: everything(), write: everything(), ..Permissions::default() };
        let files = Arc::new(Access::new(Grants::of_manifest(permissions), Some(workspace)));
        let pages = TestPages::new(&plugin.instance);
        runtime.link.serve(Arc::new(Tester { agent: Agent::clone(&plugin), files, pages }));
        let outcome = match timeout(TEST_TIMEOUT, runtime.link.call_alone("test", &index)).await {
            Ok(outcome) => outcome.map_err(BoxError::from),
            Err(_) => Err(format!("it took over {TEST_TIMEOUT:?}").into()),
        };
        runtime.stop().await;
        Ok((outcome, plugin.unload().await))
    }
}

/// The tests, and whatever modules they may import.
fn modules(folder: &Path, max_bytes: usize) -> Result<Sources, BoxError> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).filter_entry(|it| it.file_name() != "node_modules");
    let (mut modules, mut bytes) = (Sources::new(), 0);
    for entry in walk.build() {
        let path = entry?.into_path();
        if path.is_file() && path.extension().is_some_and(|it| it == "mjs") {
            bytes += path.metadata()?.len();
            if bytes > max_bytes as u64 {
                return Err(format!("the folder's modules are over {max_bytes} bytes").into());
            }
            let text = fs::read_to_string(&path)
                .map_err(|error| format!("{}: {error}", path.display()))?;
            modules.insert(path.strip_prefix(folder)?.to_string_lossy().into(), text);
        }
    }
    Ok(modules)
}

fn stub((id, answer): (&String, &Value)) -> Capability {
    let answer = answer.clone();
    let handler = move |_: Map<String, Value>, _| std::future::ready(Ok(answer.clone()));
    Capability::pure(id, "A stub.", handler).risk(Risk::Low).expose(SURFACES)
}

const SURFACES: [Surface; 4] = [Surface::Direct, Surface::Agent, Surface::Mcp, Surface::Workflow];

struct Tester {
    agent: Agent,
    files: Arc<Access>,
    pages: Arc<TestPages>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestCall {
    id: String,
    input: Value,
    actor: Option<Actor>,
    surface: Option<Surface>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Approve {
    approval_id: String,
    tenant: Option<String>,
}

impl Host for Tester {
    fn perform(self: Arc<Self>, op: &str, args: &RawValue) -> Result<Performing, Refusal> {
        let failed = |error: harness_agent::Error| Refusal::new(error.code(), &error);
        match op {
            "call" => {
                let TestCall { id, input, actor, surface } = decode(args)?;
                let exposed = self.agent.catalog().into_iter().find(|it| it.id == id);
                let surface =
                    surface.or_else(|| exposed?.expose.first().copied()).unwrap_or(Surface::Direct);
                let request = CallRequest::new(actor.unwrap_or_else(TestAgent::actor), id, input)
                    .surface(surface);
                Ok(Box::pin(async move {
                    self.pages.opened().await;
                    Ok(json!(self.agent.call(request).await.map_err(failed)?))
                }))
            }
            "approve" => {
                let Approve { approval_id, tenant } = decode(args)?;
                let approver = tenant.into_iter().fold(TestAgent::approver(), Actor::with_tenant);
                Ok(Box::pin(async move {
                    self.pages.opened().await;
                    let decided =
                        self.agent.decide(&approval_id, ApprovalDecision::approve(approver));
                    Ok(json!(decided.await.map_err(failed)?.outcome))
                }))
            }
            "readText" | "writeText" => Arc::clone(&self.files).perform(op, args),
            _ if op.starts_with("page.") => Arc::clone(&self.pages).perform(op, args),
            _ => Err(Refusal::invalid(format!("a test has no `{op}`"))),
        }
    }
}
