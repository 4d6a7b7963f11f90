//! What waiting costs a database, counted in statements.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, future::BoxFuture};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use super::{
    Postgres, Sql, Sqlite,
    database::{Connection, Database, Row, Statement},
};
use crate::{
    Capability, EventKind, HandlerError, Later, NoInput, ResultFrom, Risk, Surface,
    store::{Store, Stored},
    testing::{ScratchSchema, Script, TestAgent},
};

const SESSIONS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    looks: usize,
    marks: usize,
    /// Reads of one log, one turn or one execution.
    own_reads: usize,
}

/// It passes no hints, as if all were lost.
struct Counted<D>(D, watch::Sender<Tally>);

#[async_trait]
impl<D: Database> Database for Counted<D> {
    async fn read(&self, statement: Statement) -> Stored<Vec<Row>> {
        let has = |words| statement.text.contains(words);
        let is_own = has("harness_events") || has("invocation_id = $3") || has("WHERE id = $1");
        self.1.send_modify(|tally| {
            tally.marks += usize::from(has("@list"));
            tally.own_reads += usize::from(is_own);
        });
        self.0.read(statement).await
    }

    async fn write<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>> + Send + 'static,
    {
        self.0.write(change).await
    }

    async fn data_version(&self) -> Stored<Option<i64>> {
        self.1.send_modify(|tally| tally.looks += 1);
        self.0.data_version().await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}

/// Waits for four looks in a row in which no waiter reads, and gives how many of them read marks.
async fn quiet_spell(tally: &mut watch::Receiver<Tally>) -> usize {
    loop {
        let last = tally.borrow().looks;
        let start = *tally.wait_for(|now| now.looks > last).await.unwrap();
        let end = *tally.wait_for(|now| now.looks >= start.looks + 4).await.unwrap();
        if end.own_reads == start.own_reads {
            return end.marks - start.marks;
        }
    }
}

/// `other` is the same database, as another process has it. Gives the marks of a quiet spell.
async fn wait_for_another_host(database: impl Database + 'static, other: Store) -> usize {
    let start = |_: NoInput, _| async {
        Err::<u32, _>(HandlerError::later(Later::within(Duration::from_secs(3600))))
    };
    let start = Capability::read("start", "Starts.", start).deferred(ResultFrom::Application);
    let start = start.risk(Risk::Low).expose([Surface::Agent]);
    let script = vec![Script::call("start", serde_json::json!({})); SESSIONS];
    let writer = TestAgent::builder().store(other.clone()).script(script).plugin(start);
    let writer = writer.start().await.unwrap();
    let (counter, mut tally) = watch::channel(Tally::default());
    let store = Store::new(Arc::new(Sql(Counted(database, counter))), true);
    let reader = TestAgent::builder().store(store.clone()).start().await.unwrap();

    let (actor, mut waiters) = (TestAgent::actor(), JoinSet::new());
    for id in (0..SESSIONS).map(|number| number.to_string()) {
        writer.ask(TestAgent::request("Go.").session(&id).invocation(&id)).await.unwrap();
        let job = reader.turn(&actor, &id).await.unwrap();
        waiters.spawn(async { assert!(job.finish_job().await.is_err()) });
        let events = reader.session(&actor, &id).await.unwrap().events(Default::default());
        waiters.spawn(async {
            let kinds = events.map(|event| event.unwrap().kind);
            assert!(kinds.any(async |kind| matches!(kind, EventKind::CallResolved(_))).await);
        });
    }
    let marks = quiet_spell(&mut tally).await;
    assert!(waiters.try_join_next().is_none());

    for id in 0..SESSIONS {
        writer.cancel(&actor, &id.to_string()).await.unwrap();
    }
    waiters.join_all().await;
    tokio::join!(writer.shutdown(), reader.shutdown());
    tokio::join!(store.close(), other.close());
    marks
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

#[tokio::test]
async fn on_sqlite_no_session_is_read_until_another_process_writes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let (database, other) = (Sqlite::open(&path).await, Store::sqlite(&path).await);
    assert_eq!(soon(wait_for_another_host(database.unwrap(), other.unwrap())).await, 0);
}

#[tokio::test]
async fn on_postgres_one_statement_covers_all_waiters_and_their_lost_hints() {
    let schema = ScratchSchema::create().await;
    let database = Postgres::connect(schema.url()).await.unwrap();
    let other = Store::postgres(schema.url()).await.unwrap();
    let marks = soon(wait_for_another_host(database, other)).await;
    assert!((3..=5).contains(&marks), "{marks}");
}
