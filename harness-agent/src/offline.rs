use futures::{StreamExt, stream};

use crate::model::{
    Answer, AssistantMessage, Chunk, FinishReason, Message, Model, ModelEvent, ModelRequest,
    ModelRoute, ModelStream, ToolCall, Usage,
};

const INTRODUCTION: &str = "This is the offline model: no provider is configured, so nothing here \
    can think. For a real model, pass --model anthropic/NAME, openai/NAME or gemini/NAME with its \
    key in the environment, set DEEPSEEK_API_KEY, pass --base-url and --model, or add a \
    [[provider]] to harness.toml. To try a tool meanwhile, send: /call ID {json}";

/// A stand-in that needs no key. It turns the message `/call ID {json}` into that tool call and
/// reports the result; to anything else it explains how to configure a real model.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Offline;

impl Offline {
    /// The route `offline/offline`.
    pub fn route() -> ModelRoute {
        ModelRoute::new("offline", "offline", Self).text_only()
    }
}

impl Model for Offline {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let mut message = AssistantMessage::default();
        match request.messages.last().map(AsRef::as_ref) {
            Some(Message::Tool { content, .. }) => {
                message.content = format!("The tool returned:\n{}", fenced(content));
            }
            last => match last.and_then(|last| parse_call(last.content())) {
                Some(call) => message.calls.push(call),
                None => message.content = INTRODUCTION.to_owned(),
            },
        }
        let words = message.content.split_inclusive(' ');
        let mut events: Vec<_> = words.map(|w| ModelEvent::Chunk(Chunk::Text(w.into()))).collect();
        events.push(ModelEvent::Answer(Answer::new(message, FinishReason::Stop, Usage::default())));
        stream::iter(events).map(Ok).boxed()
    }
}

/// An answer is read as Markdown, which outside a fence would eat backslashes and asterisks.
fn fenced(json: &str) -> String {
    let longest_run = json.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}json\n{json}\n{fence}")
}

fn parse_call(text: &str) -> Option<ToolCall> {
    let rest = text.trim().strip_prefix("/call")?.strip_prefix(char::is_whitespace)?.trim_start();
    let (id, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, "{}"));
    Some(ToolCall::new("", id.replace('.', "_"), arguments.trim()))
}
