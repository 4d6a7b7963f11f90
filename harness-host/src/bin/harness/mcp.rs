//! `harness mcp`: the operator's capabilities, or the gateway, for one MCP client, on standard input and output.

use std::pin::pin;

use harness_agent::{Surface, mcp::McpServer};
use harness_plugins::Gateway;
use tokio::io::{stdin, stdout};

use crate::{Result, actors, args::HostArgs, config::Config, setup, signals::Signals, workspace};

pub(crate) async fn mcp(args: HostArgs) -> Result {
    let signals = Signals::catch()?;
    let config = Config::load(args.config.as_deref())?;
    // No turn runs here, so no provider is set up, and no key is asked for.
    let builder =
        actors::with_rights(setup::governed(&args, &config), &config).take_over_work(false);
    let builder = match args.workspace {
        None => setup::with_tools(builder, &args, &config)?,
        Some(_) if args.plugins.is_empty() => {
            builder.plugin(workspace::gateway(&args, &config)?.expose([Surface::Mcp]))
        }
        Some(_) => {
            return Err(
                "with --workspace the tool list is fixed, so --plugins cannot be loaded".into()
            );
        }
    };

    setup::with_harness(builder, &args, &config, signals, async |harness, mut signals| {
        setup::report_broken_plugins(harness);
        let gateway = Gateway::mcp_server(harness.kernel());
        let mut server = gateway.unwrap_or_else(|| McpServer::new(harness.agent().clone()));
        if let Some(bytes) = config.limits.request_body_bytes {
            server = server.max_message_bytes(bytes.get());
        }
        let mut serving = pin!(server.serve(actors::operator(), stdin(), stdout()));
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
