//! The words with which servers end an answer. Gateways pass on those of the model's own protocol.

use crate::model::{FinishReason, ModelError, ModelErrorKind};

/// An error if the word says that the provider failed, since another attempt may then succeed.
pub(super) fn reason(word: &str) -> Result<FinishReason, ModelError> {
    Ok(match &*word.to_ascii_lowercase() {
        "stop" | "eos" | "eos_token" | "end_turn" | "stop_sequence" | "complete" | "completed" => {
            FinishReason::Stop
        }
        "tool_calls" | "tool_call" | "tool_use" | "function_call" => FinishReason::ToolCalls,
        "length"
        | "max_tokens"
        | "max_output_tokens"
        | "model_length"
        | "model_context_window_exceeded" => FinishReason::Length,
        "content_filter"
        | "content_filtered"
        | "blocklist"
        | "guardrail_intervened"
        | "prohibited_content"
        | "recitation"
        | "refusal"
        | "safety"
        | "sensitive"
        | "spii" => FinishReason::ContentFilter,
        "abort"
        | "aborted"
        | "error"
        | "insufficient_system_resource"
        | "malformed_function_call"
        | "network_error" => return Err(gave_up(word)),
        _ => FinishReason::Unknown,
    })
}

pub(super) fn gave_up(why: &str) -> ModelError {
    let message = format!("the provider gave up on the answer ({why})");
    ModelError::new(ModelErrorKind::Unavailable, message)
}
