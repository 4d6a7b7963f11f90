//! The host under test. Each handler with a side effect writes its start to the ledger.

use std::{fs::File, io::Write, path::PathBuf, sync::Arc, time::Duration};

use axum::Router;
use harness_host::{
    Tokens,
    agent::{ApprovalType, Later, ResultFrom, Retry, SideEffect, openai::ChatCompletions},
    plugins::Plugins,
    prelude::*,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{io::AsyncReadExt, net::TcpListener, time::sleep};

use crate::{
    Result,
    records::{LEDGER, Start},
};

pub(crate) const LEASE: Duration = Duration::from_millis(500);
pub(crate) const USER: &str = "user";
pub(crate) const MANAGER: &str = "manager";

#[derive(clap::Args)]
pub(crate) struct Args {
    pub(crate) database: String,
    pub(crate) folder: PathBuf,
    pub(crate) provider: String,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    nonce: String,
    /// An approver's correction.
    #[serde(default)]
    corrected: bool,
}

/// Until its standard input closes, so that it never outlives the campaign.
pub(crate) async fn serve(args: Args) -> Result {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_env_filter("warn").init();
    let store = match args.database.strip_prefix("sqlite:") {
        Some(path) => Store::sqlite(path).await?,
        None => Store::postgres(&args.database).await?,
    };
    let ledger =
        Arc::new(File::options().append(true).create(true).open(args.folder.join(LEDGER))?);
    let model = ChatCompletions::builder(args.provider).build()?;
    let harness = Harness::builder()
        .store(store)
        .model(ModelRoute::new("mock", "mock", model).with_context_window(3000))
        .plugin(tool("write", &ledger))
        .plugin(tool("put", &ledger).idempotent())
        .plugin(tool("pay", &ledger).approval(Demand::new("It is money.")))
        .plugin(tool("job", &ledger).deferred(ResultFrom::Caller))
        .plugin(ApprovalType::fallback().allow_edits(true))
        .plugin(Plugins::new().catalog(args.folder.join("plugins")))
        .retry(Retry::default().first_delay(Duration::from_millis(20)))
        .configure(|settings| settings.lease = LEASE)
        .start()
        .await?;

    let manager = Actor::user(MANAGER).with_roles([roles::CHAT, roles::APPROVE, roles::ADMIN]);
    let tokens = Tokens::new().with(USER, Actor::user(USER).with_roles([roles::CHAT]));
    let api =
        HttpApi::builder(harness, tokens.with(MANAGER, manager)).routes(Routes::all()).build();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().fallback_service(api)).into_future());
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    Ok(())
}

fn tool(name: &'static str, ledger: &Arc<File>) -> Capability {
    let ledger = Arc::clone(ledger);
    let handler = move |Input { nonce, corrected }, call: Call| {
        let (ledger, idempotency_key) = (Arc::clone(&ledger), call.idempotency_key().to_owned());
        async move {
            let start = Start { tool: name.to_owned(), nonce, corrected, idempotency_key };
            let start = serde_json::to_string(&start)?;
            // One write, so that the lines of two hosts never mix.
            (&*ledger).write_all(format!("{start}\n").as_bytes())?;
            // Long enough for faults to land inside.
            sleep(Duration::from_millis(fastrand::u64(..80))).await;
            match name {
                "job" => Err(HandlerError::later(Later::within(LEASE * 6))),
                _ => Ok("done"),
            }
        }
    };
    Capability::new(SideEffect::Write, name, "Add a line to the ledger.", handler)
        .risk(Risk::Low)
        .timeout(LEASE)
        .expose([Surface::Agent, Surface::Direct])
}
