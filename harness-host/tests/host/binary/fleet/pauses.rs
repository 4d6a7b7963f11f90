//! SIGSTOP past the lease, and then SIGCONT: the host writes nothing and starts nothing.

use rustix::process::{WaitId, WaitIdOptions, waitid};
use sqlx::{Connection, Row};
use tokio::task::JoinHandle;

use super::{Fleet, GOT_DONE, SESSION, ask_to_pay};
use crate::binary::support::{Follower, Host, Point, Response, Signal, assert_has, eventually};

/// A process's other threads run on until one of them has taken the signal.
async fn stop(host: &Host) {
    host.process.signal(Signal::STOP);
    let (pid, options) = (host.process.pid(), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
    eventually("the host to stop", async || waitid(WaitId::Pid(pid), options).unwrap()).await;
}

/// Has another host finish the stopped one's `turns`, and then lets that go on until it has
/// answered the `pending` request.
async fn supersede_and_wake(
    fleet: &Fleet,
    stopped: &Host,
    turns: usize,
    pending: JoinHandle<Option<Response>>,
) -> Response {
    let heir = fleet.steady_host().await;
    Follower::start(&heir.api, SESSION).await.until("turn.finished", turns).await;
    let traces =
        async || (heir.api.log(SESSION).await, fleet.tools_run(), fleet.mock.requests().len());
    let before = traces().await;

    fleet.end_stalls();
    stopped.process.signal(Signal::CONT);
    let response = pending.await.unwrap().unwrap();
    assert_eq!(traces().await, before);

    // It still serves, and has not kept its own idea of the history.
    assert_eq!(stopped.api.invoke(SESSION, "next", "more").await.answer(), "You said more");
    assert_eq!(fleet.mock.last_request().said_by("tool").len(), 1);
    assert_eq!(fleet.tools_run(), before.1);
    response
}

async fn pause_at(stall: &str) -> (Vec<String>, String) {
    let fleet = Fleet::new().await;
    let mut host = fleet.failing_host(stall).await;
    let pending = host.api.begin(SESSION, "i", "call write");
    host.process.stdout.wait_for("stalled").await;
    stop(&host).await;
    let answer = supersede_and_wake(&fleet, &host, 1, pending).await.answer();
    (fleet.tools_run(), answer)
}

#[tokio::test]
async fn while_the_model_answers() {
    let fleet = Fleet::new().await;
    let host = fleet.failing_host("nowhere").await;
    let hold = fleet.mock.hold_next(Point::BeforeHead);
    let pending = host.api.begin(SESSION, "i", "call write");
    hold.reached().await;
    stop(&host).await;
    hold.release();

    assert_eq!(supersede_and_wake(&fleet, &host, 1, pending).await.answer(), GOT_DONE);
    assert_eq!(fleet.tools_run(), ["write"]);
}

#[tokio::test]
async fn before_a_start_is_stored() {
    assert_eq!(pause_at("before write").await, (vec!["write".to_owned()], GOT_DONE.to_owned()));
}

#[tokio::test]
async fn between_a_stored_start_and_its_handler() {
    let (tools_run, answer) = pause_at("starting write").await;
    assert_eq!(tools_run, [""; 0]);
    assert_has(&answer, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn in_a_handler() {
    let (tools_run, answer) = pause_at("in write").await;
    assert_eq!(tools_run, ["write"]);
    assert_has(&answer, "OUTCOME_UNKNOWN");
}

#[tokio::test]
async fn in_a_transaction_that_has_locked_the_session() {
    let fleet = Fleet::new().await;
    let host = fleet.failing_host("nowhere").await;
    let hold = fleet.mock.hold_next(Point::BeforeHead);
    let pending = host.api.begin(SESSION, "i", "call write");
    hold.reached().await;
    // Queueing a second turn takes its session's row, and then has to wait for this rival.
    let mut db = fleet.connect().await;
    let rival = "BEGIN; INSERT INTO harness_turns \
            (session, tenant, actor, invocation_id, turn_id, fingerprint, after_seq) \
        SELECT 0, tenant, actor, 'late', '', '', 0 FROM harness_turns RETURNING pg_backend_pid()";
    let rival: i32 = sqlx::raw_sql(rival).fetch_all(&mut db).await.unwrap()[0].get(0);
    let late = host.api.begin(SESSION, "late", "hello");
    let waiting = format!("pg_stat_activity WHERE {rival} = ANY (pg_blocking_pids(pid))");
    fleet.until_there_are(1, &waiting).await;
    stop(&host).await;
    db.close().await.unwrap();
    hold.release();

    assert_eq!(supersede_and_wake(&fleet, &host, 1, pending).await.answer(), GOT_DONE);
    assert_eq!(late.await.unwrap().unwrap().status, 503);
    assert_eq!(fleet.tools_run(), ["write"]);
}

#[tokio::test]
async fn with_a_call_that_it_has_approved() {
    let fleet = Fleet::new().await;
    let mut host = fleet.failing_host("approved").await;
    let (approval, manager) = (ask_to_pay(&host).await, host.api.with_token("manager"));
    let pending = tokio::spawn(async move { Some(manager.approve(&approval).await) });
    host.process.stdout.wait_for("stalled").await;
    stop(&host).await;

    let decided = supersede_and_wake(&fleet, &host, 2, pending).await.ok();
    assert_eq!(decided["outcome"]["data"], "done");
    assert_eq!(fleet.tools_run(), ["pay"]);
}
