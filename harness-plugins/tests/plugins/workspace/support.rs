//! A workspace in which whatever has a high risk needs approval.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use harness_agent::{
    Approval, ApprovalDecision, CallRequest, Demand, Envelope, Policy, Risk, TurnRequest,
    testing::{Script, TestAgent, TestAgentBuilder},
};
use harness_core::Actor;
use harness_plugins::{Workspace, WorkspaceTools};
use serde_json::Value;
use tempfile::TempDir;

pub(super) struct Desk {
    folder: TempDir,
    pub(super) agent: TestAgent,
}

pub(super) fn worker() -> Actor {
    Actor::user("ada").with_roles(["workspace"])
}

impl Desk {
    /// Its folder `state` is concealed.
    pub(super) async fn new() -> Self {
        Self::with(|agent, _| agent).await
    }

    /// `more` is given the workspace's path.
    pub(super) async fn with(
        more: impl FnOnce(TestAgentBuilder, PathBuf) -> TestAgentBuilder,
    ) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("root");
        fs::create_dir(&root).unwrap();
        let workspace = Workspace::open(&root).unwrap().conceal(root.join("state"));
        let careful = Policy::discovery("careful", |_| Demand::new("Look first.").into());
        let agent = TestAgent::builder()
            .plugin(WorkspaceTools::new(workspace).passing(["CARGO_PKG_NAME"]))
            .plugin(careful.only(|it| it.risk >= Risk::High));
        Self { folder, agent: more(agent, root).start().await.unwrap() }
    }

    /// Its parent folder exists.
    pub(super) fn path(&self, relative: &str) -> PathBuf {
        let path = self.folder.path().join("root").join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(super) fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(relative), content).unwrap();
    }

    pub(super) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub(super) fn link(&self, relative: &str, target: &str) {
        fs::remove_file(self.path(relative)).ok();
        symlink(target, self.path(relative)).unwrap();
    }

    pub(super) async fn call(&self, id: &str, input: Value) -> Envelope {
        self.agent.call(CallRequest::new(worker(), id, input)).await.unwrap()
    }

    pub(super) async fn ok(&self, id: &str, input: Value) -> Value {
        self.call(id, input).await.into_result().unwrap()
    }

    /// The message of a call that fails with nobody asked.
    pub(super) async fn refusal(&self, id: &str, input: Value) -> String {
        match self.call(id, input.clone()).await {
            Envelope::Error { error } => error.message,
            other => panic!("{id} {input} gave {other:?}"),
        }
    }

    pub(super) async fn ask(&self, id: &str, input: Value) -> Approval {
        let held = self.call(id, input).await;
        let id = held.approval_id().unwrap_or_else(|| panic!("it was not held: {held:?}"));
        self.agent.approval(&worker(), id).await.unwrap()
    }

    pub(super) async fn approve(&self, approval: &Approval) -> Envelope {
        let decision = ApprovalDecision::approve(TestAgent::approver());
        self.agent.decide(&approval.id, decision).await.unwrap().outcome.unwrap()
    }

    pub(super) async fn approved(&self, id: &str, input: Value) -> Value {
        self.approve(&self.ask(id, input).await).await.into_result().unwrap()
    }

    /// The prompt and the number of tools that this actor's model gets.
    pub(super) async fn offered(&self, actor: Actor) -> (String, usize) {
        self.agent.model().push([Script::text("done")]);
        self.agent.ask(TurnRequest::new(actor, "hello")).await.unwrap();
        let request = self.agent.model().requests().pop().unwrap();
        (request.prompt.clone(), request.tools.len())
    }
}
