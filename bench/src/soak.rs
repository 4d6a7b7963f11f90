//! The binary's memory over 200,000 turns on SQLite, while the plugin whose tool they call is updated.

use std::time::Instant;

use futures::future::try_join_all;
use harness_host::prelude::BoxError;
use serde_json::json;

use crate::{
    binary::{Database, Host, Token, User},
    task::check,
};

const TURNS: usize = 200_000;
const TURNS_PER_SESSION: usize = 5;
const TURNS_PER_UPDATE: usize = 500;
const TURNS_PER_LINE: usize = 20_000;
const CLIENTS: usize = 20;
const PLUGIN: &str = "/api/control/v1/plugins/bench.p0";

pub(crate) async fn run() -> Result<(), BoxError> {
    let host = Host::start(Database::Sqlite, 1).await?;
    let (user, operator) = (host.user(Token::Quiet)?, host.user(Token::Operator)?);
    println!("| Turns | Updates | Memory | Time |\n|---:|---:|---:|---:|");
    let start = Instant::now();
    for updates in 1..=TURNS / TURNS_PER_UPDATE {
        let clients = try_join_all((0..CLIENTS).map(|_| converse(&user)));
        tokio::try_join!(clients, update(&host, &operator, updates))?;
        let found = User::success(user.call("p0.lookup", "{}")).await?["data"]["version"].as_u64();
        check("updates", found.unwrap_or_default().try_into()?, updates)?;

        let turns = updates * TURNS_PER_UPDATE;
        if updates == 1 || turns.is_multiple_of(TURNS_PER_LINE) {
            let (mib, time) = (host.usage()?.mib, start.elapsed());
            println!("| {turns} | {updates} | {mib} MiB | {time:.0?} |");
        }
    }
    Ok(())
}

/// One client's part of the turns between two updates.
async fn converse(user: &User) -> Result<(), BoxError> {
    for _ in 0..TURNS_PER_UPDATE / TURNS_PER_SESSION / CLIENTS {
        let id = user.short_turn(None).await?;
        for _ in 1..TURNS_PER_SESSION {
            user.short_turn(Some(&id)).await?;
        }
    }
    Ok(())
}

async fn update(host: &Host, operator: &User, version: usize) -> Result<(), BoxError> {
    host.edit_plugin(version)?;
    let plugin = User::success(operator.get(PLUGIN)).await?;
    let expected = json!({ "expectedRevision": plugin["revision"], "expectedMutationVersion": plugin["mutationVersion"] });
    User::success(operator.post(&format!("{PLUGIN}/update"), expected.to_string())).await.map(drop)
}
