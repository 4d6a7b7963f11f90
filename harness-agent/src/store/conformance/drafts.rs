use super::*;

on_every_store! {
    a_follower_gets_the_drafts_beyond_its_place_until_an_entry_replaces_them,
    drafts_are_fenced_and_go_with_their_session,
}

const NOTHING: Ahead = Ahead { sizes: Vec::new(), drafts: Vec::new() };

fn draft(through: usize) -> Draft {
    Draft { through, body: format!("through {through}") }
}

fn drafting(lease: SessionLease, after_seq: u64, through: usize) -> Append {
    Append { drafts: Drafts::Add(draft(through)), ..entries(lease, "t", after_seq, &[]) }
}

async fn a_follower_gets_the_drafts_beyond_its_place_until_an_entry_replaces_them(
    db: &dyn Backend,
) {
    let (a, lease) = (host("a"), begin(db, &host("a"), turn("s", "t")).await);
    let ahead =
        async |seq, chunks| db.follow(lease.session, seq, chunks, 9).await.unwrap().unwrap();
    assert_eq!(ahead(0, 0).await, NOTHING);
    write(db, &a, entries(lease, "t", 0, &["input", "request"])).await;
    for through in [3, 3, 10] {
        write(db, &a, drafting(lease, 2, through)).await;
    }

    assert_eq!(ahead(0, 0).await.sizes, [5, 7]);
    assert_eq!(ahead(0, 0).await.drafts, []);
    assert_eq!(ahead(2, 2).await, Ahead { sizes: vec![], drafts: vec![draft(3), draft(10)] });
    assert_eq!(ahead(2, 3).await.drafts, [draft(10)]);
    assert_eq!(ahead(2, 10).await, NOTHING);

    write(db, &a, Append { drafts: Drafts::Remove, ..entries(lease, "t", 2, &["answer"]) }).await;
    assert_eq!(ahead(2, 0).await, Ahead { sizes: vec![6], drafts: vec![] });
}

async fn drafts_are_fenced_and_go_with_their_session(db: &dyn Backend) {
    let (a, lease) = (host("a"), begin(db, &host("a"), turn("s", "t")).await);
    write(db, &a, drafting(lease, 0, 1)).await;
    db.release(lease).await.unwrap();
    let removal = Append { drafts: Drafts::Remove, ..entries(lease, "t", 0, &["answer"]) };
    for late in [drafting(lease, 0, 2), removal] {
        assert_eq!(db.append(&a, late).await.unwrap(), Appended::Fenced);
    }
    assert_eq!(db.follow(lease.session, 0, 0, 9).await.unwrap().unwrap().drafts, [draft(1)]);

    db.delete(lease.session).await.unwrap();
    assert_eq!(db.follow(lease.session, 0, 0, 9).await.unwrap(), None);
}
