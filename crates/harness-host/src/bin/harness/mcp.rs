//! `harness mcp`: the operator's capabilities for one MCP client, on standard input and output.

use std::pin::pin;

use harness_agent::mcp::McpServer;
use tokio::io::{stdin, stdout};

use crate::{Result, args::HostArgs, config::Config, setup, signals::Signals};

pub(crate) async fn mcp(args: HostArgs) -> Result {
    let signals = Signals::catch()?;
    let mut config = Config::load(args.config.as_deref())?;
    // No turn runs here, so no provider is set up, and no key is asked for.
    config.provider.clear();
    let args = HostArgs { base_url: None, model: Some("offline".to_owned()), ..args };
    let builder = setup::with_rights(setup::builder(&args, &mut config)?, &config);

    setup::with_harness(builder.take_over_turns(false), &args, &config, signals, async |harness, mut signals| {
        let mut server = McpServer::new(harness.agent().clone());
        if let Some(bytes) = config.limits.request_body_bytes {
            server = server.max_message_bytes(bytes.get());
        }
        let mut serving = pin!(server.serve(setup::operator(), stdin(), stdout()));
        tokio::select! {
            served = &mut serving => return Ok(served?),
            _ = signals.next() => {}
        }
        tokio::select! {
            (served, ()) = async { tokio::join!(serving, harness.agent().shutdown()) } => Ok(served?),
            // Whatever is cut short here is recovered as it would be after a crash.
            again = signals.next() => std::process::exit(again.exit_status().into()),
        }
    })
    .await
}
