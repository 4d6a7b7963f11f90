//! Noticing that one caller's tools have changed.

use harness_core::Snapshot;
use rmcp::model::Tool;

use super::caller::Caller;

/// Compares lists, so that a caller learns nothing of changes to tools that it cannot see.
#[derive(Clone)]
pub(super) struct ToolWatch {
    caller: Caller,
    registries: Snapshot,
    /// Absent until a listing succeeds.
    tools: Option<Vec<Tool>>,
}

impl ToolWatch {
    pub(super) async fn start(caller: Caller) -> Self {
        // The snapshot comes first, so that a change during the listing is looked at again.
        let registries = caller.agent.engine.pipeline.ctx.snapshot();
        Self { tools: caller.tools().await.ok(), registries, caller }
    }

    /// Waits for the next change. There is none once the agent is shutting down.
    pub(super) async fn changed(&mut self) -> Option<()> {
        let Self { caller, registries, tools } = self;
        let engine = &caller.agent.engine;
        let change = async {
            loop {
                *registries = engine.pipeline.ctx.changed_since(registries).await;
                // A listing fails while a policy restarts, and its return is another change.
                if let Ok(now) = caller.tools().await
                    && tools.as_ref() != Some(&now)
                {
                    *tools = Some(now);
                    break;
                }
            }
        };
        engine.closing.run_until_cancelled(change).await;
        // Shutdown withdraws every tool, which may have won the race and is no news.
        (!engine.closing.is_cancelled()).then_some(())
    }
}
