use super::*;
use crate::json;

on_every_store! {
    a_value_is_written_only_at_the_expected_version,
    one_of_many_writers_wins,
    namespaces_and_keys_are_any_text_and_never_run_together,
    a_removed_value_is_absent_and_its_versions_start_again,
    a_replacement_goes_by_the_value_and_not_by_its_version,
    removing_touches_no_other_key,
    versions_lists_one_whole_namespace,
}

/// The changes that have no quota.
impl dyn Backend + '_ {
    pub(super) async fn set(
        &self,
        namespace: &str,
        key: &str,
        version: i64,
        value: String,
    ) -> Stored<bool> {
        self.edit(namespace, key, Edit::Set { version, value }).await
    }

    async fn edit(&self, namespace: &str, key: &str, edit: Edit) -> Stored<bool> {
        let (namespace, key) = (namespace.into(), key.to_owned());
        self.change(ValueChange { namespace, key, edit, quota: None }).await
    }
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
        assert!(db.set(namespace, key, 0, json::encode(&[namespace, key])).await.unwrap());
    }
    for (namespace, key) in places {
        let stored = db.get(namespace, key).await.unwrap().unwrap();
        assert_eq!(stored.value, json::encode(&[namespace, key]));
    }
}

async fn a_removed_value_is_absent_and_its_versions_start_again(db: &dyn Backend) {
    let set = async |expected| db.set("n", "k", expected, "value".into()).await.unwrap();
    assert!(set(0).await && set(1).await);
    for _ in 0..2 {
        db.edit("n", "k", Edit::Remove).await.unwrap();
        assert_eq!(db.get("n", "k").await.unwrap(), None);
        assert!(db.versions("n").await.unwrap().is_empty());
    }
    assert!(!set(2).await && set(0).await);
    assert_eq!(db.get("n", "k").await.unwrap().unwrap().version, 1);
}

async fn a_replacement_goes_by_the_value_and_not_by_its_version(db: &dyn Backend) {
    let replace = async |old: &str, new: Option<&str>| {
        let edit = Edit::Replace { old: old.to_owned(), new: new.map(str::to_owned) };
        db.edit("n", "k", edit).await.unwrap()
    };
    assert!(!replace("ada", Some("eve")).await);
    assert!(db.set("n", "k", 0, "ada".into()).await.unwrap());
    assert!(replace("ada", None).await);
    // It has the version again at which it was Ada's.
    assert!(db.set("n", "k", 0, "bob".into()).await.unwrap());
    assert!(!replace("ada", Some("eve")).await && !replace("ada", None).await);

    assert!(replace("bob", Some("eve")).await);
    let expected = Versioned { version: 2, value: "eve".to_owned() };
    assert_eq!(db.get("n", "k").await.unwrap(), Some(expected));
}

async fn removing_touches_no_other_key(db: &dyn Backend) {
    let places = [("n", "%"), ("n", "k"), ("n", "%\0"), ("m", "%")];
    for (namespace, key) in places {
        assert!(db.set(namespace, key, 0, String::new()).await.unwrap());
    }
    db.edit("n", "%", Edit::Remove).await.unwrap();
    for place in places {
        assert_eq!(db.get(place.0, place.1).await.unwrap().is_none(), place == ("n", "%"));
    }
}

async fn versions_lists_one_whole_namespace(db: &dyn Backend) {
    let writes = [("n", "k", 0), ("n", "k", 1), ("n", AWKWARD_TEXT, 0), ("nn", "other", 0)];
    for (namespace, key, expected) in writes {
        assert!(db.set(namespace, key, expected, String::new()).await.unwrap());
    }
    let mut versions = db.versions("n").await.unwrap();
    versions.sort();
    assert_eq!(versions, [(AWKWARD_TEXT.to_owned(), 1), ("k".to_owned(), 2)]);
    assert!(db.versions("%").await.unwrap().is_empty());
}
