use super::*;

on_every_store! {
    each_change_that_someone_may_wait_for_changes_the_mark,
    a_mark_tells_who_has_the_lease_and_when_nobody_does,
}

async fn mark(db: &dyn Backend, asker: &str, session: SessionNo) -> Option<Mark> {
    db.marks(&host(asker), vec![session]).await.unwrap().pop().map(|(_, mark)| mark)
}

async fn each_change_that_someone_may_wait_for_changes_the_mark(db: &dyn Backend) {
    let a = host("a");
    let lease = begin(db, &a, turn("s", "t")).await;
    let look = async || (mark(db, "b", lease.session).await, db.version().await.unwrap());
    let mut seen = look().await;
    let mut assert_changed = async || {
        let now = look().await;
        assert_eq!(look().await, now);
        assert!(now.0 != seen.0 && (now.1.is_none() || now.1 != seen.1), "{now:?}");
        seen = now;
    };

    write(db, &a, entries(lease, "t", 0, &["request"])).await;
    assert_changed().await;
    for through in [1, 2] {
        let drafts = Drafts::Add(Draft { through, body: String::new() });
        write(db, &a, Append { drafts, ..entries(lease, "t", 1, &[]) }).await;
        assert_changed().await;
    }
    accept(db, &a, turn("s", "queued")).await;
    assert_changed().await;
    db.cancel(&ada(), "queued", "cancelled".to_owned()).await.unwrap();
    accept(db, &a, turn("s", "another")).await;
    assert_changed().await;
    write(db, &a, ending(entries(lease, "t", 1, &[]))).await;
    assert_changed().await;
    db.delete(lease.session).await.unwrap();
    assert_changed().await;
}

async fn a_mark_tells_who_has_the_lease_and_when_nobody_does(db: &dyn Backend) {
    let held = begin(db, &host("a"), turn("held", "t")).await.session;
    for (asker, is_held) in [("a", true), ("b", false)] {
        let mark = mark(db, asker, held).await.unwrap();
        assert_eq!((mark.is_held, mark.is_due), (is_held, false));
    }
    let lapsed = accept(db, &lapsing("a"), turn("lapsed", "u")).await.0.session;
    assert!(mark(db, "b", lapsed).await.unwrap().is_due);
    assert_eq!(db.version().await.unwrap(), None);
    assert_eq!(db.marks(&host("a"), vec![held, lapsed, lapsed + 1]).await.unwrap().len(), 2);
}
