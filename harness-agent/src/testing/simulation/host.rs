//! One host: a runtime of its own, so that it can be paused or dropped with all its tasks.

use std::{sync::Arc, time::Duration};

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
    time::{advance, sleep},
};

use super::{
    link::{Database, Link},
    model::{Improviser, Ledger},
};
use crate::{Agent, ApprovalType, Retry, Store, model::ModelRoute, testing::TestAgent};

pub(super) const LEASE: Duration = Duration::from_secs(1);

pub(super) fn paused_runtime() -> Runtime {
    // Or the order of tasks would depend on how often the start happened to poll them.
    let mut builder = Builder::new_current_thread();
    builder.global_queue_interval(1).enable_time().start_paused(true).build().unwrap()
}

pub(super) struct Host {
    /// It comes first, so that no task runs while the agent is dropped.
    runtime: Runtime,
    agent: TestAgent,
    pub(super) link: Arc<Link>,
    pause_left: Duration,
    /// How long it has been paused, which its clock shows once it wakes.
    missed: Duration,
}

impl Host {
    pub(super) fn start(database: &Database, ledger: &Ledger) -> Self {
        let (runtime, link) = (paused_runtime(), database.link());
        let route = ModelRoute::new("simulation", "improviser", Improviser(ledger.clone()));
        let route_id = route.id().clone();
        let agent = TestAgent::builder()
            .store(Store::new(link.clone(), true))
            .plugin(route)
            .plugin(ApprovalType::fallback().allow_edits(true))
            .plugin(Retry::new(2).first_delay(Duration::from_millis(20)))
            .configure(|settings| {
                (settings.lease, settings.max_steps) = (LEASE, 6);
                settings.default_route = Some(route_id);
            });
        let agent = ledger.tools().into_iter().fold(agent, |agent, tool| agent.plugin(tool));
        let agent = runtime.block_on(agent.start()).unwrap();
        Self { runtime, agent, link, pause_left: Duration::ZERO, missed: Duration::ZERO }
    }

    pub(super) fn pause(&mut self, time: Duration) {
        self.pause_left = time;
    }

    pub(super) fn run_for(&mut self, time: Duration) {
        if !self.pause_left.is_zero() {
            self.pause_left = self.pause_left.saturating_sub(time);
            self.missed += time;
            return;
        }
        let missed = std::mem::take(&mut self.missed);
        self.runtime.block_on(async {
            advance(missed).await;
            sleep(time).await;
        });
    }

    /// A client's request, which dies with the host.
    pub(super) fn serve<F>(&self, request: impl FnOnce(Agent) -> F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.runtime.spawn(request(Agent::clone(&self.agent)))
    }
}
