//! The messages in the form that Anthropic demands: the roles alternate from a user's to a user's,
//! no text is blank, and the results of an answer's calls are in one message.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

use super::prefix::Prefix;
use crate::{
    model::{AssistantMessage, Attachment, Message, ToolCall},
    provider::{Base64, Outgoing, Past, PastCall, WireIds},
};

const GO_ON: &str = "[Go on.]";

pub(super) struct History<'a> {
    pub(super) messages: Vec<WireMessage<'a>>,
    pub(super) prefix: Prefix,
    ids: WireIds<'a>,
}

#[derive(Serialize)]
pub(super) struct WireMessage<'a> {
    role: Role,
    content: Vec<Block<'a>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<&'a str>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a RawValue,
        #[serde(flatten)]
        rest: Option<&'a Map<String, Value>>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        content: Vec<Block<'a>>,
    },
    #[serde(untagged)]
    Own(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: Base64<'a>,
}

impl<'a> History<'a> {
    pub(super) fn of(outgoing: &Outgoing<'a>) -> Self {
        let allows = |id: &str| {
            !id.is_empty() && id.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
        };
        let (prefix, ids) = (Prefix::new(outgoing.request), WireIds::new(allows));
        let mut history = Self { messages: Vec::new(), prefix, ids };
        outgoing.history().for_each(|past| history.add(past));
        history.end_with_user();
        if outgoing.answer.is_paused {
            history.push(Role::Assistant, outgoing.answer.items.iter().map(Block::Own).collect());
        }
        history
    }

    /// Whether the model is in the middle of a turn that does not begin with its thinking.
    pub(super) fn lacks_thinking(&self) -> bool {
        let is_in_turn = |message: &&WireMessage<'_>| {
            message.role == Role::Assistant
                || matches!(message.content[0], Block::ToolResult { .. })
        };
        let first = self.messages.iter().rev().take_while(is_in_turn).last();
        first.is_some_and(|it| !matches!(it.content[0], Block::Own(item) if is_thinking(item)))
    }

    fn add(&mut self, past: Past<'a>) {
        let files = past.message.attachments().iter().map(file);
        let (role, blocks): (_, Vec<_>) = match past.message {
            Message::User { content, .. } => (Role::User, files.chain(text(content)).collect()),
            Message::Tool { call_id, content, .. } => {
                let content = text(content).into_iter().chain(files).collect();
                let tool_use_id = self.ids.result(call_id);
                (Role::User, vec![Block::ToolResult { tool_use_id, content }])
            }
            Message::Assistant(said) => (Role::Assistant, self.said(said, past)),
        };
        self.prefix.add(past.message, blocks.len());
        self.push(role, blocks);
    }

    fn said(
        &mut self,
        said: &'a AssistantMessage,
        Past { items, memo, .. }: Past<'a>,
    ) -> Vec<Block<'a>> {
        let mut calls = said.calls.iter();
        if items.is_empty() {
            let calls = calls.map(|call| self.call(call, None));
            return text(&said.content).into_iter().chain(calls).collect();
        }
        let is_stale = !memo.is_empty() && memo != self.prefix.hash();
        // The provider finishes a call of its own tools only once it has the results of the others.
        let is_cut_off = |item: &Value| {
            item["type"].as_str().is_some_and(|kind| kind.ends_with("_tool_use"))
                && said.calls.is_empty()
                && !items.iter().any(|result| result["tool_use_id"] == item["id"])
        };
        let blocks = items.iter().filter_map(|item| match item.get("type") {
            None => Some(self.call(calls.next()?, item.as_object())),
            Some(_) if (is_stale && is_thinking(item)) || is_cut_off(item) => None,
            Some(_) => Some(Block::Own(item)),
        });
        blocks.collect()
    }

    fn call(&mut self, call: &'a ToolCall, rest: Option<&'a Map<String, Value>>) -> Block<'a> {
        let PastCall { name, arguments: input } = call.into();
        Block::ToolUse { id: self.ids.call(&call.id), name, input, rest }
    }

    fn push(&mut self, role: Role, mut content: Vec<Block<'a>>) {
        if content.is_empty() {
            return;
        } else if role == Role::Assistant {
            self.end_with_user();
        }
        match self.messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.append(&mut content),
            None => self.messages.push(WireMessage { role, content }),
        }
    }

    fn end_with_user(&mut self) {
        if self.messages.last().is_none_or(|last| last.role != Role::User) {
            self.push(Role::User, vec![Block::Text { text: GO_ON }]);
        }
    }
}

pub(super) fn is_thinking(item: &Value) -> bool {
    matches!(item["type"].as_str(), Some("thinking" | "redacted_thinking"))
}

fn text(text: &str) -> Option<Block<'_>> {
    (!text.trim().is_empty()).then_some(Block::Text { text })
}

fn file(file: &Attachment) -> Block<'_> {
    let source = Source { media_type: file.media_type(), data: Base64::Plain(file) };
    match file.is_image() {
        true => Block::Image { source },
        false => Block::Document { source, title: file.name().filter(|name| !name.is_empty()) },
    }
}
