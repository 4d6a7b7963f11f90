//! Running one case on each store.

use std::time::Duration;

use harness_agent::{
    Agent, Approval, Store,
    testing::{TestAgent, TestAgentBuilder},
};
use harness_core::Mount;

use super::fixtures::*;
#[cfg(feature = "sqlite")]
use crate::stored_file::File;

pub(super) enum Place {
    Memory(Store),
    #[cfg(feature = "sqlite")]
    File(File),
}

impl Place {
    pub(super) fn host(&self, plugin: impl Into<Mount>) -> TestAgentBuilder {
        let store = match self {
            Self::Memory(store) => store,
            #[cfg(feature = "sqlite")]
            Self::File(file) => &file.store,
        };
        host(store, []).plugin(plugin)
    }

    pub(super) async fn agent(&self, plugin: impl Into<Mount>) -> TestAgent {
        self.host(plugin).start().await.unwrap()
    }

    /// Ages every approval. A database's clock cannot be moved, so its deadlines are.
    pub(super) async fn pass(&self, agent: &TestAgent, time: Duration) {
        match self {
            Self::Memory(_) => agent.advance_clock(time).await.unwrap(),
            #[cfg(feature = "sqlite")]
            Self::File(file) => {
                let ms = time.as_millis();
                let earlier = format!("due_at = due_at - {ms}, expires_at = expires_at - {ms}");
                file.execute(format!("UPDATE harness_executions SET {earlier}")).await;
            }
        }
    }
}

/// Polls for an outcome, as a caller with no session has to.
pub(super) async fn settled(agent: &Agent, id: &str) -> Approval {
    let mut polls = tokio::time::interval(Duration::from_millis(10));
    loop {
        polls.tick().await;
        let approval = read_approval(agent, id).await;
        if approval.outcome.is_some() {
            return approval;
        }
    }
}

/// Makes a test for each store out of each named `async fn(Place)`.
macro_rules! on_every_store {
    ($($case:ident),+ $(,)?) => {
        mod memory {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $case() {
                super::$case(super::Place::Memory(harness_agent::Store::memory())).await;
            }
        )+}

        #[cfg(feature = "sqlite")]
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $case() {
                super::$case(super::Place::File(crate::stored_file::File::new().await)).await;
            }
        )+}
    };
}
pub(super) use on_every_store;
