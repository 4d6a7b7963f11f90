use super::{
    executions::{keyed, moved, new, request},
    *,
};
use crate::{
    record::ApprovalStatus::{Approved, Rejected},
    store::Prunable,
};

on_every_store! {
    a_session_is_idle_once_its_turns_and_approvals_have_ended,
    idle_sessions_come_in_order_and_in_pages,
    only_settled_approvals_are_pruned,
    audit_is_pruned_from_its_start,
    a_keyed_approval_stays_until_both_its_ages_have_passed,
}

const ANY_AGE: Duration = Duration::ZERO;
const TOO_OLD: [Duration; 2] = [Duration::from_secs(3600), Duration::MAX];

async fn finished(db: &dyn Backend, id: &str) -> SessionNo {
    let lease = begin(db, &host("a"), turn(id, id)).await;
    write(db, &host("a"), ending(entries(lease, id, 0, &["e"]))).await;
    lease.session
}

/// Of three rows that can go, none goes early, and then two.
async fn prune_two_of_three(db: &dyn Backend, rows: Prunable) {
    for age in TOO_OLD {
        assert_eq!(db.prune(rows, age, 9).await.unwrap(), 0);
    }
    assert_eq!(db.prune(rows, ANY_AGE, 2).await.unwrap(), 2);
}

async fn a_session_is_idle_once_its_turns_and_approvals_have_ended(db: &dyn Backend) {
    let mut busy = vec![begin(db, &host("a"), turn("running", "running")).await.session];
    for id in ["pending", "granted", "settled"] {
        busy.push(finished(db, id).await);
        let session = db.acquire(&host("a"), busy[busy.len() - 1]).await.unwrap();
        request(db, NewExecution { session, ..new(id) }).await;
    }
    moved(db, &host("a"), Approved, "granted").await;
    moved(db, &host("a"), Rejected, "settled").await;
    let idle = busy.pop().unwrap();

    for age in TOO_OLD {
        assert!(db.idle_sessions(age, 0, 9).await.unwrap().is_empty());
        assert!(!db.delete_if_idle(idle, age).await.unwrap());
    }
    assert_eq!(db.idle_sessions(ANY_AGE, 0, 9).await.unwrap(), [idle]);
    for session in busy {
        assert!(!db.delete_if_idle(session, ANY_AGE).await.unwrap());
        assert!(db.read(session, 0, 9).await.unwrap().is_some());
    }

    assert!(db.delete_if_idle(idle, ANY_AGE).await.unwrap());
    assert!(!db.delete_if_idle(idle, ANY_AGE).await.unwrap());
    assert_eq!(db.read(idle, 0, 9).await.unwrap(), None);
    assert_eq!(db.turn(&ada(), "settled").await.unwrap(), None);
    assert_eq!(db.execution(Lookup::Id("settled")).await.unwrap().unwrap().payload, None);
}

async fn idle_sessions_come_in_order_and_in_pages(db: &dyn Backend) {
    let all = [finished(db, "c").await, finished(db, "a").await, finished(db, "b").await];
    assert_eq!(db.idle_sessions(ANY_AGE, 0, 2).await.unwrap(), all[..2]);
    assert_eq!(db.idle_sessions(ANY_AGE, all[1], 2).await.unwrap(), all[2..]);
}

async fn only_settled_approvals_are_pruned(db: &dyn Backend) {
    let ids = ["pending", "granted", "1", "2", "3"];
    for id in ids {
        request(db, new(id)).await;
    }
    for (id, status) in ids[1..].iter().zip([Approved, Rejected, Rejected, Rejected]) {
        moved(db, &host("a"), status, id).await;
    }

    prune_two_of_three(db, Prunable::Approvals).await;
    assert_eq!(db.prune(Prunable::Approvals, ANY_AGE, 9).await.unwrap(), 1);
    for id in ids {
        assert_eq!(db.execution(Lookup::Id(id)).await.unwrap().is_some(), ids[..2].contains(&id));
    }
}

async fn audit_is_pruned_from_its_start(db: &dyn Backend) {
    let read = async |after| db.audit(None, &AuditFilter::default(), after, 9).await.unwrap();
    db.append_audit(["1", "2", "3"].map(record).into()).await.unwrap();
    let before = read(0).await;

    prune_two_of_three(db, Prunable::Audit).await;
    assert_eq!(read(0).await, before[2..]);
    assert_eq!(db.prune(Prunable::Audit, ANY_AGE, 9).await.unwrap(), 1);
    db.append_audit(vec![record("4")]).await.unwrap();
    assert_eq!(read(before[2].0).await.len(), 1, "an old cursor still finds what is new");
}

async fn a_keyed_approval_stays_until_both_its_ages_have_passed(db: &dyn Backend) {
    let find = async |by| db.execution(by).await.unwrap();
    for (id, [first, second]) in
        [("a", [Prunable::Approvals, Prunable::Keys]), ("b", [Prunable::Keys, Prunable::Approvals])]
    {
        request(db, NewExecution { key: Some("key".to_owned()), ..new(id) }).await;
        moved(db, &host("a"), Rejected, id).await;
        assert_eq!(db.prune(first, ANY_AGE, 9).await.unwrap(), 1);
        assert_eq!(db.prune(first, ANY_AGE, 9).await.unwrap(), 0);
        let keeps_key = matches!(first, Prunable::Approvals);
        assert_eq!(find(Lookup::Key("key")).await.is_some(), keeps_key);
        assert_eq!(find(Lookup::Id(id)).await.unwrap().payload.is_none(), keeps_key);
        assert_eq!(db.prune(second, ANY_AGE, 9).await.unwrap(), 1);
        assert_eq!(find(Lookup::Id(id)).await, None);
    }

    for id in ["1", "2", "3", "running"] {
        let row = request(db, keyed(id, id)).await;
        let done = Transition { payload: Some("done".to_owned()), ..Transition::settling(&row) };
        if id != "running" {
            db.move_execution(&host("a"), done).await.unwrap();
        }
    }
    assert_eq!(db.prune(Prunable::Approvals, ANY_AGE, 9).await.unwrap(), 0);
    prune_two_of_three(db, Prunable::Keys).await;
    assert_eq!(db.prune(Prunable::Keys, ANY_AGE, 9).await.unwrap(), 1);
}
