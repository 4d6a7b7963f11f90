use super::*;
use crate::record::ApprovalStatus::{self, Approved, Consumed, Expired, Pending, Rejected};

on_every_store! {
    an_approval_is_read_back_only_in_its_tenant,
    an_open_approval_serves_every_equal_request,
    a_settled_or_lapsed_approval_serves_only_its_own_call,
    approvals_are_listed_newest_first_by_requester_and_status,
    one_of_many_transitions_wins_and_queues_its_follow_up,
    a_lapsed_approval_moves_only_if_that_is_allowed,
    an_approval_is_due_when_it_lapses_or_its_host_does,
    deleting_a_session_ends_its_approvals_and_takes_no_more,
    a_host_that_has_lost_a_session_cannot_ask_in_it,
}

/// One of Ada's, with `id` as its fingerprint too.
pub(super) fn new(id: &str) -> NewApproval {
    NewApproval {
        id: id.to_owned(),
        owner: ada(),
        session: None,
        fingerprint: id.to_owned(),
        call_key: None,
        expires_in: Duration::from_secs(3600),
        terms: format!("terms of {id}"),
        payload: format!("payload of {id}"),
    }
}

fn lapsed(id: &str) -> NewApproval {
    NewApproval { expires_in: Duration::ZERO, ..new(id) }
}

pub(super) fn to(status: ApprovalStatus, row: &ApprovalRow) -> Transition {
    Transition {
        no: row.no,
        version: row.version,
        unless_lapsed: false,
        status,
        payload: status.to_string(),
        settles: status != Approved,
        follow_up: None,
    }
}

pub(super) async fn request(db: &dyn Backend, approval: NewApproval) -> ApprovalRow {
    db.request_approval(approval).await.unwrap().unwrap()
}

async fn read(db: &dyn Backend, id: &str) -> ApprovalRow {
    db.approval(None, id).await.unwrap().unwrap()
}

pub(super) async fn moved(
    db: &dyn Backend,
    host: &Host,
    status: ApprovalStatus,
    id: &str,
) -> ApprovalRow {
    let transition = to(status, &read(db, id).await);
    assert_eq!(db.move_approval(host, transition).await.unwrap(), Moved::Done(None));
    read(db, id).await
}

fn ids(rows: Stored<Vec<ApprovalRow>>) -> Vec<String> {
    rows.unwrap().into_iter().map(|row| row.id).collect()
}

async fn an_approval_is_read_back_only_in_its_tenant(db: &dyn Backend) {
    let (owner, payload) = (owner(Some(AWKWARD_TEXT), AWKWARD_TEXT), AWKWARD_JSON.to_owned());
    let row = request(db, NewApproval { owner, payload: payload.clone(), ..new("a") }).await;
    assert_eq!((row.status, row.lapsed, &*row.terms), (Pending, false, "terms of a"));
    assert_eq!(row.payload, Some(payload));
    assert_eq!(row.expires_at.duration_since(row.created_at).as_secs(), 3600);

    assert_eq!(db.approval(Some(AWKWARD_TEXT), "a").await.unwrap(), Some(row));
    for (tenant, id) in [(None, "a"), (Some("null"), "a"), (Some(AWKWARD_TEXT), "b")] {
        assert_eq!(db.approval(tenant, id).await.unwrap(), None);
    }
}

async fn an_open_approval_serves_every_equal_request(db: &dyn Backend) {
    let equal = |n: u8| request(db, NewApproval { id: n.to_string(), ..new("same") });
    let rows = futures::future::join_all((0..8).map(equal)).await;
    assert!(rows.iter().all(|row| *row == rows[0]));

    let granted = moved(db, &host("one"), Approved, &rows[0].id).await;
    assert_eq!(equal(8).await, granted);
    assert_eq!(request(db, new("other")).await.id, "other");
}

async fn a_settled_or_lapsed_approval_serves_only_its_own_call(db: &dyn Backend) {
    let call_key = || Some(AWKWARD_TEXT.to_owned());
    request(db, NewApproval { call_key: call_key(), ..lapsed("lapsed") }).await;
    request(db, NewApproval { call_key: call_key(), ..new("settled") }).await;
    moved(db, &host("one"), Consumed, "settled").await;

    for first in ["lapsed", "settled"] {
        let id = format!("after {first}");
        let again = NewApproval { id: id.clone(), ..new(first) };
        assert_eq!(
            request(db, NewApproval { call_key: call_key(), ..again.clone() }).await.id,
            first
        );
        assert_eq!(request(db, again).await.id, id);
    }
}

async fn approvals_are_listed_newest_first_by_requester_and_status(db: &dyn Backend) {
    let of = |tenant, actor| NewApproval { owner: owner(tenant, actor), ..new(actor) };
    for approval in
        [new("a"), lapsed("b"), new("c"), new("d"), of(None, "bob"), of(Some("t"), "eve")]
    {
        request(db, approval).await;
    }
    let c = moved(db, &host("one"), Rejected, "c").await;
    moved(db, &host("one"), Expired, "d").await;

    let all = || ApprovalFilter {
        tenant: None,
        requester: None,
        status: None,
        before: i64::MAX,
        limit: 9,
    };
    let cases: [(_, &[&str]); 7] = [
        (all(), &["bob", "d", "c", "b", "a"]),
        (ApprovalFilter { tenant: Some("t".into()), ..all() }, &["eve"]),
        (ApprovalFilter { requester: Some("bob".into()), ..all() }, &["bob"]),
        (ApprovalFilter { status: Some(Pending), ..all() }, &["bob", "a"]),
        (ApprovalFilter { status: Some(Expired), ..all() }, &["d", "b"]),
        (ApprovalFilter { status: Some(Rejected), ..all() }, &["c"]),
        (ApprovalFilter { before: c.no, limit: 1, ..all() }, &["b"]),
    ];
    for (query, expected) in cases {
        assert_eq!(ids(db.approvals(query.clone()).await), expected, "{query:?}");
    }
}

async fn one_of_many_transitions_wins_and_queues_its_follow_up(db: &dyn Backend) {
    let (host, row) = (host("one"), request(db, new("a")).await);
    let attempt = |n: usize| {
        let (payload, follow_up) = (n.to_string(), Some(turn("chat", &n.to_string())));
        db.move_approval(&host, Transition { payload, follow_up, ..to(Rejected, &row) })
    };
    let moves = futures::future::try_join_all((0..8).map(attempt)).await.unwrap();

    let after = read(db, "a").await;
    assert_eq!((after.status, after.version), (Rejected, row.version + 1));
    for (n, moved) in moves.iter().enumerate() {
        let won = after.payload == Some(n.to_string());
        assert!(if won { matches!(moved, Moved::Done(Some(_))) } else { *moved == Moved::Lost });
        assert_eq!(db.turn(&ada(), &n.to_string()).await.unwrap().is_some(), won);
    }
}

async fn a_lapsed_approval_moves_only_if_that_is_allowed(db: &dyn Backend) {
    let (host, row) = (host("one"), request(db, lapsed("a")).await);
    assert_eq!((row.status, row.effective_status()), (Pending, Expired));

    let in_time = Transition { unless_lapsed: true, ..to(Approved, &row) };
    assert_eq!(db.move_approval(&host, in_time).await.unwrap(), Moved::Lost);
    assert_eq!(read(db, "a").await, row);
    assert_eq!(moved(db, &host, Expired, "a").await.status, Expired);
}

async fn an_approval_is_due_when_it_lapses_or_its_host_does(db: &dyn Backend) {
    let (live, dead) = (host("live"), lapsing("dead"));
    for approval in [lapsed("lapsed"), new("pending"), new("held"), new("dropped"), new("done")] {
        request(db, approval).await;
    }
    moved(db, &live, Approved, "held").await;
    let dropped = moved(db, &dead, Approved, "dropped").await;
    let done = moved(db, &dead, Consumed, "done").await;
    assert_eq!(ids(db.due_approvals(9).await), ["lapsed", "dropped"]);
    assert_eq!(ids(db.due_approvals(1).await).len(), 1);

    assert!(!db.keep_approval(&live, dropped.no, dropped.version - 1).await.unwrap());
    assert!(!db.keep_approval(&dead, done.no, done.version).await.unwrap());
    assert!(db.keep_approval(&live, dropped.no, dropped.version).await.unwrap());
    assert_eq!(ids(db.due_approvals(9).await), ["lapsed"]);
}

async fn deleting_a_session_ends_its_approvals_and_takes_no_more(db: &dyn Backend) {
    let host = lapsing("one");
    let lease = begin(db, &host, turn("chat", "t")).await;
    let session = Some(lease);
    for id in ["pending", "granted", "done"] {
        request(db, NewApproval { session, ..new(id) }).await;
    }
    let apart = request(db, new("apart")).await;
    let granted = moved(db, &host, Approved, "granted").await;
    moved(db, &host, Consumed, "done").await;

    db.delete(lease.session).await.unwrap();

    for (id, status) in [("pending", Expired), ("granted", Expired), ("done", Consumed)] {
        let row = read(db, id).await;
        assert_eq!((row.status, row.payload), (status, None));
    }
    assert_eq!(read(db, "apart").await, apart);
    assert_eq!(db.move_approval(&host, to(Consumed, &granted)).await.unwrap(), Moved::Lost);
    assert_eq!(db.due_approvals(9).await.unwrap(), []);
    assert_eq!(db.request_approval(NewApproval { session, ..new("late") }).await.unwrap(), None);
}

async fn a_host_that_has_lost_a_session_cannot_ask_in_it(db: &dyn Backend) {
    let ask =
        async |lease| db.request_approval(NewApproval { session: Some(lease), ..new("a") }).await;
    let lost = begin(db, &lapsing("paused"), turn("s", "t")).await;
    let taken = db.acquire(&host("other"), lost.session).await.unwrap().unwrap();
    assert_eq!(ask(lost).await.unwrap(), None);
    assert_eq!(db.pending_approvals(&ada()).await.unwrap(), 0);
    assert!(ask(taken).await.unwrap().is_some());
}
