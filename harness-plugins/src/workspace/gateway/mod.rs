//! Ten fixed tools through which an agent writes, runs and calls modules of its own.
//!
//! The files are the only truth. [`packages`] keeps what runs equal to them, and [`changes`] edits
//! them, each edit proved first.

mod allowed;
mod catalog;
mod changes;
mod entries;
mod face;
mod fault;
mod folder;
mod layout;
mod module;
mod package;
mod packages;
mod queue_head;
mod rewrite;
mod tools;
mod tree;
mod trust;

use std::{path::PathBuf, sync::Arc};

use harness_agent::{AGENT, Agent, STORE, Store, Surface, mcp::McpServer};
use harness_core::{BoxError, Context, Plugin, ServiceKey, ServiceName};

pub use self::trust::TrustedModule;
use self::{allowed::Allowed, face::BareResults, package::Scope, packages::Packages};
use crate::{
    access::{Need, Workspace},
    diagnostic::Diagnostic,
    sandbox::Sandbox,
};

const PACKAGES: ServiceKey<Packages> = ServiceKey::new("harness/gateway");

/// The `cordis.*` capabilities, for actors with the role `workspace`, and the modules that they
/// manage. Each module can read the workspace, and can do no more unless it is allowed here.
///
/// What is allowed goes only to code that has been accepted: the starters as they are shipped, what
/// was defined through a gateway that allowed the same, and what [`trust`](Self::trust) has
/// recorded. Any other module, such as one that came with a clone, only reads.
///
/// Defining, promoting and removing have the risk `high`, and so has every tool of a module that is
/// allowed more. If any is, running and reloading have it too. Nothing here asks for approval: that
/// is for a [`Policy`](harness_agent::Policy) on the risk.
///
/// ```
/// use harness_plugins::{Gateway, Workspace};
///
/// # fn main() -> Result<(), harness_core::BoxError> {
/// let gateway = Gateway::new(Workspace::open(".")?)
///     .allow_net("api.example.com")?
///     .allow_run("git_worktree=git")?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Gateway {
    workspace: Workspace,
    project_dir: Option<PathBuf>,
    scratch_dir: Option<PathBuf>,
    sandbox: Sandbox,
    surfaces: Vec<Surface>,
    allowed: Allowed,
}

impl Gateway {
    /// Modules to begin with, each as its name and its source, to give to `cordis.define`.
    pub const STARTERS: &[(&str, &str)] = &[
        ("repo_context", include_str!("../starters/repo_context.mjs")),
        ("git_worktree", include_str!("../starters/git_worktree.mjs")),
        ("network_probe", include_str!("../starters/network_probe.mjs")),
    ];

    /// With its scopes in the workspace's `.harness`, on the surface `agent`.
    pub fn new(workspace: Workspace) -> Self {
        let (project_dir, scratch_dir, sandbox, allowed) = Default::default();
        Self {
            workspace,
            project_dir,
            scratch_dir,
            sandbox,
            surfaces: vec![Surface::Agent],
            allowed,
        }
    }

    /// Keeps the scope `project` here. Give [`Workspace::protect`] this folder wherever else the
    /// workspace is used.
    pub fn project_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { project_dir: Some(folder.into()), ..self }
    }

    /// Keeps the scope `scratch` here, rather than in `scratch` in the project's folder.
    pub fn scratch_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch_dir: Some(folder.into()), ..self }
    }

    /// Runs modules in this sandbox, rather than on threads with the default limits.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox, ..self }
    }

    /// The only surfaces that can use it.
    pub fn expose(self, surfaces: impl IntoIterator<Item = Surface>) -> Self {
        Self { surfaces: surfaces.into_iter().collect(), ..self }
    }

    /// Lets modules write a file or folder of the workspace.
    ///
    /// Any grant can be written `PACKAGE=VALUE`. It is then for that project package alone, which
    /// the gateway will neither write nor remove, and which shares no services or events.
    pub fn allow_write(self, path: &str) -> Result<Self, Diagnostic> {
        self.allow(Need::Write, path)
    }

    /// Lets modules run a program, and so do all that the program can.
    pub fn allow_run(self, program: &str) -> Result<Self, Diagnostic> {
        self.allow(Need::Run, program)
    }

    /// Lets modules connect to a host, or to one port of it.
    pub fn allow_net(self, host: &str) -> Result<Self, Diagnostic> {
        self.allow(Need::Net, host)
    }

    /// Lets modules read an environment variable.
    pub fn allow_env(self, name: &str) -> Result<Self, Diagnostic> {
        self.allow(Need::Env, name)
    }

    fn allow(mut self, need: Need, grant: &str) -> Result<Self, Diagnostic> {
        self.allowed.add(need, grant).map_err(|fault| Diagnostic::new("GRANT_INVALID", fault))?;
        Ok(self)
    }

    /// A server with the ten tools and no others, whose results have no envelope. `None` unless a
    /// gateway is loaded in the kernel of `ctx`; it must be [exposed](Self::expose) to `mcp`.
    pub fn mcp_server(ctx: &Context) -> Option<McpServer> {
        let packages = Packages::clone(&*ctx.lookup(&PACKAGES).ok()??);
        Some(McpServer::new(packages.agent.clone()).with_face(BareResults(packages)))
    }

    fn dir_of(&self, scope: Scope) -> PathBuf {
        match scope {
            Scope::Project => {
                self.project_dir.clone().unwrap_or(self.workspace.root().join(Workspace::SCOPES))
            }
            Scope::Scratch => {
                self.scratch_dir.clone().unwrap_or(self.dir_of(Scope::Project).join("scratch"))
            }
        }
    }
}

impl Plugin for Gateway {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let (agent, store) =
            (Agent::clone(&*ctx.require(&AGENT)?), Store::clone(&*ctx.require(&STORE)?));
        let packages = Packages::new(ctx.clone(), self, agent, store)?;
        packages.trust.note_offer(&self.allowed).await?;
        for capability in tools::all(&packages) {
            super::for_role(capability).expose(self.surfaces.clone()).register(&ctx)?;
        }
        ctx.provide(&PACKAGES, Arc::new(packages.clone()))?;
        // An approval that is granted before its module runs would be used up on no tool.
        packages.refresh(None).await;
        ctx.spawn("follow the files", packages.follow_files())?;
        Ok(())
    }

    fn name(&self) -> &str {
        "gateway"
    }

    fn requires(&self) -> Vec<ServiceName> {
        vec![AGENT.name(), STORE.name()]
    }
}
