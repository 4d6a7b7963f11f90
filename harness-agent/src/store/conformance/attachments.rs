//! The bytes of an attachment stay for exactly as long as a session or a ticket holds them.

use fastrand::Rng;

use super::{races::staggered, *};
use crate::{
    model::Attachment,
    store::{Reservation, Store},
};

on_every_store! {
    |store| &store;
    sessions_share_bytes_until_the_last_is_deleted,
    a_ticket_holds_until_it_lapses_and_a_retired_key_is_not_given_again,
    a_delete_that_races_with_an_upload_or_a_fork_harms_no_session,
}

fn file(label: &str) -> Attachment {
    Attachment::new([b"%PDF-\0\xFF", label.as_bytes()].concat()).unwrap()
}

async fn session_with(store: &Store, id: &str, files: &[Attachment]) -> SessionNo {
    let ticket = Some(store.upload(None, files).await.unwrap());
    accept(&*store.backend, &host("a"), NewTurn { ticket, ..turn(id, id) }).await.0.session
}

async fn fork_with(
    store: &Store,
    from: SessionNo,
    id: &str,
    file: &Attachment,
) -> Option<SessionNo> {
    let prefix = Prefix { attachments: [file.hash().to_owned()].into(), ..Prefix::default() };
    store.backend.fork(from, prefix, id.to_owned()).await.unwrap();
    store.backend.session(&ada(), id).await.unwrap().map(|row| row.no)
}

async fn delete(store: &Store, session: SessionNo) {
    store.backend.delete(session).await.unwrap();
    store.free_attachments().await;
}

async fn key(store: &Store, session: SessionNo, file: &Attachment) -> String {
    store.backend.held(session, file.hash()).await.unwrap().unwrap()
}

async fn is_stored(store: &Store, key: &str) -> bool {
    store.backend.bytes(key).await.unwrap().is_some()
}

async fn sessions_share_bytes_until_the_last_is_deleted(store: &Store) {
    let (a, b) = (file("a"), file("b"));
    let first = session_with(store, "first", &[a.clone(), b.clone()]).await;
    let second = session_with(store, "second", &[]).await;
    assert_eq!(store.load(second, a.hash()).await, Ok(None));
    store.keep((None, second), &mut [a.clone()]).await.unwrap();
    let fork = fork_with(store, first, "fork", &a).await.unwrap();
    let (shared, own) = (key(store, first, &a).await, key(store, first, &b).await);
    assert_eq!(key(store, second, &a).await, shared);

    for session in [first, second, fork] {
        assert_eq!(store.load(session, a.hash()).await, Ok(Some(a.data().to_vec())));
        delete(store, session).await;
        assert!(!is_stored(store, &own).await);
    }
    assert!(!is_stored(store, &shared).await);

    // A result may come after its session has gone.
    store.keep((None, first), &mut [b]).await.unwrap();
    assert_eq!(store.backend.lapsed(9).await, Ok(Vec::new()));
}

async fn a_ticket_holds_until_it_lapses_and_a_retired_key_is_not_given_again(store: &Store) {
    let db = &*store.backend;
    let reserve = async |tenant: &str, ticket: &str, seconds| {
        let (tenant, lapses_in) = (Some(tenant.to_owned()), Duration::from_secs(seconds));
        let keys = vec![("hash".to_owned(), format!("key of {ticket}"))];
        let reservation = Reservation { tenant, ticket: ticket.to_owned(), lapses_in, keys };
        db.reserve(reservation).await.unwrap().remove(0).1
    };
    let key = reserve(AWKWARD_TEXT, "crashed", 0).await;
    assert_eq!(reserve(AWKWARD_TEXT, "live", 3600).await, key);
    assert_eq!(reserve("other", "foreign", 3600).await, "key of foreign");
    assert_eq!(db.lapsed(9).await, Ok(vec![key.clone()]));
    assert_eq!((db.retire(key.clone()).await, db.lapsed(9).await), (Ok(false), Ok(Vec::new())));

    assert_eq!(db.redeem("live".to_owned(), None).await, Ok(false));
    assert_eq!(db.retire(key.clone()).await, Ok(true));
    assert_eq!(reserve(AWKWARD_TEXT, "next", 3600).await, "key of next");
    // Until it is forgotten, a host that starts after a crash finds it again.
    assert_eq!(db.lapsed(9).await, Ok(vec![key.clone()]));
    db.forget(key).await.unwrap();
    assert_eq!(db.lapsed(9).await, Ok(Vec::new()));
}

async fn a_delete_that_races_with_an_upload_or_a_fork_harms_no_session(store: &Store) {
    let (random, files) = (&mut Rng::with_seed(17), [file("a")]);
    for round in 0..25 {
        let ids = ["first", "second", "new", "fork"].map(|name| format!("{name} {round}"));
        let first = session_with(store, &ids[0], &files).await;
        let second = session_with(store, &ids[1], &files).await;
        let mut keys = vec![key(store, first, &files[0]).await];
        let (new, fork, (), ()) = tokio::join!(
            staggered(random, session_with(store, &ids[2], &files)),
            staggered(random, fork_with(store, first, &ids[3], &files[0])),
            staggered(random, delete(store, first)),
            staggered(random, delete(store, second)),
        );
        for survivor in fork.into_iter().chain([new]) {
            let data = store.load(survivor, files[0].hash()).await;
            assert_eq!(data, Ok(Some(files[0].data().to_vec())), "round {round}");
            keys.push(key(store, survivor, &files[0]).await);
            delete(store, survivor).await;
        }
        for key in keys {
            assert!(!is_stored(store, &key).await, "round {round}");
        }
    }
}
