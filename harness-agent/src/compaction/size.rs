//! Harness has no tokeniser. It counts bytes, and learns from the provider what a token is worth.

use std::sync::Arc;

use crate::{
    json,
    model::{Message, ModelRequest},
};

/// A message's or a call's role, id and framing.
const FRAME_BYTES: usize = 24;
/// Until a provider has counted a request.
const BYTES_PER_TOKEN: usize = 3;

/// Reasoning is left out, since few providers read it back. Where one does, its count shows it.
fn message_bytes(message: &Message) -> usize {
    let calls = message.calls().iter().map(|it| FRAME_BYTES + it.name.len() + it.arguments.len());
    let attachments = message.attachments().iter().map(|it| it.tokens() * BYTES_PER_TOKEN);
    FRAME_BYTES + message.content().len() + calls.chain(attachments).sum::<usize>()
}

/// The size of `messages` as an [`Outlook`](super::Outlook) counts it: their text, and a little
/// for the framing of each. An attachment counts as text of as many tokens would.
pub fn bytes(messages: &[Arc<Message>]) -> usize {
    messages.iter().map(|message| message_bytes(message)).sum()
}

pub(crate) fn request_bytes(request: &ModelRequest) -> usize {
    let tools: usize = request.tools.iter().map(|tool| tool.json_bytes()).sum();
    let schema = request.output_schema.as_ref().map_or(0, json::encoded_len);
    request.prompt.len() + tools + schema + bytes(&request.messages)
}

/// The bytes that fill `window` tokens, given the bytes and tokens of a request that was answered.
pub(crate) fn window_bytes(window: u64, measured: Option<(usize, u64)>) -> usize {
    let bytes_per_token = match measured {
        // Bounded, since what comes next need not be like what came before.
        Some((bytes, tokens @ 1..)) => (bytes as f64 / tokens as f64).clamp(0.5, 4.0),
        _ => BYTES_PER_TOKEN as f64,
    };
    (window as f64 * bytes_per_token) as usize
}

/// How long a summary may be.
pub(super) fn summary_bytes(window_bytes: usize) -> usize {
    (window_bytes / 8).clamp(64, 12 << 10)
}
