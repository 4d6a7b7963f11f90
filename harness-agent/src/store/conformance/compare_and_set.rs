use serde_json::{Value, json, value::RawValue};

use super::on_every_store;
use crate::Store;

on_every_store! {
    |store| &store;
    it_compares_json_and_tells_null_from_absent,
    it_loses_no_update,
}

async fn it_compares_json_and_tells_null_from_absent(store: &Store) {
    let values = store.values("n");
    let swap = async |expected: Option<Value>, value: Option<Value>| {
        values.compare_and_set("k", expected.as_ref(), value.as_ref()).await.unwrap()
    };
    assert!(swap(None, None).await && !swap(Some(Value::Null), Some(json!(1))).await);
    assert!(swap(None, Some(Value::Null)).await);
    assert!(!swap(None, None).await && !swap(None, Some(json!(1))).await);
    assert!(swap(Some(Value::Null), None).await);

    let spelled = RawValue::from_string(r#"{ "b": "\u0000", "a": 1 }"#.to_owned()).unwrap();
    assert!(values.set("k", 0, &spelled).await.unwrap());
    assert!(!swap(Some(json!({ "a": 1 })), None).await);
    assert!(swap(Some(json!({ "a": 1, "b": "\0" })), Some(json!(2))).await);
    assert_eq!(values.get("k").await, Ok(Some((2, 2))));
}

async fn it_loses_no_update(store: &Store) {
    let values = store.values("n");
    let add_one = async || {
        loop {
            let seen = values.get::<u32>("k").await.unwrap().map(|(_, count)| count);
            let next = seen.unwrap_or(0) + 1;
            if values.compare_and_set("k", seen.as_ref(), Some(&next)).await.unwrap() {
                break;
            }
        }
    };
    futures::future::join_all((0..10).map(|_| add_one())).await;
    assert_eq!(values.get("k").await, Ok(Some((10, 10))));
}
