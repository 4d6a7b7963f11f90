use super::{
    approvals::{moved, new, request},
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
    values_are_pruned_in_one_namespace,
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
        request(db, NewApproval { session, ..new(id) }).await;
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
    assert_eq!(db.approval(None, "settled").await.unwrap().unwrap().payload, None);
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

    prune_two_of_three(db, Prunable::SettledApprovals).await;
    assert_eq!(db.prune(Prunable::SettledApprovals, ANY_AGE, 9).await.unwrap(), 1);
    for id in ids {
        assert_eq!(db.approval(None, id).await.unwrap().is_some(), ids[..2].contains(&id));
    }
}

async fn audit_is_pruned_from_its_start(db: &dyn Backend) {
    let record = |body: &str| AuditRow {
        owner: ada(),
        capability_id: None,
        execution_id: body.to_owned(),
        body: body.to_owned(),
    };
    let read = async |after| db.audit(None, &AuditFilter::default(), after, 9).await.unwrap();
    db.append_audit(["1", "2", "3"].map(record).into()).await.unwrap();
    let before = read(0).await;

    prune_two_of_three(db, Prunable::Audit).await;
    assert_eq!(read(0).await, before[2..]);
    assert_eq!(db.prune(Prunable::Audit, ANY_AGE, 9).await.unwrap(), 1);
    db.append_audit(vec![record("4")]).await.unwrap();
    assert_eq!(read(before[2].0).await.len(), 1, "an old cursor still finds what is new");
}

async fn values_are_pruned_in_one_namespace(db: &dyn Backend) {
    for (namespace, key) in [("n", "1"), ("n", "2"), ("n", "3"), ("other", "1")] {
        assert!(db.set(namespace, key, 0, "0".to_owned()).await.unwrap());
    }
    prune_two_of_three(db, Prunable::Values("n")).await;
    assert_eq!(db.prune(Prunable::Values("n"), ANY_AGE, 9).await.unwrap(), 1);
    assert!(db.versions("n").await.unwrap().is_empty());
    assert_eq!(db.versions("other").await.unwrap().len(), 1);
}
