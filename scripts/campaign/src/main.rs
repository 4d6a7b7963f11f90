//! `cargo run --release -p harness-campaign -- run --store postgres --faults 1000`
//!
//! Two hosts serve a steady load while they are killed and paused, their database is restarted,
//! their provider's streams are cut, plugins are updated and approvals are decided. The clients
//! steer turns and give deferred results. Then [`check`] holds what they were told against the
//! tables and a ledger of side effects.
//!
//! The seed fixes the order and the lengths of the faults. What each one hits depends on timing.

mod check;
mod database;
mod faults;
mod fleet;
mod host;
mod load;
mod provider;
mod records;

use std::{path::Path, sync::Arc, time::Duration};

use clap::{Args, Parser};
use harness_host::prelude::BoxError;
use tokio::time::{sleep, timeout};

use self::{
    database::{Database, Kind},
    faults::Faults,
    fleet::Fleet,
    load::Load,
    provider::Provider,
};

type Result<T = ()> = std::result::Result<T, BoxError>;

/// How long the hosts have, after the last fault, to finish all that they have accepted.
const TIME_TO_SETTLE: Duration = Duration::from_secs(120);

#[derive(Parser)]
enum Command {
    /// Run a campaign, and check it
    Run(Campaign),
    #[command(hide = true)]
    Host(host::Args),
}

#[derive(Args)]
struct Campaign {
    #[arg(long)]
    store: Kind,
    #[arg(long, default_value_t = 1000)]
    faults: usize,
    #[arg(long, default_value_t = fastrand::u64(..1_000_000))]
    seed: u64,
}

#[tokio::main]
async fn main() -> Result {
    match Command::parse() {
        Command::Host(args) => host::serve(args).await,
        Command::Run(campaign) => {
            let mut folder = tempfile::tempdir()?;
            println!("seed {}", campaign.seed);
            let outcome = run(&campaign, folder.path()).await;
            if outcome.is_err() {
                folder.disable_cleanup(true);
                eprintln!("the ledger and the hosts' log are in {}", folder.path().display());
            }
            outcome
        }
    }
}

async fn run(campaign: &Campaign, folder: &Path) -> Result {
    let mut random = fastrand::Rng::with_seed(campaign.seed);
    let database = Database::create(campaign.store, folder)?;
    let provider = Provider::start(random.fork()).await?;
    faults::write_plugin(folder, Some(0))?;
    let args = host::Args {
        database: database.url.clone(),
        folder: folder.into(),
        provider: provider.url(),
    };
    let (mut fleet, client) = Fleet::start(args).await?;
    let load = Load::start(&client, &mut random);

    let mut faults = Faults::new(&database, &provider, Arc::clone(&client), folder, random);
    for _ in 0..campaign.faults {
        faults.strike(&mut fleet).await?;
    }
    let settled = async {
        load.finish().await?;
        faults.finish().await?;
        while database.has_unfinished_work().await? {
            sleep(Duration::from_millis(100)).await;
        }
        Result::Ok(())
    };
    timeout(TIME_TO_SETTLE, settled).await.map_err(|_| "the hosts did not finish their work")??;
    fleet.stop().await?;

    let told = std::mem::take(&mut *client.told.lock());
    let report = check::check(&told, &records::ledger(folder)?, &database.read().await?);
    for (name, count) in faults.counts().iter().chain(&report.counts) {
        println!("{count:>7} {name}");
    }
    let breaches = [report.breaches, provider.invalid_histories()].concat();
    breaches.iter().take(20).for_each(|breach| println!("BROKEN: {breach}"));
    breaches
        .is_empty()
        .then_some(())
        .ok_or_else(|| format!("{} promises broken", breaches.len()).into())
}
