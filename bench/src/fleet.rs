//! 500 turns at once on PostgreSQL, through a pool of 10 connections, and what one turn asks of
//! the server. Each is a read call and then an answer, through the real adapter, and audited.
//!
//! The server is the one in `HARNESS_TEST_POSTGRES`. It must be on this machine, where its CPU
//! time can be read.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use harness_host::{agent::testing::ScratchSchema, prelude::*};
use sqlx::postgres::{PgConnectOptions, PgPool, PgPoolOptions, PgSslMode};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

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

    let tally = Arc::new(Tally::default());
    let (port, _proxy) = proxy(&options, Arc::clone(&tally)).await?;
    let counted = options.host("127.0.0.1").port(port).ssl_mode(PgSslMode::Disable);
    let (harness, store) = start(counted, &provider.url).await?;
    burst(&harness).await?;
    let before = tally.read();
    burst(&harness).await?;
    let names = ["Transactions", "Statements, with BEGIN and COMMIT", "Round trips"];
    for ((name, after), before) in names.iter().zip(tally.read()).zip(before) {
        println!("| {name} per turn | {:.1} |", (after - before) as f64 / f64::from(TURNS));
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

#[derive(Default)]
struct Tally {
    transactions: AtomicU64,
    statements: AtomicU64,
    round_trips: AtomicU64,
}

impl Tally {
    /// One message of PostgreSQL's protocol, from the client.
    fn count(&self, kind: u8, body: &[u8]) {
        self.transactions.fetch_add((kind == b'Q' && body.starts_with(b"BEGIN")).into(), Relaxed);
        self.statements.fetch_add(matches!(kind, b'Q' | b'E').into(), Relaxed);
        self.round_trips.fetch_add(matches!(kind, b'Q' | b'S').into(), Relaxed);
    }

    fn read(&self) -> [u64; 3] {
        [&self.transactions, &self.statements, &self.round_trips].map(|it| it.load(Relaxed))
    }
}

/// Stands before the server and counts, for as long as its task is kept.
async fn proxy(to: &PgConnectOptions, tally: Arc<Tally>) -> Result<(u16, JoinSet<()>), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (port, server) = (listener.local_addr()?.port(), (to.get_host().to_owned(), to.get_port()));
    let accept = async move {
        let mut relays = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            relays.spawn(relay(client, server.clone(), Arc::clone(&tally)));
        }
    };
    Ok((port, JoinSet::from_iter([accept])))
}

async fn relay(mut client: TcpStream, to: (String, u16), tally: Arc<Tally>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(to).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((requests, mut to_client), (mut answers, mut to_server)) =
        (client.split(), server.split());
    let forward = async {
        // The first message has no kind.
        let (mut requests, mut kind) = (BufReader::new(requests), None);
        loop {
            let length = requests.read_u32().await?;
            let mut body = vec![0; length as usize - 4];
            requests.read_exact(&mut body).await?;
            tally.count(kind.unwrap_or_default(), &body);
            to_server.write_all(&[kind.as_slice(), &length.to_be_bytes(), &body].concat()).await?;
            kind = Some(requests.read_u8().await?);
        }
    };
    tokio::select! {
        ended = forward => ended,
        ended = tokio::io::copy(&mut answers, &mut to_client) => ended.map(drop),
    }
}
