//! One tenant does its worst to the binary, while a second runs short turns.
//!
//! Each row has a new host. The PostgreSQL server is the one in `HARNESS_TEST_POSTGRES`.

mod inputs;
mod quiet;
mod readers;
mod scripts;
mod stage;
mod storage;

use futures::future::BoxFuture;
use harness_host::prelude::BoxError;

use self::stage::Stage;
use crate::binary::Database;

const MAX_MIB: u64 = 512;
const MAX_SLOWDOWN: f64 = 3.0;

/// It says what became of the loud tenant's requests.
type Row = fn(&Stage) -> BoxFuture<'_, Result<String, BoxError>>;

/// Each with the number of plugins that it needs.
const ROWS: [(&str, usize, Row); 16] = [
    ("small-objects", 1, |stage| Box::pin(inputs::small_objects(stage))),
    ("large-turns", 1, |stage| Box::pin(inputs::large_turns(stage))),
    ("uploads", 1, |stage| Box::pin(inputs::uploads(stage))),
    ("large-approvals", 1, |stage| Box::pin(inputs::large_approvals(stage))),
    ("all-turns", 1, |stage| Box::pin(inputs::all_turns(stage))),
    ("stalled-follower", 1, |stage| Box::pin(readers::stalled_follower(stage))),
    ("stalled-transcripts", 1, |stage| Box::pin(readers::stalled_transcripts(stage))),
    ("idle-streams", 1, |stage| Box::pin(readers::idle_streams(stage))),
    ("all-streams", 1, |stage| Box::pin(readers::all_streams(stage))),
    ("forks", 1, |stage| Box::pin(storage::forks(stage))),
    ("stateless", 1, |stage| Box::pin(storage::stateless(stage))),
    ("lists", 1, |stage| Box::pin(storage::lists(stage))),
    ("script-input", 1, |stage| Box::pin(scripts::input(stage))),
    ("script-cpu", scripts::BUSY_PLUGINS + 1, |stage| Box::pin(scripts::cpu(stage))),
    ("script-storage", 2, |stage| Box::pin(scripts::storage(stage))),
    ("script-log", 2, |stage| Box::pin(scripts::log(stage))),
];
const DATABASES: [(&str, Database); 2] =
    [("sqlite", Database::Sqlite), ("postgres", Database::Postgres)];

/// Plays the rows and the databases that are `chosen` by name, or all of a kind if none of it is.
pub(crate) async fn run(chosen: Vec<String>) -> Result<(), BoxError> {
    let (rows, databases) = (ROWS.map(|it| it.0), DATABASES.map(|it| it.0));
    let names = [&rows[..], &databases].concat();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("`{unknown}` is none of these: {}", names.join(", ")).into());
    }
    let is_named = |name: &&str| chosen.iter().any(|it| it == name);
    let is_chosen = |name: &str, kind: &[&str]| is_named(&name) || !kind.iter().any(is_named);

    println!(
        "| Row | Store | Peak memory | Turn before | Turn during | Errors | | The loud tenant |"
    );
    println!("|---|---|---:|---:|---:|---:|---|---|");
    let mut misses = 0;
    for (name, plugins, row) in ROWS.into_iter().filter(|it| is_chosen(it.0, &rows)) {
        for (store, database) in DATABASES.into_iter().filter(|it| is_chosen(it.0, &databases)) {
            let stage = Stage::start(database, plugins).await?;
            let before = stage.quiet.median_turn().await?;
            let outcome =
                row(&stage).await.map_err(|error| format!("{name} on {store}: {error}"))?;
            let (during, errors) = stage.quiet.stop().await?;
            let peak = stage.host.usage()?.peak_mib;
            let is_met =
                peak < MAX_MIB && errors.is_empty() && during <= before.mul_f64(MAX_SLOWDOWN);
            let (verdict, count) = (if is_met { "met" } else { "missed" }, errors.len());
            println!(
                "| {name} | {store} | {peak} MiB | {before:.1?} | {during:.1?} | {count} | {verdict} | {outcome} |"
            );
            errors.iter().take(1).for_each(|error| eprintln!("the second tenant got: {error}"));
            misses += usize::from(!is_met);
        }
    }
    if misses == 0 { Ok(()) } else { Err(format!("{misses} rows missed an aim").into()) }
}
