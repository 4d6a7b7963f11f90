//! The spans of a turn and of a model request, by OpenTelemetry's conventions for generative AI.
//! They hold no message.

use tracing::{Span, field::Empty};

use super::request::TurnInfo;
use crate::model::{RouteId, Usage};

pub(super) fn turn(parent: &Span, turn: &TurnInfo, with_actor_id: bool) -> Span {
    tracing::info_span!(
        parent: parent,
        "invoke_agent",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.provider.name = turn.route.provider(),
        gen_ai.request.model = turn.route.model(),
        gen_ai.conversation.id = &*turn.session_id,
        harness.turn.id = &*turn.turn_id,
        enduser.id = with_actor_id.then(|| turn.actor.id()),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        otel.status_code = Empty,
        error.type = Empty,
    )
}

pub(super) fn model(turn: &TurnInfo, route: &RouteId) -> Span {
    tracing::info_span!(
        "chat",
        otel.name = %format_args!("chat {}", route.model()),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = route.provider(),
        gen_ai.request.model = route.model(),
        gen_ai.conversation.id = &*turn.session_id,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        otel.status_code = Empty,
        error.type = Empty,
    )
}

pub(super) fn end(span: &Span, usage: Usage, error: Option<impl std::fmt::Display>) {
    // As `i64`, the one integer type that OpenTelemetry has.
    span.record("gen_ai.usage.input_tokens", i64::try_from(usage.input).ok());
    span.record("gen_ai.usage.output_tokens", i64::try_from(usage.output).ok());
    span.record("otel.status_code", if error.is_some() { "error" } else { "ok" });
    span.record("error.type", error.map(tracing::field::display));
}
