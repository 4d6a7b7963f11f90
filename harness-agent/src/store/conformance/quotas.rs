use futures::future::join_all;

use super::on_every_store;
use crate::{Store, StoreError};

on_every_store! {
    |store| &store;
    a_quota_holds_to_the_byte_and_counts_what_was_there,
    removing_and_shrinking_work_above_a_quota,
    writes_that_race_do_not_pass_a_quota,
}

/// A value that weighs `bytes` under a key of one letter.
fn weighing(bytes: usize) -> String {
    "v".repeat(bytes - 128 - r#""k""""#.len())
}

async fn a_quota_holds_to_the_byte_and_counts_what_was_there(store: &Store) {
    assert!(store.values("n").set("a", 0, &weighing(400)).await.unwrap());
    assert!(store.values("other").with_quota(1000).set("a", 0, &weighing(1000)).await.unwrap());
    let (values, refused) =
        (store.values("n").with_quota(1000), StoreError::OverQuota { limit: 1000 });

    // Its key has two bytes.
    assert_eq!(values.set("é", 0, &weighing(600)).await, Err(refused.clone()));
    assert_eq!(values.set("é", 0, &weighing(599)).await, Ok(true));
    let (old, new) = (weighing(400), weighing(401));
    assert_eq!(values.set("a", 1, &new).await, Err(refused.clone()));
    assert_eq!(values.compare_and_set("a", Some(&old), Some(&new)).await, Err(refused));
    assert_eq!(values.set("a", 7, &new).await, Ok(false));
    assert_eq!(values.get("a").await, Ok(Some((1, old))));

    values.remove("é").await.unwrap();
    values.remove("é").await.unwrap();
    assert!(values.set("a", 1, &weighing(1001)).await.is_err());
    assert_eq!(values.set("a", 1, &weighing(1000)).await, Ok(true));
}

async fn removing_and_shrinking_work_above_a_quota(store: &Store) {
    for key in ["a", "b", "c"] {
        assert!(store.values("n").with_quota(9000).set(key, 0, &weighing(3000)).await.unwrap());
    }
    let values = store.values("n").with_quota(1000);
    assert_eq!(values.set("a", 1, &weighing(3000)).await, Ok(true));
    assert_eq!(values.set("a", 2, &weighing(500)).await, Ok(true));
    assert_eq!(values.compare_and_set("b", Some(&weighing(3000)), None).await, Ok(true));
    assert!(values.set("d", 0, &weighing(500)).await.is_err());
    values.remove("c").await.unwrap();
    assert_eq!(values.set("d", 0, &weighing(500)).await, Ok(true));
}

async fn writes_that_race_do_not_pass_a_quota(store: &Store) {
    let (values, value) = (store.values("n").with_quota(1000), weighing(200));
    let write = async |key: char| values.set(&key.to_string(), 0, &value).await;
    let results = join_all(('a'..='t').map(write)).await;

    let count = |wanted| results.iter().filter(|result| **result == wanted).count();
    assert_eq!((count(Ok(true)), count(Err(StoreError::OverQuota { limit: 1000 }))), (5, 15));
    assert_eq!(values.versions().await.unwrap().len(), 5);
}
