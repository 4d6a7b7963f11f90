use std::{io, sync::Arc};

use futures::TryStreamExt;
use rig::{
    AgentBuilder,
    agent::MultiTurnStreamItem,
    providers::openai::OpenAIConfig,
    streaming::{Item, StreamEvent},
    tool::{Tool, ToolContext},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::task::{CITY, Failure, check, time_turns};

#[derive(Deserialize)]
struct Place {
    city: String,
}

struct Lookup;

impl Tool for Lookup {
    const NAME: &'static str = "lookup";
    type Args = Place;
    type Output = &'static str;
    type Error = io::Error;

    fn description(&self) -> String {
        "Look it up.".to_owned()
    }

    fn parameters(&self) -> Value {
        json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] })
    }

    async fn call(&self, _: &mut ToolContext, place: Place) -> io::Result<&'static str> {
        (place.city == CITY).then_some("found").ok_or_else(|| io::Error::other("a wrong city"))
    }
}

pub(crate) async fn run(work: &str, url: &str) -> Result<(), Failure> {
    let model = OpenAIConfig::new("unused").with_base_url(url).client().chat("bench");
    let agent = Arc::new(AgentBuilder::new(model).tool(Lookup).default_max_turns(4).build());
    let turn = |input: &'static str| {
        let agent = Arc::clone(&agent);
        async move {
            let (mut items, mut answer, mut results) =
                (agent.prompt(input).stream(), String::new(), 0);
            while let Some(item) = items.try_next().await? {
                match item {
                    MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text {
                        text,
                        ..
                    })) => answer += &text,
                    MultiTurnStreamItem::ToolResult { .. } => results += 1,
                    _ => {}
                }
            }
            check("results", results, 1).map(|()| answer)
        }
    };
    time_turns(work, turn).await
}
