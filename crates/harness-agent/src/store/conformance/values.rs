use super::*;

on_every_store! {
    a_value_is_written_only_at_the_expected_version,
    one_of_many_writers_wins,
    namespaces_and_keys_are_any_text_and_never_run_together,
}

async fn a_value_is_written_only_at_the_expected_version(db: &dyn Backend) {
    let set = async |expected, value: &str| db.set("n", "k", expected, value.into()).await.unwrap();
    assert!(!set(1, "early").await);
    assert_eq!(db.get("n", "k").await.unwrap(), None);

    assert!(set(0, "first").await);
    assert!(!set(0, "stale").await && !set(2, "early").await);
    assert!(set(1, "second").await);
    let expected = Versioned { version: 2, value: "second".to_owned() };
    assert_eq!(db.get("n", "k").await.unwrap(), Some(expected));
}

async fn one_of_many_writers_wins(db: &dyn Backend) {
    for expected in [0, 1] {
        let writes = (0..10).map(|n| db.set("n", "k", expected, n.to_string()));
        let won = futures::future::try_join_all(writes).await.unwrap();
        let winners: Vec<_> = (0..10).filter(|n| won[*n]).map(|n| n.to_string()).collect();
        assert_eq!(winners, [db.get("n", "k").await.unwrap().unwrap().value]);
    }
}

async fn namespaces_and_keys_are_any_text_and_never_run_together(db: &dyn Backend) {
    let places = [("a", "bc"), ("ab", "c"), ("a", "bc\0"), ("", ""), (AWKWARD_TEXT, AWKWARD_TEXT)];
    for (namespace, key) in places {
        assert!(db.set(namespace, key, 0, format!("{namespace}|{key}")).await.unwrap());
    }
    for (namespace, key) in places {
        let stored = db.get(namespace, key).await.unwrap().unwrap();
        assert_eq!(stored.value, format!("{namespace}|{key}"));
    }
}
