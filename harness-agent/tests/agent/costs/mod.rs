//! What the benchmark's turn costs a store, in counts that do not depend on the machine.

mod proxy;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures::{TryStreamExt, future::try_join_all};
use harness_agent::{
    Capability, Store, TurnRequest,
    model::{Message, Model, ModelRequest, ModelRoute, ModelStream},
    testing::{ScratchSchema, Script, ScriptedModel, TestAgent},
};
use serde_json::{Value, json};
use sqlx::postgres::PgPoolOptions;

use crate::support::*;

const TURNS: u64 = 100;

/// It calls a tool, and answers its result with 1,000 bytes in 200 chunks.
struct Looker;

impl Model for Looker {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let script = match request.messages.last().map(|message| &**message) {
            Some(Message::Tool { .. }) => {
                (0..200).fold(Script::default(), |script, _| script.then_text("word "))
            }
            _ => Script::call("lookup", json!({ "city": "Oslo" })),
        };
        ScriptedModel::new([script]).stream(request)
    }
}

async fn start(store: &Store) -> TestAgent {
    // As long as a real list of tools, which sessions share.
    let about = "Look it up. ".repeat(80);
    let lookup = Capability::read("lookup", about, |_: Value, _| async { Ok("found") });
    let lookup = lookup.input_schema(json!({ "type": "object" }));
    let route = ModelRoute::new("bench", "bench", Looker);
    let id = route.id().clone();
    let host = host(store, []).plugin(route).plugin(exposed(lookup));
    host.configure(|settings| settings.default_route = Some(id)).start().await.unwrap()
}

async fn ask(agent: &TestAgent, session: String) -> Result<(), harness_agent::Error> {
    let request = TurnRequest::new(TestAgent::actor(), "Look it up.").session(session);
    let reply = agent.ask(request).await?;
    assert_eq!((reply.steps, reply.message.content), (2, "word ".repeat(200)));
    Ok(())
}

/// The count has the host's polls and the pool's pings too. Hints are left out, since they go by the
/// clock, for all turns together, and nothing waits for them.
#[tokio::test(flavor = "multi_thread")]
async fn a_turn_takes_at_most_12_round_trips_to_postgres() {
    let (schema, tally) = (ScratchSchema::create().await, Arc::<proxy::Tally>::default());
    let (counted, _proxy) =
        proxy::start(schema.url().parse().unwrap(), Arc::clone(&tally)).await.unwrap();
    let pool = PgPoolOptions::new().max_connections(4).test_before_acquire(false);
    let store = Store::postgres_pool(pool.connect_with(counted).await.unwrap()).await.unwrap();
    let agent = start(&store).await;
    let round_trips = || tally.round_trips.load(Relaxed);

    for sessions in ["new", "known"] {
        let before = round_trips();
        try_join_all((0..TURNS).map(|number| ask(&agent, number.to_string()))).await.unwrap();
        let each = (round_trips() - before) as f64 / TURNS as f64;
        assert!((5.0..=12.0).contains(&each), "{each} round trips in {sessions} sessions");
    }
    agent.shutdown().await;
    store.close().await;
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_turn_stores_at_most_6_kb() {
    let file = crate::stored_file::File::new().await;
    let (agent, empty) = (start(&file.store).await, file.bytes().await);
    // Enough that each table's last page, which is half empty, counts for little.
    let turns = 2 * TURNS;
    for _ in 0..turns {
        ask(&agent, "long".to_owned()).await.unwrap();
    }
    let each = (file.bytes().await - empty) / turns;
    assert!((1000..=6000).contains(&each), "{each} bytes");
    assert!(agent.audit_records().len() as u64 >= 3 * turns);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_stateless_exchange_stores_what_is_new_in_it_and_a_fork_next_to_nothing() {
    const EXCHANGES: u64 = 80;
    let file = crate::stored_file::File::new().await;
    let mut host = host(&file.store, vec![Script::text("a".repeat(1000)); EXCHANGES as usize]);
    for number in 0..30 {
        let about = "A tool. ".repeat(100);
        let tool = Capability::read(format!("tool{number}"), about, |_: Value, _| async { Ok(0) });
        host = host.plugin(exposed(tool.input_schema(json!({ "type": "object" }))));
    }
    let agent = host.start().await.unwrap();
    let (empty, mut history, mut ids) = (file.bytes().await, Vec::new(), Vec::new());
    for number in 0..EXCHANGES {
        history.push(Message::user(format!("{number:q>1000}")));
        let request = TurnRequest::from_messages(TestAgent::actor(), history.clone());
        ids.push(number.to_string());
        let request = request.session(number.to_string()).instructions("Be brief. ".repeat(2000));
        history.push(Message::Assistant(agent.ask(request).await.unwrap().message));
    }
    // Each request had 45 KB of prompt and tools, and on average 80 KB of history.
    let each = (file.bytes().await - empty) / EXCHANGES;
    assert!((2000..=15_000).contains(&each), "{each} bytes");

    let session = async |id: &str| agent.session(&TestAgent::actor(), id).await.unwrap();
    let (last, before) = (session(&ids[ids.len() - 1]).await, file.bytes().await);
    let mut forks = try_join_all((0..30).map(|_| last.fork(None))).await.unwrap();
    assert!(file.bytes().await - before <= 30 * 1000);

    let kept = session(&forks.pop().unwrap()).await;
    for id in ids.iter().chain(&forks) {
        session(id).await.delete().await.unwrap();
    }
    let requests: Vec<_> = kept.requests().try_collect().await.unwrap();
    assert!(requests == [agent.model().requests().pop().unwrap()]);
    kept.delete().await.unwrap();
    assert!(!["qqqq", "aaaa", "A tool.", "Be brief."].into_iter().any(|text| file.holds(text)));
}
