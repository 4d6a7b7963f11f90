//! A first tool: `cargo run --example first_tool`
use harness_host::prelude::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let count = Capability::pure("words.count", "Count words.", |input: Text, _| async move {
        Ok(input.text.split_whitespace().count())
    });
    let count = count.risk(Risk::Low).expose([Surface::Agent]);
    let harness = Harness::builder().model(Offline::route()).plugin(count).start().await?;

    let input = r#"/call words.count {"text": "one two three"}"#;
    let reply = harness.agent().ask(TurnRequest::new(Actor::user("ada"), input)).await?;
    println!("{}", reply.message.content);
    Ok(harness.shutdown().await?)
}
