//! The number by which a caller can tell that the tools are no longer those it was shown.

use std::sync::Arc;

use harness_agent::{Agent, CapabilityInfo};
use parking_lot::Mutex;

pub(super) struct Catalog {
    agent: Agent,
    /// The version, and the tools that it stands for.
    last: Mutex<(u64, Vec<Arc<CapabilityInfo>>)>,
}

impl Catalog {
    pub(super) fn new(agent: Agent) -> Arc<Self> {
        Arc::new(Self { agent, last: Mutex::default() })
    }

    /// A module can add or drop a tool at any time, so this looks rather than waits to be told.
    pub(super) fn version(&self) -> u64 {
        let mut last = self.last.lock();
        let tools = self.tools();
        if !tools.iter().map(Arc::as_ptr).eq(last.1.iter().map(Arc::as_ptr)) {
            *last = (last.0 + 1, tools);
        }
        last.0
    }

    /// For a change of code, which need not change any tool's description.
    pub(super) fn advance(&self) {
        let mut last = self.last.lock();
        *last = (last.0 + 1, self.tools());
    }

    fn tools(&self) -> Vec<Arc<CapabilityInfo>> {
        let mut all = self.agent.catalog();
        all.retain(|it| it.id.starts_with("project.") || it.id.starts_with("scratch."));
        all
    }
}
