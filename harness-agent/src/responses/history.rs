//! The history as a list of input items.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    model::{Attachment, Message, ToolCall},
    provider::{Base64, Outgoing, Past, PastCall, WireIds},
};

/// A longer output is refused. Only a caller's own history can have one, since the turn cuts results.
const MAX_OUTPUT_BYTES: usize = 10 << 20;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item<'a> {
    Message {
        role: &'a str,
        content: Content<'a>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: &'a str,
        #[serde(flatten)]
        rest: Option<&'a Map<String, Value>>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a>,
    },
    #[serde(untagged)]
    Own(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type")]
pub(super) enum Part<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: Base64<'a>, detail: &'a str },
    #[serde(rename = "input_file")]
    File { filename: &'a str, file_data: Base64<'a> },
}

pub(super) fn items<'a>(outgoing: &Outgoing<'a>) -> Vec<Item<'a>> {
    let (mut input, mut ids) = (Vec::new(), WireIds::new(|id| (1..=64).contains(&id.len())));
    for Past { message, items, .. } in outgoing.history() {
        let (text, files) = (message.content(), message.attachments());
        let mut calls = message.calls().iter();
        match message {
            Message::User { .. } => {
                input.push(Item::Message { role: "user", content: content(text, files) });
            }
            Message::Tool { call_id, .. } => {
                let output = content(&text[..text.floor_char_boundary(MAX_OUTPUT_BYTES)], files);
                input.push(Item::FunctionCallOutput { call_id: ids.result(call_id), output });
            }
            Message::Assistant(_) if items.is_empty() => {
                let said = Item::Message { role: "assistant", content: Content::Text(text) };
                input.extend((!text.is_empty()).then_some(said));
                input.extend(calls.map(|it| call(it, None, &mut ids)));
            }
            Message::Assistant(_) => {
                input.extend(items.iter().filter_map(|item| match item.get("type") {
                    None => Some(call(calls.next()?, item.as_object(), &mut ids)),
                    Some(_) => Some(Item::Own(item)),
                }));
            }
        }
    }
    input
}

fn call<'a>(
    call: &'a ToolCall,
    rest: Option<&'a Map<String, Value>>,
    ids: &mut WireIds<'a>,
) -> Item<'a> {
    let PastCall { name, arguments } = call.into();
    Item::FunctionCall { call_id: ids.call(&call.id), name, arguments: arguments.get(), rest }
}

fn content<'a>(text: &'a str, files: &'a [Attachment]) -> Content<'a> {
    if files.is_empty() {
        return Content::Text(text);
    }
    let files = files.iter().map(|file| match file.is_image() {
        true => Part::Image { image_url: Base64::Url(file), detail: "auto" },
        false => {
            let filename = file.name().unwrap_or("document.pdf");
            Part::File { filename, file_data: Base64::Url(file) }
        }
    });
    let text = (!text.is_empty()).then_some(Part::Text { text });
    Content::Parts(text.into_iter().chain(files).collect())
}
