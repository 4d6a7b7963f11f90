//! Reads a receipt into a struct, with any model that takes images and speaks Chat Completions:
//!
//! ```sh
//! API_KEY=... cargo run --example receipt -- https://api.openai.com/v1 MODEL examples/receipt/cafe.png
//! ```

use harness_host::{
    agent::{model::Attachment, openai::ChatCompletions},
    prelude::*,
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Receipt {
    shop: String,
    items: Vec<Item>,
    /// The total as it is printed, in cents.
    total_cents: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    name: String,
    cents: u32,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [base_url, model, file] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("give a base URL, a model, and an image or a PDF".into());
    };
    let mut provider = ChatCompletions::builder(base_url);
    if let Ok(key) = std::env::var("API_KEY") {
        provider = provider.api_key(key);
    }
    let route = ModelRoute::new("provider", model, provider.build()?);
    let harness = Harness::builder().model(route).start().await?;

    let picture = Attachment::new(std::fs::read(file)?)?;
    let request = TurnRequest::new(Actor::user("ada"), "Read this receipt.").attach(picture);
    let receipt: Receipt = harness.agent().ask_as(request).await?;

    println!("{}", receipt.shop);
    let lines = receipt.items.iter().map(|item| (&*item.name, item.cents));
    for (name, cents) in lines.chain([("Total", receipt.total_cents)]) {
        println!("{name}: {}.{:02}", cents / 100, cents % 100);
    }
    Ok(harness.shutdown().await?)
}
