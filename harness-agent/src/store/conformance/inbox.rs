use super::*;

on_every_store! {
    turns_come_out_in_order_and_an_empty_inbox_frees_the_lease,
    only_a_turn_that_finds_its_session_idle_is_claimed,
    an_append_frees_the_lease_only_if_it_empties_the_inbox,
    the_queue_limit_counts_only_turns_that_wait,
    a_known_invocation_is_given_back_and_not_queued,
    a_queued_turn_is_ended_by_a_cancel,
    a_running_turn_is_only_flagged_by_a_cancel,
    a_cancel_leaves_ended_and_unknown_turns_alone,
    a_steer_waits_for_the_turn_that_was_running,
    a_steer_that_was_taken_cancels_its_turn,
    a_note_joins_whichever_turn_runs,
    notes_and_turns_each_have_their_own_room,
    a_notice_is_only_flagged_by_a_cancel,
    a_cancelled_turn_cannot_begin_to_wait,
}

const CANCELLED: Flags = Flags { cancelled: true, steered: false, noted: false };
const STEERED: Flags = Flags { cancelled: false, steered: true, noted: false };
const NOTED: Flags = Flags { cancelled: false, steered: false, noted: true };

async fn cancel(db: &dyn Backend, id: &str) -> Option<TurnRow> {
    db.cancel(&ada(), id, "cancelled".to_owned()).await.unwrap()
}

async fn turns_come_out_in_order_and_an_empty_inbox_frees_the_lease(db: &dyn Backend) {
    let a = host("a");
    let lease = accept(db, &a, turn("s", "z")).await.1.unwrap();
    assert_eq!(accept(db, &a, turn("s", "y")).await.1, Some(lease));
    assert_eq!(accept(db, &host("b"), turn("s", "x")).await.1, None);

    for (last_seq, id) in (0..).zip(["z", "y", "x"]) {
        let (turn_id, invocation_id) = (id.to_owned(), id.to_owned());
        let request = format!("request of {id}");
        let work = Some(Work {
            turn_id,
            invocation_id,
            request,
            cancelled: false,
            last_seq,
            summary_seq: 0,
        });
        assert_eq!(db.next(&a, lease).await.unwrap(), work);
        assert_eq!(db.next(&a, lease).await.unwrap(), work, "it stays until it has an outcome");
        write(db, &a, ending(entries(lease, id, last_seq, &[id]))).await;
        assert_eq!(outcome(db, id).await.unwrap(), "done");
    }
    assert_eq!(db.next(&a, lease).await.unwrap(), None);

    let (row, taken) = accept(db, &host("b"), turn("s", "w")).await;
    assert_eq!(row.after_seq, 3);
    assert!(taken.unwrap().number > lease.number);
}

async fn only_a_turn_that_finds_its_session_idle_is_claimed(db: &dyn Backend) {
    let (a, b) = (host("a"), host("b"));
    let submit = async |host, id| db.submit(host, turn("s", id), 9).await.unwrap();
    let Submitted::Claimed { row, lease, summary_seq: 0 } = submit(&a, "first").await else {
        panic!("a new session is idle")
    };
    assert_eq!(cancel(db, "first").await, Some(row), "it runs, so it is only flagged");
    let first = ending(entries(lease, "first", 0, &["e", "e"]));
    write(db, &a, Append { summary_seq: Some(1), ..first }).await;

    assert!(matches!(submit(&b, "held").await, Submitted::Accepted(_, None)));
    db.leave(lease).await.unwrap();
    let Submitted::Accepted(_, Some(lease)) = submit(&b, "behind").await else {
        panic!("another turn is first")
    };
    cancel(db, "held").await;
    cancel(db, "behind").await;
    db.leave(lease).await.unwrap();

    let Submitted::Claimed { row, lease: new, summary_seq } = submit(&a, "last").await else {
        panic!("it is idle again")
    };
    assert_eq!((row.after_seq, summary_seq, new.number), (2, 1, lease.number + 1));
    assert_eq!(db.acquire(&b, new.session).await.unwrap(), None);
}

async fn an_append_frees_the_lease_only_if_it_empties_the_inbox(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "first")).await;
    accept(db, &host("b"), turn("s", "second")).await;
    let end = async |id, after| {
        let last = Append { audit: vec![record(id)], ..ending(entries(lease, id, after, &[id])) };
        db.append(&a, Append { frees_lease: true, ..last }).await.unwrap()
    };
    assert_eq!(end("first", 0).await, Appended::Stored(Flags::default()));
    assert_eq!(end("second", 0).await, Appended::Fenced);
    assert_eq!(outcome(db, "second").await, None);
    assert_eq!(end("second", 1).await, Appended::Freed);

    assert_eq!(outcome(db, "second").await.unwrap(), "done");
    assert_eq!([log(db, lease.session).await, audited(db).await], [["first", "second"]; 2]);
    assert!(!db.extend(&a, lease).await.unwrap());
    assert!(db.acquire(&host("b"), lease.session).await.unwrap().is_some());
}

async fn the_queue_limit_counts_only_turns_that_wait(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "running")).await;
    let submit = async |turn| db.submit(&a, turn, 1).await.unwrap();

    assert!(matches!(submit(turn("s", "waiting")).await, Submitted::Accepted(..)));
    assert_eq!(submit(turn("s", "late")).await, Submitted::QueueFull);
    assert_eq!(db.turn(&ada(), "late").await.unwrap(), None);
    assert!(matches!(submit(turn("s", "waiting")).await, Submitted::Known(_)));
    assert!(matches!(submit(turn("other", "elsewhere")).await, Submitted::Claimed { .. }));

    write(db, &a, ending(entries(lease, "running", 0, &[]))).await;
    assert!(matches!(submit(turn("s", "late")).await, Submitted::Accepted(..)));
}

async fn a_known_invocation_is_given_back_and_not_queued(db: &dyn Backend) {
    let a = host("a");
    let (first, _) = accept(db, &a, turn("s", "one")).await;
    let again = NewTurn { invocation_id: "one".to_owned(), ..turn("other", "two") };

    assert_eq!(db.submit(&a, again, 9).await.unwrap(), Submitted::Known(first.clone()));
    assert_eq!(db.turn(&ada(), "one").await.unwrap(), Some(first));
    assert_eq!(db.session(&ada(), "other").await.unwrap(), None);
}

async fn a_queued_turn_is_ended_by_a_cancel(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "running")).await;
    accept(db, &a, turn("s", "unwanted")).await;
    accept(db, &a, turn("s", "wanted")).await;

    assert_eq!(cancel(db, "unwanted").await.unwrap().outcome.unwrap(), "cancelled");
    assert_eq!(db.flagged_turns().await.unwrap(), []);
    write(db, &a, ending(entries(lease, "running", 0, &[]))).await;
    assert_eq!(db.next(&a, lease).await.unwrap().unwrap().turn_id, "wanted");
}

async fn a_running_turn_is_only_flagged_by_a_cancel(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "t")).await;
    let append = async |after| db.append(&a, entries(lease, "t", after, &["e"])).await.unwrap();
    assert_eq!(append(0).await, Appended::Stored(Flags::default()));

    assert_eq!(cancel(db, "t").await.unwrap().outcome, None);
    assert_eq!(db.flagged_turns().await.unwrap(), [(lease.session, "t".to_owned(), CANCELLED)]);
    assert_eq!(append(1).await, Appended::Stored(CANCELLED));
    let work = db.next(&a, lease).await.unwrap().unwrap();
    assert_eq!((work.cancelled, &*work.request), (true, "request of t"));

    write(db, &a, ending(entries(lease, "t", 2, &[]))).await;
    assert_eq!(db.flagged_turns().await.unwrap(), []);
}

async fn a_cancel_leaves_ended_and_unknown_turns_alone(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "t")).await;
    assert_eq!(db.cancel(&owner(None, "bob"), "t", String::new()).await.unwrap(), None);
    assert_eq!(db.flagged_turns().await.unwrap(), []);

    write(db, &a, ending(entries(lease, "t", 0, &[]))).await;
    assert_eq!(cancel(db, "t").await.unwrap().outcome.unwrap(), "done");
    assert_eq!(cancel(db, "unknown").await, None);
}

async fn a_steer_waits_for_the_turn_that_was_running(db: &dyn Backend) {
    let (a, steer) = (host("a"), |id| NewTurn { kind: TurnKind::Steer, ..turn("s", id) });
    let lease = begin(db, &a, steer("first")).await;
    for queued in [turn("s", "next"), steer("one"), steer("two")] {
        accept(db, &a, queued).await;
    }
    let append = async |it: Append| db.append(&a, it).await.unwrap();
    assert_eq!(append(entries(lease, "first", 0, &[])).await, Appended::Stored(STEERED));
    assert_eq!(db.flagged_turns().await.unwrap(), [(lease.session, "first".to_owned(), STEERED)]);
    assert_eq!(db.take_joiners(lease.session, "next").await.unwrap(), []);

    // A host that takes over gets them again.
    for _ in 0..2 {
        let taken = db.take_joiners(lease.session, "first").await.unwrap();
        assert_eq!(
            Vec::from_iter(taken.iter().map(|it| &*it.request)),
            ["request of one", "request of two"]
        );
    }
    let outcomes = vec![("one".to_owned(), "joined".to_owned())];
    let joined = Append { outcomes, ..entries(lease, "first", 0, &[]) };
    assert_eq!(append(joined).await, Appended::Stored(Flags::default()));
    assert_eq!(
        (outcome(db, "one").await.as_deref(), outcome(db, "two").await),
        (Some("joined"), None)
    );
}

async fn a_steer_that_was_taken_cancels_its_turn(db: &dyn Backend) {
    let (a, steer) = (host("a"), |id| NewTurn { kind: TurnKind::Steer, ..turn("s", id) });
    let lease = begin(db, &a, turn("s", "t")).await;
    accept(db, &a, steer("untaken")).await;
    assert_eq!(cancel(db, "untaken").await.unwrap().outcome.unwrap(), "cancelled");
    assert!(!db.next(&a, lease).await.unwrap().unwrap().cancelled);

    accept(db, &a, steer("taken")).await;
    db.take_joiners(lease.session, "t").await.unwrap();
    assert_eq!(cancel(db, "taken").await.unwrap().outcome, None);
    assert!(db.next(&a, lease).await.unwrap().unwrap().cancelled);
}

async fn a_note_joins_whichever_turn_runs(db: &dyn Backend) {
    let (a, note) = (host("a"), |id| NewTurn { kind: TurnKind::Note, ..turn("s", id) });
    let lease = begin(db, &a, turn("s", "first")).await;
    for queued in [turn("s", "next"), note("one"), note("two")] {
        accept(db, &a, queued).await;
    }
    assert_eq!(db.flagged_turns().await.unwrap(), [(lease.session, "first".to_owned(), NOTED)]);
    write(db, &a, ending(entries(lease, "first", 0, &["e"]))).await;
    db.next(&a, lease).await.unwrap();

    let append = async |it: Append| db.append(&a, it).await.unwrap();
    assert_eq!(append(entries(lease, "next", 1, &[])).await, Appended::Stored(NOTED));
    let taken = db.take_joiners(lease.session, "next").await.unwrap();
    assert_eq!(Vec::from_iter(taken.iter().map(|it| &*it.turn_id)), ["one", "two"]);
    let logged = Append {
        outcomes: vec![("one".to_owned(), "joined".to_owned())],
        summary_seq: Some(2),
        ..entries(lease, "next", 1, &["one"])
    };
    assert_eq!(append(logged).await, Appended::Stored(Flags::default()));

    let end = LogEnd { last_seq: 2, summary_seq: 2, notes: vec!["request of two".to_owned()] };
    assert_eq!(db.log_end(lease.session).await.unwrap(), Some(end));
    assert_eq!(db.log_end(lease.session + 1).await.unwrap(), None);
}

async fn notes_and_turns_each_have_their_own_room(db: &dyn Backend) {
    let (a, note) = (host("a"), |id| NewTurn { kind: TurnKind::Note, ..turn("s", id) });
    begin(db, &a, turn("s", "first")).await;
    let mut refused = Vec::new();
    for queued in [note("1"), note("2"), note("3"), turn("s", "next"), turn("s", "last")] {
        refused.push(matches!(db.submit(&a, queued, 1).await.unwrap(), Submitted::QueueFull));
    }
    assert_eq!(refused, [false, false, true, false, true]);
}

async fn a_notice_is_only_flagged_by_a_cancel(db: &dyn Backend) {
    let lease =
        accept(db, &host("a"), NewTurn { kind: TurnKind::Notice, ..turn("s", "t") }).await.1;
    assert_eq!(cancel(db, "t").await.unwrap().outcome, None);
    assert!(db.next(&host("a"), lease.unwrap()).await.unwrap().unwrap().cancelled);
}

async fn a_cancelled_turn_cannot_begin_to_wait(db: &dyn Backend) {
    let (a, lease) = (host("a"), begin(db, &host("a"), turn("s", "t")).await);
    let guarded = |after| Append { unless_cancelled: true, ..entries(lease, "t", after, &["e"]) };
    write(db, &a, guarded(0)).await;
    cancel(db, "t").await;
    assert_eq!(db.append(&a, ending(guarded(1))).await.unwrap(), Appended::Fenced);
    assert_eq!((log(db, lease.session).await.len(), outcome(db, "t").await), (1, None));
}
