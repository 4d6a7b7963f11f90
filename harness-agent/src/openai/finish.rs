//! The words with which servers end an answer. Gateways pass on those of the model's own protocol.

use crate::{model::FinishReason, provider::DecodeError};

/// An error if the word says that the provider failed, since another attempt may then succeed.
pub(super) fn reason(word: &str) -> Result<FinishReason, DecodeError> {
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
        | "safety"
        | "sensitive"
        | "spii" => FinishReason::ContentFilter,
        "refusal" => FinishReason::Refusal,
        "abort"
        | "aborted"
        | "error"
        | "insufficient_system_resource"
        | "malformed_function_call"
        | "network_error" => return Err(DecodeError::gave_up(word)),
        _ => FinishReason::Unknown,
    })
}
