//! 500 turns at once on PostgreSQL, through a pool of 10 connections, and what one turn asks of
//! the server. Each is a read call and then an answer, through the real adapter, and audited.
//!
//! The server is the one in `HARNESS_TEST_POSTGRES`. It must be on this machine, where its CPU
//! time can be read.

#[path = "../../harness-agent/tests/agent/costs/proxy.rs"]
mod proxy;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use harness_host::{agent::testing::ScratchSchema, prelude::*};
use sqlx::postgres::{PgConnectOptions, PgPool, PgPoolOptions};
use tokio::task::JoinSet;

use crate::{
    agent, cpu_time, median, provider,
    task::{AT_ONCE, check_answer},
};

const TURNS: u32 = 500;
const POOL: u32 = 10;
const ROUNDS: usize = 5;

pub(crate) async fn run() -> Result<(), BoxError> {
    let (schema, provider) = (ScratchSchema::create().await, provider::spawn().await?);
    let options: PgConnectOptions = schema.url().parse()?;
    let observer = PgPoolOptions::new().max_connections(1).connect_with(options.clone()).await?;

    let (harness, store) = start(options.clone(), &provider.url).await?;
    burst(&harness).await?;
    let (mut walls, mut latencies) = (Vec::new(), Vec::new());
    let (host, (server, log)) = (cpu_time(), server_totals(&observer).await?);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        latencies.extend(burst(&harness).await?);
        walls.push(start.elapsed());
    }
    let (host, totals) = (cpu_time() - host, server_totals(&observer).await?);
    let (all, wall) = (TURNS * ROUNDS as u32, median(walls));
    let longest = latencies.iter().max().copied().unwrap_or_default();
    println!("| {TURNS} turns at once | |\n|---|---:|");
    println!("| All answered in | {wall:.2?} |");
    println!("| Turns per second | {:.0} |", f64::from(TURNS) / wall.as_secs_f64());
    println!("| Slowest turn | {longest:.2?} |");
    println!("| Host CPU per turn | {:.2?} |", host / all);
    println!("| Server CPU per turn | {:.2?} |", (totals.0 - server) / all);
    println!("| Write-ahead log per turn | {} B |", (totals.1 - log) / i64::from(all));
    harness.shutdown().await?;
    store.close().await;

    let tally = Arc::new(proxy::Tally::default());
    let (counted, _proxy) = proxy::start(options, Arc::clone(&tally)).await?;
    let (harness, store) = start(counted, &provider.url).await?;
    burst(&harness).await?;
    let counts = [("Round trips", &tally.round_trips), ("Batches of hints", &tally.hint_batches)];
    counts.iter().for_each(|(_, count)| count.store(0, Relaxed));
    burst(&harness).await?;
    for (name, count) in counts {
        println!("| {name} per turn | {:.1} |", count.load(Relaxed) as f64 / f64::from(TURNS));
    }
    harness.shutdown().await?;
    store.close().await;
    Ok(())
}

async fn start(options: PgConnectOptions, provider: &str) -> Result<(Harness, Store), BoxError> {
    let pool = PgPoolOptions::new().max_connections(POOL).test_before_acquire(false);
    let store = Store::postgres_pool(pool.connect_with(options).await?).await?;
    Ok((agent::start(store.clone(), provider).await?, store))
}

/// How long each turn took.
async fn burst(harness: &Harness) -> Result<Vec<Duration>, BoxError> {
    let turns = (0..TURNS).map(|user| {
        let (agent, start) = (harness.agent().clone(), Instant::now());
        async move {
            let request = TurnRequest::new(Actor::user(format!("user-{user}")), AT_ONCE);
            let reply = agent.ask(request).await?;
            check_answer(&reply.message.content).map(|()| start.elapsed())
        }
    });
    JoinSet::from_iter(turns).join_all().await.into_iter().collect()
}

/// The CPU time of the server's processes, and the bytes of its write-ahead log.
async fn server_totals(observer: &PgPool) -> Result<(Duration, i64), BoxError> {
    let pids = sqlx::query_scalar("SELECT pid FROM pg_stat_activity").fetch_all(observer);
    let (pids, mut nanoseconds): (Vec<i32>, u64) = (pids.await?, 0);
    for pid in pids {
        let times = std::fs::read_to_string(format!("/proc/{pid}/schedstat"))?;
        nanoseconds += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    let log = sqlx::query_scalar("SELECT (pg_current_wal_lsn() - '0/0')::bigint");
    Ok((Duration::from_nanos(nanoseconds), log.fetch_one(observer).await?))
}
