use super::*;

on_every_store! {
    a_live_lease_is_its_holders_alone,
    one_of_many_hosts_gets_a_lapsed_lease,
    a_lapsed_lease_that_is_taken_fences_its_old_holder,
    acquiring_renewing_and_appending_each_extend_a_lease,
    renewing_gives_only_the_leases_still_held,
    only_the_very_lease_is_extended,
    a_released_lease_is_free_and_fenced,
    an_append_must_follow_the_end_of_the_log,
    orphans_have_unfinished_turns_and_no_live_lease,
    attached_turns_are_flagged_when_their_host_loses_the_lease,
    the_lease_passes_to_the_host_of_an_attached_turn,
    an_attached_turn_whose_host_never_comes_is_flagged,
}

async fn is_fenced(db: &dyn Backend, host: &Host, append: Append) -> bool {
    db.append(host, append).await.unwrap() == Appended::Fenced
}

async fn a_live_lease_is_its_holders_alone(db: &dyn Backend) {
    let lease = begin(db, &host("a"), turn("s", "t")).await;

    assert_eq!(db.acquire(&host("b"), lease.session).await.unwrap(), None);
    assert_eq!(db.acquire(&host("a"), lease.session).await.unwrap(), Some(lease));
    assert_eq!(db.acquire(&host("a"), lease.session + 1).await.unwrap(), None);
}

async fn one_of_many_hosts_gets_a_lapsed_lease(db: &dyn Backend) {
    let lease = begin(db, &lapsing("dead"), turn("s", "t")).await;
    let hosts: Vec<_> = (0..10).map(|n| host(&n.to_string())).collect();

    let attempts = hosts.iter().map(|host| db.acquire(host, lease.session));
    let leases = futures::future::try_join_all(attempts).await.unwrap();
    assert_eq!(leases.iter().flatten().count(), 1);
}

async fn a_lapsed_lease_that_is_taken_fences_its_old_holder(db: &dyn Backend) {
    let (a, b) = (lapsing("a"), host("b"));
    let old = begin(db, &a, turn("s", "t")).await;
    write(db, &a, entries(old, "t", 0, &["lapsed, but not yet taken"])).await;

    let new = db.acquire(&b, old.session).await.unwrap().unwrap();
    assert!(new.number > old.number);
    assert!(is_fenced(db, &a, ending(entries(old, "t", 1, &["late"]))).await);
    assert_eq!(db.next(&a, old).await.unwrap(), None);
    db.release(old).await.unwrap();

    let work = db.next(&b, new).await.unwrap().unwrap();
    assert_eq!((&*work.turn_id, work.cancelled, work.last_seq), ("t", false, 1));
    assert_eq!(log(db, old.session).await, ["lapsed, but not yet taken"]);
}

async fn acquiring_renewing_and_appending_each_extend_a_lease(db: &dyn Backend) {
    let lapsed = async |id| begin(db, &lapsing("a"), turn(id, id)).await;
    let (acquired, renewed) = (lapsed("acquired").await, lapsed("renewed").await);
    let (appended, neglected) = (lapsed("appended").await, lapsed("neglected").await);

    let a = host("a");
    assert_eq!(db.acquire(&a, acquired.session).await.unwrap(), Some(acquired));
    db.renew(&a, vec![renewed.session]).await.unwrap();
    write(db, &a, entries(appended, "appended", 0, &["e"])).await;
    assert_eq!(db.orphans(9).await.unwrap(), [neglected.session]);
}

async fn renewing_gives_only_the_leases_still_held(db: &dyn Backend) {
    let lapsed = async |id| begin(db, &lapsing("a"), turn(id, id)).await;
    let (kept, lost, freed) = (lapsed("kept").await, lapsed("lost").await, lapsed("freed").await);
    db.acquire(&host("b"), lost.session).await.unwrap().unwrap();
    db.release(freed).await.unwrap();

    let asked = vec![kept.session, lost.session, freed.session, 999];
    assert_eq!(db.renew(&host("a"), asked).await.unwrap(), [kept.session]);
}

async fn only_the_very_lease_is_extended(db: &dyn Backend) {
    let lapsed = async |id| begin(db, &lapsing("a"), turn(id, id)).await;
    let (kept, taken) = (lapsed("kept").await, lapsed("taken").await);
    let (freed, regained) = (lapsed("freed").await, lapsed("regained").await);
    let deleted = lapsed("deleted").await;
    db.acquire(&lapsing("b"), taken.session).await.unwrap().unwrap();
    db.release(freed).await.unwrap();
    db.release(regained).await.unwrap();
    db.acquire(&lapsing("a"), regained.session).await.unwrap().unwrap();
    db.delete(deleted.session).await.unwrap();

    for lease in [kept, taken, freed, regained, deleted] {
        assert_eq!(db.extend(&host("a"), lease).await.unwrap(), lease == kept, "{lease:?}");
    }
    let mut orphans = db.orphans(9).await.unwrap();
    orphans.sort_unstable();
    assert_eq!(orphans, [taken.session, freed.session, regained.session]);
}

async fn a_released_lease_is_free_and_fenced(db: &dyn Backend) {
    let a = host("a");
    let old = begin(db, &a, turn("s", "t")).await;
    db.release(old).await.unwrap();

    assert!(is_fenced(db, &a, entries(old, "t", 0, &["late"])).await);
    assert_eq!(db.next(&a, old).await.unwrap(), None);
    let new = db.acquire(&a, old.session).await.unwrap().unwrap();
    assert!(new.number > old.number, "even for the same host");
    assert!(!db.next(&a, new).await.unwrap().unwrap().cancelled);
}

async fn an_append_must_follow_the_end_of_the_log(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "t")).await;
    write(db, &a, entries(lease, "t", 0, &["first"])).await;

    assert!(is_fenced(db, &a, ending(entries(lease, "t", 0, &["repeat"]))).await);
    assert!(is_fenced(db, &a, ending(entries(lease, "t", 2, &["gap"]))).await);
    assert_eq!(log(db, lease.session).await, ["first"]);
    assert_eq!(outcome(db, "t").await, None);
}

async fn orphans_have_unfinished_turns_and_no_live_lease(db: &dyn Backend) {
    begin(db, &host("a"), turn("live", "live")).await;
    let finished = begin(db, &lapsing("a"), turn("finished", "finished")).await;
    write(db, &lapsing("a"), ending(entries(finished, "finished", 0, &[]))).await;
    let lapsed = begin(db, &lapsing("a"), turn("lapsed", "lapsed")).await;
    accept(db, &lapsing("a"), turn("lapsed", "second")).await;
    let released = begin(db, &host("a"), turn("released", "released")).await;
    db.release(released).await.unwrap();

    let mut orphans = db.orphans(9).await.unwrap();
    orphans.sort_unstable();
    assert_eq!(orphans, [lapsed.session, released.session]);
    assert_eq!(db.orphans(1).await.unwrap().len(), 1);
}

async fn attached_turns_are_flagged_when_their_host_loses_the_lease(db: &dyn Backend) {
    let lapsed = begin(db, &lapsing("a"), attached("lapsed", "lapsed")).await;
    let released = begin(db, &host("a"), attached("released", "released")).await;
    accept(db, &host("a"), attached("released", "queued")).await;
    db.release(released).await.unwrap();

    let b = host("b");
    for (session, turns) in [(lapsed.session, 1), (released.session, 2)] {
        let lease = db.acquire(&b, session).await.unwrap().unwrap();
        for _ in 0..turns {
            let work = db.next(&b, lease).await.unwrap().unwrap();
            assert!(work.cancelled, "{work:?}");
            write(db, &b, ending(entries(lease, &work.turn_id, 0, &[]))).await;
        }
    }
}

/// Has `holder` finish a turn while one that is attached to the host `origin` waits behind it.
async fn hand_over(db: &dyn Backend, holder: &Host) -> SessionLease {
    let a = host(&holder.id);
    let lease = begin(db, &a, turn("s", "first")).await;
    accept(db, &host("origin"), attached("s", "second")).await;
    write(db, &a, ending(entries(lease, "first", 0, &[]))).await;
    assert_eq!(db.next(holder, lease).await.unwrap(), None);
    lease
}

async fn the_lease_passes_to_the_host_of_an_attached_turn(db: &dyn Backend) {
    let (a, origin) = (host("a"), host("origin"));
    let old = hand_over(db, &a).await;

    assert!(is_fenced(db, &a, entries(old, "second", 0, &["e"])).await);
    assert_eq!(db.acquire(&a, old.session).await.unwrap(), None);
    let new = db.acquire(&origin, old.session).await.unwrap().unwrap();
    let work = db.next(&origin, new).await.unwrap().unwrap();
    assert_eq!((&*work.turn_id, work.cancelled), ("second", false));
}

async fn an_attached_turn_whose_host_never_comes_is_flagged(db: &dyn Backend) {
    let session = hand_over(db, &lapsing("a")).await.session;

    let lease = db.acquire(&host("a"), session).await.unwrap().unwrap();
    let work = db.next(&host("a"), lease).await.unwrap().unwrap();
    assert_eq!((&*work.turn_id, work.cancelled), ("second", true));
}
