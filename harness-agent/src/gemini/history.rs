//! The history in the form that Gemini demands: a user's content comes first, last and before each of
//! the model's, no part is empty, and the results of an answer's calls are alone in one content.

use std::{borrow::Cow, collections::HashMap, mem::take};

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::names::{generation, to_wire};
use crate::{
    model::{Attachment, Message},
    provider::{Base64, Outgoing, Past, PastCall},
};

const GO_ON: &str = "[Go on.]";
/// Google's stand-in for the signature of a call that Gemini did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
pub(super) struct Content<'a> {
    role: &'a str,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum Part<'a> {
    Text {
        text: Cow<'a, str>,
    },
    File {
        inline_data: Blob<'a>,
    },
    Call {
        function_call: Call<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        thought_signature: Option<&'a str>,
    },
    Result {
        function_response: Response<'a>,
    },
    Own(&'a Value),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Blob<'a> {
    mime_type: &'a str,
    data: Base64<'a>,
}

#[derive(Serialize)]
pub(super) struct Call<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    args: &'a RawValue,
}

#[derive(Serialize)]
pub(super) struct Response<'a> {
    #[serde(flatten)]
    label: Label<'a>,
    response: Output<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Part<'a>>,
}

/// What pairs a result with its call. The id is Gemini's own, if it gave one.
#[derive(Clone, Serialize)]
struct Label<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: Cow<'a, str>,
}

/// A result goes as text, since a `$ref` among its fields would be refused.
#[derive(Serialize)]
struct Output<'a> {
    output: &'a str,
}

impl<'a> Part<'a> {
    pub(super) fn text(text: &'a str) -> Option<Self> {
        (!text.is_empty()).then(|| Self::Text { text: text.into() })
    }

    fn file(file: &'a Attachment) -> Self {
        Self::File { inline_data: Blob { mime_type: file.media_type(), data: Base64::Plain(file) } }
    }
}

pub(super) fn contents<'a>(outgoing: &Outgoing<'a>) -> Vec<Content<'a>> {
    let is_old = generation(&outgoing.request.model).is_some_and(|it| it < 3);
    let mut history = History { is_old, ..History::default() };
    outgoing.history().for_each(|past| history.add(past));
    history.add_results();
    history.end_with_user();
    history.contents
}

#[derive(Default)]
struct History<'a> {
    /// Before Gemini 3, a call needs no signature and a result can hold no file.
    is_old: bool,
    contents: Vec<Content<'a>>,
    /// The position and the label of each of the latest calls, by its id in the log.
    calls: HashMap<&'a str, (usize, Label<'a>)>,
    /// Their results so far, and the files that cannot go inside those.
    results: Vec<(usize, Part<'a>)>,
    files: Vec<Part<'a>>,
}

impl<'a> History<'a> {
    fn add(&mut self, Past { message, items, .. }: Past<'a>) {
        let files = message.attachments().iter().map(Part::file);
        if let Message::Tool { call_id, content, .. } = message {
            return self.add_result(call_id, content, files.collect());
        }
        self.add_results();
        if let Message::User { content, .. } = message {
            return self.push("user", files.chain(Part::text(content)).collect());
        }
        let mut calls = message.calls().iter().enumerate();
        let mut next_call = |item: &'a Value| {
            let (position, call) = calls.next()?;
            let PastCall { name, arguments: args } = call.into();
            let label = Label { id: item["functionCall"]["id"].as_str(), name: to_wire(name) };
            self.calls.insert(&call.id, (position, label.clone()));
            // Of calls that are made together, only the first is signed.
            let stand_in = (position == 0 && !self.is_old).then_some(UNSIGNED);
            let thought_signature = item["thoughtSignature"].as_str().or(stand_in);
            Some(Part::Call { function_call: Call { label, args }, thought_signature })
        };
        let parts: Vec<_> = if items.is_empty() {
            let calls = std::iter::from_fn(|| next_call(&Value::Null));
            Part::text(message.content()).into_iter().chain(calls).collect()
        } else {
            let part = |item: &'a Value| match item.get("functionCall") {
                Some(_) => next_call(item),
                None => Some(Part::Own(item)),
            };
            items.iter().filter_map(part).collect()
        };
        if !parts.is_empty() {
            self.end_with_user();
            self.push("model", parts);
        }
    }

    fn add_result(&mut self, call_id: &str, output: &'a str, mut parts: Vec<Part<'a>>) {
        let Some((position, label)) = self.calls.remove(call_id) else { return };
        if self.is_old && !parts.is_empty() {
            let text = format!("[From the result of {}, not from the user:]", label.name).into();
            self.files.push(Part::Text { text });
            self.files.append(&mut parts);
        }
        let function_response = Response { label, response: Output { output }, parts };
        self.results.push((position, Part::Result { function_response }));
    }

    fn add_results(&mut self) {
        // With no ids, only their order pairs them with the calls.
        self.results.sort_by_key(|(position, _)| *position);
        let results = take(&mut self.results).into_iter().map(|(_, result)| result).collect();
        let files = take(&mut self.files);
        self.push("user", results);
        self.push("user", files);
    }

    fn push(&mut self, role: &'a str, parts: Vec<Part<'a>>) {
        if !parts.is_empty() {
            self.contents.push(Content { role, parts });
        }
    }

    fn end_with_user(&mut self) {
        if self.contents.last().is_none_or(|last| last.role != "user") {
            self.push("user", Vec::from_iter(Part::text(GO_ON)));
        }
    }
}
