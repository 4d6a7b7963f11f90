//! How many tokens a model can read, and whether it has read a whole request.

use std::sync::Arc;

use super::run::Run;
use crate::{
    compaction::Count,
    model::{ModelError, ROUTES, RouteId},
};

/// Below these a conversation fits any window, so no server is asked for its own.
const SMALL_BYTES: usize = 2048;
const SMALL_TOKENS: u64 = 1024;

impl Run<'_> {
    /// The window to plan the next request for, if one is known and could matter.
    pub(super) async fn planned_window(&self, route: &RouteId) -> Option<u64> {
        let history = &self.journal.history;
        let is_small = history.conversation.bytes < SMALL_BYTES
            && history.conversation.attachment_bytes == 0
            && history.gauge.is_none_or(|it| it.tokens < SMALL_TOKENS);
        self.window(route, !is_small).await
    }

    /// An overflow, if the provider has answered a request that it read only in part.
    pub(super) async fn check_count(
        &self,
        route: &RouteId,
        count: Count<'_>,
    ) -> Result<(), ModelError> {
        if count.is_suspect() { count.check(self.window(route, true).await) } else { Ok(()) }
    }

    /// What the route states or else its server tells, unless the session has seen it to be less.
    pub(super) async fn window(&self, id: &RouteId, may_ask: bool) -> Option<u64> {
        let (stated, adapter) = {
            let snapshot = self.pipeline.ctx.snapshot();
            let route = snapshot.get(&ROUTES, id)?;
            (route.context_window(), Arc::clone(&route.adapter))
        };
        let claimed = match stated {
            None if may_ask => {
                let told = async { Ok(adapter.context_window(id.model()).await) };
                self.hook("context window", told).await.ok().flatten()
            }
            stated => stated,
        };
        let seen = self.journal.history.seen_window.iter().filter(|seen| seen.route == *id);
        seen.map(|seen| seen.tokens).chain(claimed).min()
    }
}
