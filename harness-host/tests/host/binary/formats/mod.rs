//! What a release stored opens whole in this one.
//!
//! Each folder of `tests/formats` has a database from each SQL store, as one format's first release
//! left it, and what that release answered about it. Never change one. After a migration, run these
//! tests with `HARNESS_RECORD_FORMAT=N` to add the folder `N`.

mod database;
mod first;
mod life;

use std::{env, fs, path::PathBuf};

use serde_json::Value;

use self::database::Database;

fn formats() -> PathBuf {
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats").into()
}

/// Gives what the release of that format answered about it.
async fn restore(database: &Database, format: u32) -> Value {
    let folder = formats().join(format.to_string());
    database.restore(&folder).await;
    let record = fs::read(folder.join(format!("{}.json", database.name()))).unwrap();
    serde_json::from_slice(&record).unwrap()
}

async fn every_format_opens(new: impl AsyncFn() -> Database) {
    let database = new().await;
    let (name, record) = (database.name(), life::live(&database).await);
    if let Ok(format) = env::var("HARNESS_RECORD_FORMAT") {
        let folder = formats().join(format);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{name}.json")), format!("{record:#}\n")).unwrap();
        database.save(&folder).await;
    }
    life::go_on(&database, &record).await;

    for format in 1..=database.format().await {
        let database = new().await;
        life::go_on(&database, &restore(&database, format).await).await;
    }
}

#[tokio::test]
async fn every_format_of_sqlite_opens() {
    every_format_opens(async || Database::sqlite()).await;
}

#[tokio::test]
async fn every_format_of_postgres_opens() {
    every_format_opens(Database::postgres).await;
}
