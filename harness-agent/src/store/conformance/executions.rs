use super::*;
use crate::record::ApprovalStatus::{self, Approved, Consumed, Expired, Pending, Rejected};

on_every_store! {
    an_execution_is_found_by_each_of_its_names,
    one_key_has_one_execution_until_that_is_forgotten,
    audit_records_are_stored_only_with_what_they_tell_of,
    an_open_approval_serves_every_equal_request,
    a_settled_or_lapsed_approval_serves_no_other,
    approvals_are_listed_newest_first_by_requester_and_status,
    a_reader_gets_its_own_approvals_and_those_of_the_types_that_it_may_decide,
    one_of_many_transitions_wins_and_queues_its_follow_up,
    a_lapsed_approval_moves_only_if_that_is_allowed,
    an_approval_is_due_when_it_lapses_or_its_host_does,
    deleting_a_session_ends_its_approvals_and_takes_no_more,
    a_host_that_has_lost_a_session_cannot_ask_in_it,
}

/// One of Ada's, with `id` as its fingerprint too.
pub(super) fn new(id: &str) -> NewExecution {
    NewExecution {
        id: id.to_owned(),
        execution_id: format!("execution {id}"),
        needs_approval: true,
        types: ["default".to_owned()].into(),
        key: None,
        audit: Vec::new(),
        owner: ada(),
        session: None,
        fingerprint: id.to_owned(),
        call_key: None,
        due_in: Duration::from_secs(3600),
        terms: format!("terms of {id}"),
        payload: format!("payload of {id}"),
    }
}

fn lapsed(id: &str) -> NewExecution {
    NewExecution { due_in: Duration::ZERO, ..new(id) }
}

/// One that runs under a key, and needs no approval.
pub(super) fn keyed(id: &str, key: &str) -> NewExecution {
    NewExecution { needs_approval: false, key: Some(key.to_owned()), ..new(id) }
}

pub(super) fn to(status: ApprovalStatus, row: &ExecutionRow) -> Transition {
    Transition {
        status: Some(status),
        payload: Some(status.to_string()),
        ..Transition::settling(row)
    }
}

pub(super) async fn request(db: &dyn Backend, execution: NewExecution) -> ExecutionRow {
    match db.create_execution(execution).await.unwrap() {
        Created::New(row) | Created::Known(row) => row,
        Created::Fenced => panic!("it was fenced"),
    }
}

async fn read(db: &dyn Backend, id: &str) -> ExecutionRow {
    db.execution(Lookup::Id(id)).await.unwrap().unwrap()
}

pub(super) async fn moved(
    db: &dyn Backend,
    host: &Host,
    status: ApprovalStatus,
    id: &str,
) -> ExecutionRow {
    let mut transition = to(status, &read(db, id).await);
    if status == Approved {
        (transition.due, transition.lease_number) = (Due::In(host.lease), 1);
    }
    assert_eq!(db.move_execution(host, transition).await.unwrap(), Moved::Done(None));
    read(db, id).await
}

/// All the approvals of the reader's tenant.
fn all(reader: &Owner) -> ApprovalFilter<'_> {
    ApprovalFilter { reader, may_decide: Some(&|_| true), status: None, before: i64::MAX, limit: 9 }
}

fn ids(rows: Stored<Vec<ExecutionRow>>) -> Vec<String> {
    rows.unwrap().into_iter().map(|row| row.id).collect()
}

async fn an_execution_is_found_by_each_of_its_names(db: &dyn Backend) {
    let lease = begin(db, &host("one"), turn("s", "t")).await;
    let (owner, payload) = (owner(Some(AWKWARD_TEXT), AWKWARD_TEXT), AWKWARD_JSON.to_owned());
    let (session, call_key, key) =
        (Some(lease), Some(AWKWARD_TEXT.to_owned()), Some("k".to_owned()));
    let row =
        request(db, NewExecution { owner, payload, session, call_key, key, ..new("a") }).await;
    assert_eq!((row.status, row.lapsed, &*row.terms), (Some(Pending), false, "terms of a"));
    assert_eq!((row.payload.as_deref(), row.session), (Some(AWKWARD_JSON), Some(lease.session)));
    assert_eq!(row.expires_at.duration_since(row.created_at).as_secs(), 3600);

    let call = Lookup::Call(lease.session, AWKWARD_TEXT);
    for name in [Lookup::Id("a"), Lookup::ExecutionId("execution a"), Lookup::Key("k"), call] {
        assert_eq!(db.execution(name).await.unwrap().as_ref(), Some(&row), "{name:?}");
    }
    let elsewhere = Lookup::Call(lease.session + 1, AWKWARD_TEXT);
    for name in [Lookup::Id("k"), Lookup::ExecutionId("a"), Lookup::Key("a"), elsewhere] {
        assert_eq!(db.execution(name).await.unwrap(), None, "{name:?}");
    }
    assert_eq!(db.open_executions(lease.session).await.unwrap(), [row]);
}

async fn one_key_has_one_execution_until_that_is_forgotten(db: &dyn Backend) {
    let race = (0..8).map(|n: u8| db.create_execution(keyed(&n.to_string(), "k")));
    let created = futures::future::try_join_all(race).await.unwrap();
    assert_eq!(created.iter().filter(|it| matches!(it, Created::New(_))).count(), 1);

    let row = request(db, keyed("later", "k")).await;
    assert_eq!((row.status, row.id == "later"), (None, false));
    assert_eq!(db.approvals(all(&ada())).await.unwrap(), []);
    db.move_execution(&host("one"), Transition::settling(&row)).await.unwrap();
    assert_eq!(request(db, keyed("later", "k")).await.id, "later");
}

async fn audit_records_are_stored_only_with_what_they_tell_of(db: &dyn Backend) {
    let (host, audit) = (host("one"), |body| vec![record(body)]);
    let row = request(db, NewExecution { audit: audit("created"), ..new("a") }).await;
    request(db, NewExecution { id: "b".to_owned(), audit: audit("known"), ..new("a") }).await;
    for body in ["moved", "lost"] {
        db.move_execution(&host, Transition { audit: audit(body), ..to(Rejected, &row) })
            .await
            .unwrap();
    }
    let lease = begin(db, &host, turn("s", "t")).await;
    for body in ["appended", "fenced"] {
        db.append(&host, Append { audit: audit(body), ..entries(lease, "t", 0, &["e"]) })
            .await
            .unwrap();
    }
    assert_eq!(audited(db).await, ["created", "moved", "appended"]);
}

async fn an_open_approval_serves_every_equal_request(db: &dyn Backend) {
    let equal = |n: u8| request(db, NewExecution { id: n.to_string(), ..new("same") });
    let rows = futures::future::join_all((0..8).map(equal)).await;
    assert!(rows.iter().all(|row| *row == rows[0]));

    let granted = moved(db, &host("one"), Approved, &rows[0].id).await;
    assert_eq!(equal(8).await, granted);
    assert_eq!(request(db, new("other")).await.id, "other");
}

async fn a_settled_or_lapsed_approval_serves_no_other(db: &dyn Backend) {
    request(db, lapsed("lapsed")).await;
    request(db, new("settled")).await;
    moved(db, &host("one"), Consumed, "settled").await;

    for first in ["lapsed", "settled"] {
        let id = format!("after {first}");
        assert_eq!(request(db, NewExecution { id: id.clone(), ..new(first) }).await.id, id);
    }
}

async fn approvals_are_listed_newest_first_by_requester_and_status(db: &dyn Backend) {
    let of = |tenant, actor| NewExecution { owner: owner(tenant, actor), ..new(actor) };
    for approval in
        [new("a"), lapsed("b"), new("c"), new("d"), of(None, "bob"), of(Some("t"), "eve")]
    {
        request(db, approval).await;
    }
    let c = moved(db, &host("one"), Rejected, "c").await;
    moved(db, &host("one"), Expired, "d").await;

    let (ada, bob, stranger) = (ada(), owner(None, "bob"), owner(Some("t"), "ada"));
    let cases: [(_, &[&str]); 7] = [
        (all(&ada), &["bob", "d", "c", "b", "a"]),
        (all(&stranger), &["eve"]),
        (ApprovalFilter { may_decide: None, ..all(&bob) }, &["bob"]),
        (ApprovalFilter { status: Some(Pending), ..all(&ada) }, &["bob", "a"]),
        (ApprovalFilter { status: Some(Expired), ..all(&bob) }, &["d", "b"]),
        (ApprovalFilter { status: Some(Rejected), ..all(&ada) }, &["c"]),
        (ApprovalFilter { before: c.no, limit: 1, ..all(&ada) }, &["b"]),
    ];
    for (query, expected) in cases {
        assert_eq!(ids(db.approvals(query).await), expected);
    }
}

async fn a_reader_gets_its_own_approvals_and_those_of_the_types_that_it_may_decide(
    db: &dyn Backend,
) {
    // Random, since PostgreSQL compresses what it indexes.
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = std::iter::repeat_with(|| random.alphanumeric()).take(9000).collect();
    let approvals: [(_, _, &[&str]); 6] = [
        ("legal", "ada", &["legal"]),
        ("both", "ada", &["legal", "money"]),
        ("own money", "bob", &["money"]),
        ("own legal", "bob", &["legal"]),
        ("money", "ada", &["money"]),
        ("long", "ada", &[AWKWARD_TEXT, &long]),
    ];
    for (id, actor, types) in approvals {
        let types = types.iter().map(ToString::to_string).collect();
        request(db, NewExecution { owner: owner(None, actor), types, ..new(id) }).await;
    }

    let bob = owner(None, "bob");
    let lawyer = ApprovalFilter { may_decide: Some(&|it| !it.contains("money")), ..all(&bob) };
    let (mut query, mut pages) = (ApprovalFilter { limit: 3, ..lawyer }, Vec::new());
    while let rows = db.approvals(query).await.unwrap()
        && let Some(last) = rows.last()
    {
        query.before = last.no;
        pages.push(ids(Ok(rows)));
    }
    assert_eq!(pages, [&["long", "own legal", "own money"][..], &["legal"]]);
}

async fn one_of_many_transitions_wins_and_queues_its_follow_up(db: &dyn Backend) {
    let (host, row) = (host("one"), request(db, new("a")).await);
    let attempt = |n: usize| {
        let (payload, follow_up) = (Some(n.to_string()), Some(turn("chat", &n.to_string())));
        db.move_execution(&host, Transition { payload, follow_up, ..to(Rejected, &row) })
    };
    let moves = futures::future::try_join_all((0..8).map(attempt)).await.unwrap();

    let after = read(db, "a").await;
    assert_eq!((after.status, after.version), (Some(Rejected), row.version + 1));
    for (n, moved) in moves.iter().enumerate() {
        let won = after.payload == Some(n.to_string());
        assert!(if won { matches!(moved, Moved::Done(Some(_))) } else { *moved == Moved::Lost });
        assert_eq!(db.turn(&ada(), &n.to_string()).await.unwrap().is_some(), won);
    }
}

async fn a_lapsed_approval_moves_only_if_that_is_allowed(db: &dyn Backend) {
    let (host, row) = (host("one"), request(db, lapsed("a")).await);
    assert_eq!((row.status, row.effective_status()), (Some(Pending), Some(Expired)));

    let in_time = Transition { unless_lapsed: true, ..to(Approved, &row) };
    assert_eq!(db.move_execution(&host, in_time).await.unwrap(), Moved::Lost);
    assert_eq!(read(db, "a").await, row);
    assert_eq!(moved(db, &host, Expired, "a").await.status, Some(Expired));
}

async fn an_approval_is_due_when_it_lapses_or_its_host_does(db: &dyn Backend) {
    let (live, dead) = (host("live"), lapsing("dead"));
    for approval in [lapsed("lapsed"), new("pending"), new("held"), new("dropped"), new("done")] {
        request(db, approval).await;
    }
    moved(db, &live, Approved, "held").await;
    let dropped = moved(db, &dead, Approved, "dropped").await;
    let done = moved(db, &dead, Consumed, "done").await;
    assert_eq!(ids(db.due_executions(9).await), ["lapsed", "dropped"]);
    assert_eq!(ids(db.due_executions(1).await).len(), 1);

    assert!(dropped.is_due && !read(db, "held").await.is_due);

    // A move that leaves the lease where it is fences nobody.
    let noted = Transition { due: Due::Unchanged, ..to(Approved, &dropped) };
    assert_eq!(db.move_execution(&live, noted).await.unwrap(), Moved::Done(None));
    assert!(read(db, "dropped").await.is_due);
    assert!(!db.extend_execution(&live, dropped.no, dropped.lease_number - 1).await.unwrap());
    assert!(!db.extend_execution(&dead, done.no, done.lease_number).await.unwrap());
    assert!(db.extend_execution(&live, dropped.no, dropped.lease_number).await.unwrap());
    assert_eq!(ids(db.due_executions(9).await), ["lapsed"]);
}

async fn deleting_a_session_ends_its_approvals_and_takes_no_more(db: &dyn Backend) {
    let host = lapsing("one");
    let lease = begin(db, &host, turn("chat", "t")).await;
    let session = Some(lease);
    for id in ["pending", "granted", "done"] {
        request(db, NewExecution { session, ..new(id) }).await;
    }
    let apart = request(db, new("apart")).await;
    let granted = moved(db, &host, Approved, "granted").await;
    moved(db, &host, Consumed, "done").await;

    db.delete(lease.session).await.unwrap();

    for (id, status) in [("pending", Expired), ("granted", Expired), ("done", Consumed)] {
        let row = read(db, id).await;
        assert_eq!((row.status, row.payload), (Some(status), None));
    }
    assert_eq!(read(db, "apart").await, apart);
    assert_eq!(db.move_execution(&host, to(Consumed, &granted)).await.unwrap(), Moved::Lost);
    assert_eq!(db.due_executions(9).await.unwrap(), []);
    assert_eq!(
        db.create_execution(NewExecution { session, ..new("late") }).await.unwrap(),
        Created::Fenced
    );
}

async fn a_host_that_has_lost_a_session_cannot_ask_in_it(db: &dyn Backend) {
    let ask =
        async |lease| db.create_execution(NewExecution { session: Some(lease), ..new("a") }).await;
    let lost = begin(db, &lapsing("paused"), turn("s", "t")).await;
    let taken = db.acquire(&host("other"), lost.session).await.unwrap().unwrap();
    assert_eq!(ask(lost).await.unwrap(), Created::Fenced);
    assert_eq!(db.pending_approvals(&ada()).await.unwrap(), 0);
    assert!(matches!(ask(taken).await.unwrap(), Created::New(_)));
}
