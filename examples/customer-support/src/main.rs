//! Flags, start-up and shutdown.

use std::{env, io, net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use axum::serve::ListenerExt;
use clap::Parser;
use customer_support::{assistant, shop::Database, web};
use harness_host::{
    agent::{Retention, openai::ChatCompletions},
    plugins::Plugins,
    prelude::*,
};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

const DAY: Duration = Duration::from_secs(86_400);

/// A support desk with Harness mounted in it.
#[derive(Parser)]
struct Flags {
    /// A SQLite file, or a postgres:// URL.
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/support.db"))]
    database: String,
    /// Anyone who can reach this address can sign in as any user.
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// A Chat Completions API to use in place of the scripted model. Its key is in MODEL_API_KEY.
    #[arg(long, requires = "model")]
    base_url: Option<String>,
    /// The model's name at that API.
    #[arg(long, requires = "base_url")]
    model: Option<String>,
    /// How long a dead replica keeps its conversations from the others.
    #[arg(long, default_value_t = 10)]
    lease_seconds: u64,
    /// The folder of plugins.
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/plugins"))]
    plugins: PathBuf,
}

impl Flags {
    fn route(&self) -> Result<ModelRoute, BoxError> {
        let (Some(base_url), Some(model)) = (&self.base_url, &self.model) else {
            return Ok(ModelRoute::new("demo", "scripted", assistant::Scripted));
        };
        let mut provider = ChatCompletions::builder(base_url);
        if let Ok(key) = env::var("MODEL_API_KEY") {
            provider = provider.api_key(&key);
        }
        Ok(ModelRoute::new("provider", model, provider.build()?))
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = serve(Flags::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("customer-support: {error}");
    ExitCode::FAILURE
}

async fn serve(flags: Flags) -> Result<(), BoxError> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).init();

    let database = Database::open(&flags.database).await;
    let database =
        database.map_err(|error| format!("--database (a file, or a postgres:// URL): {error}"))?;
    let store = match &database {
        Database::Sqlite(_) => Store::sqlite(&flags.database).await?,
        Database::Postgres(pool) => Store::postgres_pool(pool.clone()).await?,
    };
    let listener = TcpListener::bind(flags.listen).await?;
    let address = listener.local_addr()?;

    let harness = Harness::builder()
        .store(store.clone())
        .model(flags.route()?)
        .plugin(assistant::plugin(database.clone()))
        .plugin(Plugins::new().catalog(&flags.plugins))
        .plugin(Retention::default().sessions(90 * DAY))
        .configure(|settings| settings.lease = Duration::from_secs(flags.lease_seconds))
        .start()
        .await?;

    let app = web::router(database.clone(), harness.clone(), address);
    // Or small tokens wait for each other.
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    let stop = stop_signal()?;
    println!("Open http://{address}");
    println!("Sign in as Sam and say: refund 750 on order 1002. Then approve it as Mia.");
    println!("MCP is at http://{address}/agent/mcp, with `Authorization: Bearer demo-sam`.");

    // The server waits for open event streams, and those end only when the agent does.
    let shutdown = async move {
        stop.await;
        if let Err(error) = harness.shutdown().await {
            tracing::error!("the agent did not stop cleanly: {error}");
        }
    };
    axum::serve(listener, app).with_graceful_shutdown(shutdown).await?;
    store.close().await;
    database.close().await;
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
