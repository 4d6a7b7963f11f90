//! Loads one plugin with no host, for its author's tests.
//!
//! ```
//! use harness_agent::{Capability, NoInput, Risk, Surface};
//! use harness_plugins::{Plugins, testing::TestPlugin};
//! use serde_json::json;
//!
//! # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
//! # let catalog = tempfile::tempdir()?;
//! # let folder = catalog.path().join("greeter");
//! # std::fs::create_dir(&folder)?;
//! # let manifest = "[plugin]\nid = 'com.example.greeter'\nversion = '1.0.0'\nruntime_api = '1'\n";
//! # std::fs::write(folder.join("plugin.toml"), format!("{manifest}[backend]\nnative = 'greeter'"))?;
//! let settings = Plugins::new().native("greeter", |plugin| async move {
//!     let greet = Capability::pure("greet", "Say hello.", |_: NoInput, _| async { Ok("Hello") });
//!     plugin.tool(greet.risk(Risk::Low).expose([Surface::Direct]))?;
//!     Ok(())
//! });
//! let plugin = TestPlugin::builder(folder).settings(settings).start().await?;
//! assert_eq!(plugin.invoke("greeter.greet", json!({})).await?.into_result()?, "Hello");
//! assert_eq!(plugin.unload().await, [""; 0]);
//! # Ok(()) }
//! ```

#[cfg(feature = "script")]
mod suite;
#[cfg(feature = "script")]
mod test_pages;

use std::{
    fmt,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_agent::{
    CapabilityInfo, STORE, Store,
    testing::{TestAgent, TestAgentBuilder},
};
use harness_bridge::{Bridge, testing::FakePage};
use harness_core::{Actor, BoxError, Error, Fiber};

#[cfg(feature = "script")]
pub use self::suite::{Suite, TestReport};
use crate::{
    backend, diagnostic::Diagnostic, instance::Instance, permissions::Permissions,
    revision::Revision, settings::Plugins,
};

/// One plugin, of any backend, on a [`TestAgent`] to which it dereferences. Whatever a script
/// throws is public here.
pub struct TestPlugin {
    agent: TestAgent,
    fiber: Fiber,
    instance: Arc<Instance>,
    effects_before: Vec<String>,
}

/// Assembles a [`TestPlugin`].
#[derive(Debug)]
#[must_use]
pub struct TestPluginBuilder {
    folder: PathBuf,
    neighbours: Vec<PathBuf>,
    settings: Plugins,
    agent: TestAgentBuilder,
}

impl TestPlugin {
    /// Starts from the plugin in `folder`, and the default settings.
    pub fn builder(folder: impl Into<PathBuf>) -> TestPluginBuilder {
        let (settings, agent) = (Plugins::new(), TestAgent::builder());
        TestPluginBuilder { folder: folder.into(), neighbours: Vec::new(), settings, agent }
    }

    /// The id in its manifest.
    pub fn id(&self) -> &str {
        self.instance.revision.manifest.id()
    }

    /// The SHA-256 of its manifest and declared files.
    pub fn revision(&self) -> &str {
        &self.instance.revision.id
    }

    /// Whether it has a browser half, whose code nothing here runs.
    pub fn has_browser_half(&self) -> bool {
        self.instance.revision.manifest.client.is_some()
    }

    /// What it is granted.
    pub fn permissions(&self) -> &Permissions {
        &self.instance.permissions
    }

    /// Its own capabilities, in order of id.
    pub fn tools(&self) -> Vec<Arc<CapabilityInfo>> {
        let prefix = Some(self.instance.revision.manifest.prefix());
        self.catalog().into_iter().filter(|it| it.id.split('.').next() == prefix).collect()
    }

    /// Opens a page that runs its browser half. The actor needs one of the half's roles.
    pub async fn page(&self, actor: Actor) -> Result<FakePage, BoxError> {
        FakePage::open(&self.instance.bridge, &uuid::Uuid::now_v7().to_string(), actor, self.id())
            .await
    }

    /// Unloads it and shuts the agent down. Gives a line for each thing that it leaked: a cleanup
    /// that failed, a script's timer or request, an effect registered on another plugin's context,
    /// or a copy of its own context that something still holds.
    pub async fn unload(self) -> Vec<String> {
        let mut leaks = Vec::new();
        self.instance.bridge.close();
        if let Err(Error::Cleanup(faults)) = self.fiber.dispose().await {
            let causes: Vec<String> = faults.iter().map(|it| it.cause.to_string()).collect();
            leaks.extend(causes.iter().flat_map(|cause| cause.lines()).map(str::to_owned));
        }
        let mut effects = effects(&self.agent);
        for old in &self.effects_before {
            if let Some(at) = effects.iter().position(|it| it == old) {
                effects.remove(at);
            }
        }
        leaks.extend(effects.iter().map(|effect| format!("{effect} is still registered")));

        self.agent.shutdown().await;
        leaks.extend(self.agent.kernel().shutdown().await.err().map(|error| error.to_string()));
        if Arc::strong_count(&self.instance) > 1 {
            leaks.push("something still holds its context; start tasks with `spawn`".to_owned());
        }
        leaks
    }
}

fn effects(agent: &TestAgent) -> Vec<String> {
    agent.kernel().inspect().fibers().flat_map(|fiber| fiber.effects.clone()).collect()
}

impl TestPluginBuilder {
    /// Gives it a host's native plugins, overrides, sandbox and workspace.
    pub fn settings(self, settings: Plugins) -> Self {
        Self { settings, ..self }
    }

    /// Runs it on this agent, with its capabilities, policies and scripted answers.
    pub fn agent(self, agent: TestAgentBuilder) -> Self {
        Self { agent, ..self }
    }

    /// Loads another plugin first, such as one whose service it needs.
    pub fn after(mut self, folder: impl Into<PathBuf>) -> Self {
        self.neighbours.push(folder.into());
        self
    }

    /// If a plugin does not load, the error is its [`Diagnostic`].
    pub async fn start(self) -> Result<TestPlugin, BoxError> {
        let agent = self.agent.start().await?;
        let loaded = async {
            for folder in &self.neighbours {
                load(&agent, folder, &self.settings).await.map_err(|it| blame(folder, it))?;
            }
            let effects_before = effects(&agent);
            Ok((load(&agent, &self.folder, &self.settings).await?, effects_before))
        };
        match loaded.await {
            Ok(((fiber, instance), effects_before)) => {
                Ok(TestPlugin { agent, fiber, instance, effects_before })
            }
            Err(error) => {
                agent.kernel().shutdown().await.ok();
                Err(error)
            }
        }
    }
}

async fn load(
    agent: &TestAgent,
    folder: &Path,
    settings: &Plugins,
) -> Result<(Fiber, Arc<Instance>), BoxError> {
    let revision = Arc::new(Revision::read(folder, settings.max_bytes)?);
    let store = Store::clone(&*agent.kernel().lookup(&STORE)?.ok_or("the agent has no store")?);
    let bridge = Bridge::with_limits(agent.kernel(), settings.bridge_limits);
    let instance = Arc::new(Instance {
        is_on_trial: true,
        ..backend::instance(&revision, settings, &store, &bridge)
    });
    let fiber = agent.kernel().mount(backend::mount(Arc::clone(&instance), settings).await)?;
    fiber.ready().await.map_err(Diagnostic::from)?;
    if let Some(publication) = settings.publication_of(&revision) {
        bridge.publish(publication);
    }
    Ok((fiber, instance))
}

/// A neighbour's files have the same names as those of the plugin under test.
fn blame(folder: &Path, mut error: BoxError) -> BoxError {
    if let Some(Diagnostic { file, .. }) = error.downcast_mut() {
        let path = file.iter().fold(folder.to_owned(), |folder, file| folder.join(file));
        *file = Some(path.display().to_string());
    }
    error
}

impl Deref for TestPlugin {
    type Target = TestAgent;

    fn deref(&self) -> &TestAgent {
        &self.agent
    }
}

impl fmt::Debug for TestPlugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestPlugin").field("id", &self.id()).finish_non_exhaustive()
    }
}
