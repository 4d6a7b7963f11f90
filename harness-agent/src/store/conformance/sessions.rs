use super::*;

on_every_store! {
    a_log_is_read_in_pages,
    an_entrys_size_is_the_bytes_that_reading_it_gives,
    sessions_are_listed_newest_first_in_pages,
    owners_share_nothing_and_no_tenant_is_not_the_empty_one,
    a_fork_has_a_prefix_of_the_log_and_none_of_the_turns,
    a_delete_removes_all_of_one_session_and_retires_its_number,
    the_latest_summary_is_remembered_and_a_fork_has_its_own,
    any_text_survives,
    an_owners_names_may_be_of_any_length,
}

async fn a_log_is_read_in_pages(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "t")).await;
    let read = async |after, limit| db.read(lease.session, after, limit).await.unwrap().unwrap();
    assert!(read(0, 9).await.is_empty());

    let lines: Vec<_> = (1..=100).map(|seq| seq.to_string()).collect();
    write(db, &a, entries(lease, "t", 0, &Vec::from_iter(lines.iter().map(|it| &**it)))).await;
    assert_eq!(read(0, usize::MAX).await, lines);
    assert_eq!(read(31, 3).await, ["32", "33", "34"]);
    assert_eq!(read(99, 3).await, ["100"]);
    assert!(read(100, 3).await.is_empty() && read(u64::MAX, 3).await.is_empty());
    assert_eq!(db.session(&ada(), "s").await.unwrap().unwrap().last_seq, 100);
    assert_eq!(db.read(lease.session + 1, 0, 9).await.unwrap(), None);
}

async fn an_entrys_size_is_the_bytes_that_reading_it_gives(db: &dyn Backend) {
    let (a, large) = (host("a"), "é".repeat(1 << 20));
    let lease = begin(db, &a, turn("s", "t")).await;
    write(db, &a, entries(lease, "t", 0, &["1", &large, "", AWKWARD_JSON])).await;
    let sizes = async |after, limit| {
        db.follow(lease.session, after, 0, limit).await.unwrap().unwrap().sizes
    };
    assert_eq!(sizes(0, 9).await, [1, 2 << 20, 0, AWKWARD_JSON.len()]);
    assert_eq!(sizes(1, 1).await, [2 << 20]);
    assert!(sizes(4, 9).await.is_empty() && sizes(0, 0).await.is_empty());
}

async fn sessions_are_listed_newest_first_in_pages(db: &dyn Backend) {
    for id in ["b", "c", "a"] {
        accept(db, &host("a"), turn(id, id)).await;
    }
    let first = db.sessions(&ada(), SessionNo::MAX, 2).await.unwrap();
    let second = db.sessions(&ada(), first[1].no, 2).await.unwrap();

    let ids: Vec<_> = first.iter().chain(&second).map(|row| &*row.id).collect();
    assert_eq!(ids, ["a", "c", "b"]);
    assert_eq!(db.session(&ada(), "b").await.unwrap().as_ref(), second.first());
}

async fn owners_share_nothing_and_no_tenant_is_not_the_empty_one(db: &dyn Backend) {
    let tenants = [None, Some(""), Some("null"), Some("x"), Some("x\0y")];
    let owners = tenants.into_iter().flat_map(|t| ["ada", "Ada", "ada\0"].map(|id| owner(t, id)));
    for owner in owners {
        assert_eq!(db.session(&owner, "s").await.unwrap(), None);
        assert_eq!(db.turn(&owner, "t").await.unwrap(), None);

        let same_ids = NewTurn { owner: owner.clone(), ..turn("s", "t") };
        let (row, _) = accept(db, &host("a"), same_ids).await;
        let listed = db.sessions(&owner, SessionNo::MAX, 99).await.unwrap();
        assert_eq!(listed.iter().map(|each| each.no).collect::<Vec<_>>(), [row.session]);
    }
}

async fn a_fork_has_a_prefix_of_the_log_and_none_of_the_turns(db: &dyn Backend) {
    let a = host("a");
    let source = begin(db, &a, turn("s", "t")).await;
    write(db, &a, entries(source, "t", 0, &["1", "2", "3"])).await;

    assert!(
        db.fork(
            source.session,
            Prefix {
                last_seq: 2,
                summary_seq: 0,
                then: vec!["own".to_owned()],
                ..Prefix::default()
            },
            "copy".to_owned()
        )
        .await
        .unwrap()
    );
    let copy = begin(db, &host("b"), turn("copy", "u")).await;
    assert_eq!(db.next(&host("b"), copy).await.unwrap().unwrap().turn_id, "u");
    write(db, &host("b"), entries(copy, "u", 3, &["other"])).await;
    assert_eq!(log(db, source.session).await, ["1", "2", "3"]);

    db.delete(source.session).await.unwrap();
    assert_eq!(log(db, copy.session).await, ["1", "2", "own", "other"]);
    assert!(!db.fork(source.session, Prefix::default(), "late".to_owned()).await.unwrap());
    assert_eq!(db.session(&ada(), "late").await.unwrap(), None);
}

async fn a_delete_removes_all_of_one_session_and_retires_its_number(db: &dyn Backend) {
    let a = host("a");
    let kept = begin(db, &a, turn("kept", "kept")).await;
    write(db, &a, entries(kept, "kept", 0, &["e"])).await;
    let doomed = begin(db, &a, turn("s", "t")).await;
    write(db, &a, entries(doomed, "t", 0, &["e"])).await;

    db.delete(doomed.session).await.unwrap();
    db.delete(doomed.session).await.unwrap();
    assert_eq!(db.session(&ada(), "s").await.unwrap(), None);
    assert_eq!(db.turn(&ada(), "t").await.unwrap(), None);
    assert_eq!(log(db, kept.session).await, ["e"]);

    let reborn = begin(db, &a, turn("s", "t")).await;
    assert!(log(db, reborn.session).await.is_empty());
    assert_eq!(db.read(doomed.session, 0, 9).await.unwrap(), None);
    assert_eq!(db.append(&a, entries(doomed, "t", 1, &["e"])).await.unwrap(), Appended::Fenced);
}

async fn the_latest_summary_is_remembered_and_a_fork_has_its_own(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "t")).await;
    let summary_seq = async |lease| db.next(&a, lease).await.unwrap().unwrap().summary_seq;
    for (after, summary, expected) in [(0, None, 0), (1, Some(2), 2), (2, None, 2), (3, Some(4), 4)]
    {
        write(db, &a, Append { summary_seq: summary, ..entries(lease, "t", after, &["e"]) }).await;
        assert_eq!(summary_seq(lease).await, expected);
    }
    let stale = Append { summary_seq: Some(1), ..entries(lease, "t", 0, &["e"]) };
    assert_eq!(db.append(&a, stale).await.unwrap(), Appended::Fenced);

    for (id, last_seq, expected) in [("before", 1, 0), ("between", 3, 2)] {
        let prefix = Prefix { last_seq, summary_seq: expected, ..Prefix::default() };
        assert!(db.fork(lease.session, prefix, id.to_owned()).await.unwrap());
        assert_eq!(summary_seq(begin(db, &a, turn(id, id)).await).await, expected);
    }
    assert_eq!(summary_seq(lease).await, 4);
}

async fn any_text_survives(db: &dyn Backend) {
    let (a, text) = (host("a"), AWKWARD_JSON);
    let owner = owner(Some(AWKWARD_TEXT), AWKWARD_TEXT);
    let lease = begin(db, &a, NewTurn { owner: owner.clone(), ..turn(text, text) }).await;
    assert_eq!(db.next(&a, lease).await.unwrap().unwrap().request, format!("request of {text}"));

    let append = entries(lease, text, 0, &[text, "", "007"]);
    write(db, &a, Append { outcomes: vec![(text.to_owned(), text.to_owned())], ..append }).await;
    assert_eq!(log(db, lease.session).await, [text, "", "007"]);
    let row = db.turn(&owner, text).await.unwrap().unwrap();
    assert_eq!([row.session_id, row.turn_id, row.outcome.unwrap()], [text; 3]);
}

async fn an_owners_names_may_be_of_any_length(db: &dyn Backend) {
    // Random, since PostgreSQL compresses what it indexes.
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = std::iter::repeat_with(|| random.alphanumeric()).take(9000).collect();
    let (own, other) = (owner(Some(&long), &long), owner(Some(&long), &format!("{long}!")));
    begin(db, &host("a"), NewTurn { owner: own.clone(), ..turn("s", "t") }).await;
    assert!(db.session(&own, "s").await.unwrap().is_some());
    assert_eq!(db.session(&other, "s").await.unwrap(), None);

    let (execution_id, body) = ("e".to_owned(), "{}".to_owned());
    let line = AuditLine { capability_id: None, execution_id, body };
    db.append_audit(vec![AuditRow { owner: own, line }]).await.unwrap();
    let filter = AuditFilter { actor: Some(long.clone()), ..AuditFilter::default() };
    assert_eq!(db.audit(Some(&long), &filter, 0, 9).await.unwrap().len(), 1);
}
