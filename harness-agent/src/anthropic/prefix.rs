//! Anthropic binds a thinking block to the prompt, the tools and the messages before it, and refuses
//! a request in which any of those has changed. Harness changes them by design. So an answer keeps a
//! hash of what came before it, and its thinking goes back only while that still holds.

use sha2::{Digest, Sha256};

use crate::model::{Message, ModelRequest};

/// A running hash of a request, from its start.
#[derive(Clone)]
pub(super) struct Prefix(Sha256);

impl Prefix {
    pub(super) fn new(request: &ModelRequest) -> Self {
        let mut prefix = Self(Sha256::new());
        prefix.add_text(&request.prompt);
        request.tools.iter().for_each(|tool| prefix.add_text(tool.digest()));
        prefix
    }

    /// `blocks` is how many the message is sent as. Each thinking block is also bound to the one
    /// before it, so it matters which were left out.
    pub(super) fn add(&mut self, message: &Message, blocks: usize) {
        let role = match message {
            Message::User { .. } => "user",
            Message::Assistant(_) => "assistant",
            Message::Tool { call_id, .. } => call_id,
        };
        self.0.update((blocks as u64).to_le_bytes());
        let calls = message.calls().iter().flat_map(|it| [&*it.id, &it.name, &it.arguments]);
        let files = message.attachments().iter();
        let files = files.flat_map(|it| [it.hash(), it.name().unwrap_or_default()]);
        let texts = [role, message.content()].into_iter().chain(calls).chain(files);
        texts.for_each(|text| self.add_text(text));
    }

    pub(super) fn hash(&self) -> String {
        hex::encode(&self.0.clone().finalize()[..12])
    }

    fn add_text(&mut self, text: &str) {
        self.0.update((text.len() as u64).to_le_bytes());
        self.0.update(text);
    }
}
