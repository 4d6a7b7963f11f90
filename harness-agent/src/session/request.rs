//! Logging a model request in constant space, and rebuilding it.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::history::History;
use crate::{
    json,
    model::{Message, ModelRequest, RouteId, ToolDefinition},
    record::{Entry, LogEvent, RequestRecord, ResultLimit, Span},
    store::StoreError,
};

impl History {
    /// The events that record `request`. `projected` is the conversation's messages for
    /// `result_limit`, before any hook. `kind` says what the request is for.
    pub(crate) fn describe_request(
        &self,
        kind: impl FnOnce(RequestRecord) -> LogEvent,
        route: &RouteId,
        request: &ModelRequest,
        projected: &[Arc<Message>],
        result_limit: ResultLimit,
    ) -> Vec<LogEvent> {
        let prompt = json::sha256(format!("prompt {}", request.prompt));
        let digests = request.tools.iter().map(|tool| tool.digest());
        let tools = json::sha256(digests.fold(String::from("tools "), |all, one| all + one));

        let mut events = Vec::new();
        if !self.defined.contains(&prompt) {
            let (hash, text) = (prompt.clone(), request.prompt.clone());
            events.push(LogEvent::PromptDefined { hash, text });
        }
        if !self.defined.contains(&tools) {
            events
                .push(LogEvent::ToolsDefined { hash: tools.clone(), tools: request.tools.clone() });
        }
        let output_schema = request.output_schema.as_ref().map(|schema| {
            let hash = json::digest_in_order(&("schema", schema));
            if !self.defined.contains(&hash) {
                let (hash, schema) = (hash.clone(), Arc::clone(schema));
                events.push(LogEvent::SchemaDefined { hash, schema });
            }
            hash
        });
        let record = RequestRecord {
            route: route.clone(),
            in_place_of: None,
            model: request.model.clone(),
            through: self.last_seq,
            result_limit,
            prompt,
            tools,
            sampling: request.sampling.clone(),
            output_limit: request.output_limit,
            output_schema,
            rewritten: difference(projected, &request.messages),
        };
        events.push(kind(record.abridged(self.latest_request.as_ref())));
        events
    }
}

/// `sent` as runs of `projected` and new messages, or `None` if they are the same.
fn difference(projected: &[Arc<Message>], sent: &[Arc<Message>]) -> Option<Vec<Span>> {
    let same = |a: &Arc<Message>, b: &Arc<Message>| Arc::ptr_eq(a, b) || a == b;
    if projected.len() == sent.len() && projected.iter().zip(sent).all(|(a, b)| same(a, b)) {
        return None;
    }
    // By text rather than by pointer, since a hook may rebuild messages that it does not change.
    let positions: HashMap<_, usize> =
        projected.iter().enumerate().rev().map(|(at, message)| (landmark(message), at)).collect();
    let (mut spans, mut expected) = (Vec::new(), 0);
    for message in sent {
        let guesses = [expected, expected + 1].into_iter();
        let mut guesses = guesses.chain(positions.get(&landmark(message)).copied());
        let Some(at) = guesses.find(|at| projected.get(*at).is_some_and(|m| same(m, message)))
        else {
            let mut inserted = Arc::clone(message);
            inserted.attachments_mut().iter_mut().for_each(|it| drop(it.take()));
            spans.push(Span::Insert(inserted));
            continue;
        };
        expected = at + 1;
        match spans.last_mut() {
            Some(Span::Keep(_, end)) if *end == at => *end = expected,
            _ => spans.push(Span::Keep(at, expected)),
        }
    }
    Some(spans)
}

/// Text alone would not do: calls often come with none, and results are often alike.
fn landmark(message: &Message) -> (&str, Option<&str>) {
    let call_id = match message {
        Message::Tool { call_id, .. } => Some(call_id),
        _ => message.calls().first().map(|call| &call.id),
    };
    (message.content(), call_id.map(String::as_str))
}

/// Reads a log from its start, and gives back each request that was sent.
#[derive(Default)]
pub(crate) struct Replay {
    history: History,
    prompts: HashMap<String, String>,
    tools: HashMap<String, Vec<Arc<ToolDefinition>>>,
    schemas: HashMap<String, Arc<Value>>,
}

impl Replay {
    pub(crate) fn apply(&mut self, entry: Entry) -> Result<Option<ModelRequest>, StoreError> {
        self.history.apply(&entry);
        match entry.event {
            LogEvent::PromptDefined { hash, text } => drop(self.prompts.insert(hash, text)),
            LogEvent::ToolsDefined { hash, tools } => drop(self.tools.insert(hash, tools)),
            LogEvent::SchemaDefined { hash, schema } => drop(self.schemas.insert(hash, schema)),
            LogEvent::ModelRequest(record) | LogEvent::SummaryRequest(record) => {
                let damaged = format!("event {} refers to something not in the log", entry.seq);
                return self.rebuild(record).map(Some).ok_or(StoreError::Unreadable(damaged));
            }
            _ => {}
        }
        Ok(None)
    }

    fn rebuild(&mut self, record: RequestRecord) -> Option<ModelRequest> {
        let record = record.completed(self.history.latest_request.as_ref());
        let projected = self.history.conversation.messages(&record.route, record.result_limit);
        let mut messages = Vec::new();
        for span in record.rewritten.unwrap_or_else(|| vec![Span::Keep(0, projected.len())]) {
            match span {
                Span::Keep(start, end) => messages.extend_from_slice(projected.get(start..end)?),
                Span::Insert(message) => messages.push(message),
            }
        }
        Some(ModelRequest {
            model: record.model,
            prompt: self.prompts.get(&record.prompt)?.clone(),
            messages,
            tools: self.tools.get(&record.tools)?.clone(),
            sampling: record.sampling,
            output_limit: record.output_limit,
            output_schema: match record.output_schema {
                Some(hash) => Some(Arc::clone(self.schemas.get(&hash)?)),
                None => None,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(texts: &str) -> Vec<Arc<Message>> {
        texts.chars().map(|text| Arc::new(Message::user(text))).collect()
    }

    #[test]
    fn only_what_changed_is_stored() {
        let insert = |text: &str| Span::Insert(Arc::new(Message::user(text)));
        let spans = |sent| difference(&messages("abcdef"), &messages(sent));

        assert_eq!(spans("abcdef"), None);
        assert_eq!(spans("def"), Some(vec![Span::Keep(3, 6)]));
        assert_eq!(spans("XbcdefY"), Some(vec![insert("X"), Span::Keep(1, 6), insert("Y")]));
        assert_eq!(spans("efab"), Some(vec![Span::Keep(4, 6), Span::Keep(0, 2)]));
    }
}
