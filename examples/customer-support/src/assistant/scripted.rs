//! A stand-in for a model, so that the example needs no key.

use futures::{StreamExt, stream};
use harness_host::agent::{
    Envelope,
    model::{
        Answer, AssistantMessage, Chunk, FinishReason, Message, Model, ModelEvent, ModelRequest,
        ModelStream, ToolCall, Usage,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::shop::{Cents, Refund};

const HELP: &str = "I am a script, and understand only sentences like these:

- find Erin
- customer 1
- orders
- order 1002
- check order 1002
- refund 750 on order 1002
- draft Erin Your tent is on its way.
- send customer 1 Your tent is on its way.
- escalate order 1004 The bank has written.
- return policy";

/// Turns a fixed sentence into a call, and the call's result into a sentence. It keeps no state,
/// so any replica can go on with any conversation.
#[derive(Debug)]
pub struct Scripted;

impl Model for Scripted {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let mut message = AssistantMessage::default();
        let messages = Vec::from_iter(request.messages.iter().map(AsRef::as_ref));
        match messages[..] {
            [.., Message::Tool { content, .. }] => {
                message.content = report(content).unwrap_or_else(|| content.clone());
            }
            [.., last] if let Some(call) = understand(last.content()) => message.calls.push(call),
            [.., own, _] if let Some(late) = late_outcome(own.content()) => message.content = late,
            _ => message.content = HELP.to_owned(),
        }
        let words = message.content.split_inclusive(' ');
        let mut events: Vec<_> =
            words.map(|it| ModelEvent::Chunk(Chunk::Text(it.into()))).collect();
        events.push(ModelEvent::Answer(Answer::new(message, FinishReason::Stop, Usage::default())));
        stream::iter(events).map(Ok).boxed()
    }
}

fn understand(sentence: &str) -> Option<ToolCall> {
    let words: Vec<_> = sentence.split_whitespace().collect();
    let (verb, rest) = words.split_first()?;
    let id = |word: &str| word.trim_end_matches(['.', '?']).parse::<i64>().ok();
    let (tool, input) = match (verb.to_lowercase().as_str(), rest) {
        ("find", name) => ("customers_search", json!({ "name": name.join(" ") })),
        ("customer", [customer]) => ("customers_get", json!({ "customerId": id(customer)? })),
        ("orders", []) => ("orders_list", json!({})),
        ("order", [order]) => ("orders_get", json!({ "orderId": id(order)? })),
        ("check", ["order", order]) => {
            ("orders_checkRefundEligibility", json!({ "orderId": id(order)? }))
        }
        ("refund", [dollars, "on", "order", order]) => {
            let amount = Cents::from_dollars(dollars)?;
            ("orders_refund", json!({ "orderId": id(order)?, "amountCents": amount }))
        }
        ("draft", [name, text @ ..]) => {
            ("messages_draft", json!({ "recipient": name, "text": text.join(" ") }))
        }
        ("send", ["customer", customer, body @ ..]) => {
            ("messages_send", json!({ "customerId": id(customer)?, "body": body.join(" ") }))
        }
        ("escalate", ["order", order, reason @ ..]) => {
            ("cases_escalate", json!({ "orderId": id(order)?, "reason": reason.join(" ") }))
        }
        ("return", ["policy"]) => ("returns_policy", json!({})),
        _ => return None,
    };
    Some(ToolCall::new("", tool, input.to_string()))
}

/// If the user has spoken while a call waited, its outcome is quoted in the model's own last message.
fn late_outcome(own_message: &str) -> Option<String> {
    report(own_message.rsplit_once("has this outcome: ")?.1.strip_suffix(']')?)
}

fn report(result: &str) -> Option<String> {
    Some(match serde_json::from_str(result).ok()? {
        Envelope::Ok { data: Value::String(text), .. } => text,
        Envelope::Ok { data, .. } => match Refund::deserialize(&data) {
            Ok(refund) => {
                format!("I have refunded {} on order {}.", refund.amount, refund.order_id)
            }
            Err(_) => format!("```json\n{data:#}\n```"),
        },
        Envelope::Error { error } => format!("That did not work. {}", error.message),
        _ => return None,
    })
}
