//! Which model an attempt asks.

use std::sync::Arc;

use super::{
    hooks::{CHOOSE_ROUTE, ChooseRoute, STAND_IN, StandIn},
    run::Run,
};
use crate::{
    model::{ModelError, ModelRequest, ROUTES, RouteId},
    record::TurnError,
};

pub(super) struct Routing {
    pub(super) chosen: RouteId,
    /// The chosen route, or one that stands in for it.
    pub(super) asked: RouteId,
}

impl Run<'_> {
    pub(super) async fn choose_route(
        &self,
        route: RouteId,
        is_for_summary: bool,
    ) -> Result<RouteId, TurnError> {
        let history = &self.journal.history;
        let choice = ChooseRoute {
            turn: Arc::clone(&self.info),
            step: history.turn.steps + 1,
            failures: history.turn.failures,
            is_for_summary,
            input: history.conversation.input_messages(),
            route,
        };
        let chosen = self.pipeline.ctx.waterfall(&CHOOSE_ROUTE, choice, |it| async { it.route });
        self.hook("agent/choose-route", chosen).await
    }

    pub(super) async fn routing(
        &self,
        chosen: RouteId,
        retried: &[(RouteId, ModelError)],
    ) -> Result<Routing, TurnError> {
        let (turn, retried) = (Arc::clone(&self.info), retried.to_vec());
        let attempt = StandIn { turn, chosen: chosen.clone(), retried };
        let other = self.hook("agent/stand-in", self.pipeline.ctx.serial(&STAND_IN, attempt));
        Ok(Routing { asked: other.await?.unwrap_or_else(|| chosen.clone()), chosen })
    }

    /// A request with only what follows from its route.
    pub(super) fn blank_request(&self, id: &RouteId) -> ModelRequest {
        let snapshot = self.pipeline.ctx.snapshot();
        let output_limit = snapshot.get(&ROUTES, id).and_then(|route| route.output_limit());
        ModelRequest { model: id.model().to_owned(), output_limit, ..ModelRequest::default() }
    }
}
