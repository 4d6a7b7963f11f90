//! What every [`Backend`] must do. Each case runs against each store.

mod attachments;
mod audit;
mod compare_and_set;
mod counters;
mod drafts;
mod executions;
#[cfg(all(feature = "sqlite", target_os = "linux"))]
mod full_disk;
mod inbox;
mod leases;
mod marks;
mod postgres;
mod pruning;
mod quotas;
mod races;
mod sessions;
mod sharing;
#[cfg(feature = "sqlite")]
mod sqlite;
mod text;
mod values;

use std::time::Duration;

use super::{backend::*, governance::*};

/// Makes a test for each store out of each named `async fn(&dyn Backend)`, or of each that
/// takes what a leading `|store| …;` gives.
macro_rules! on_every_store {
    ($($case:ident),+ $(,)?) => {
        on_every_store! { |store| &*store.backend; $($case),+ }
    };
    (|$store:ident| $subject:expr; $($case:ident),+ $(,)?) => {
        mod memory {$(
            #[tokio::test]
            async fn $case() {
                let $store = crate::Store::memory();
                super::$case($subject).await;
            }
        )+}

        #[cfg(feature = "sqlite")]
        mod sqlite {$(
            #[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                let $store = crate::Store::sqlite(folder.path().join("store.db")).await.unwrap();
                super::$case($subject).await;
                $store.close().await;
            }
        )+}

        mod postgres {$(
            #[tokio::test]
            async fn $case() {
                let schema = crate::testing::ScratchSchema::create().await;
                let $store = crate::Store::postgres(schema.url()).await.unwrap();
                super::$case($subject).await;
                $store.close().await;
            }
        )+}
    };
}
use on_every_store;

const AWKWARD_TEXT: &str = "a\0b '@now' $1 \"%_\\ \r\n \u{feff}🦀";
/// As awkward as an id or a payload can be: neither has a raw NUL.
const AWKWARD_JSON: &str = "\"a\\u0000b '@now' $1 \\\"%_\\\\ \\r\\n \u{feff}🦀\"";

fn host(id: &str) -> Host {
    Host { id: id.into(), lease: Duration::from_secs(3600) }
}

/// Its leases lapse as they are granted, so no case has to wait.
fn lapsing(id: &str) -> Host {
    Host { lease: Duration::ZERO, ..host(id) }
}

fn owner(tenant: Option<&str>, actor: &str) -> Owner {
    Owner { tenant: tenant.map(str::to_owned), actor: actor.to_owned() }
}

fn ada() -> Owner {
    owner(None, "ada")
}

/// One of Ada's turns, with `id` as both its invocation id and its turn id.
fn turn(session_id: &str, id: &str) -> NewTurn {
    NewTurn {
        owner: ada(),
        session_id: session_id.to_owned(),
        title: format!("title of {id}"),
        invocation_id: id.to_owned(),
        turn_id: id.to_owned(),
        fingerprint: format!("fingerprint of {id}"),
        request: format!("request of {id}"),
        attached: false,
        kind: TurnKind::Prompt,
        ticket: None,
    }
}

fn attached(session_id: &str, id: &str) -> NewTurn {
    NewTurn { attached: true, ..turn(session_id, id) }
}

async fn accept(db: &dyn Backend, host: &Host, turn: NewTurn) -> (TurnRow, Option<SessionLease>) {
    match db.submit(host, turn, 100).await.unwrap() {
        Submitted::Claimed { row, lease, .. } => (row, Some(lease)),
        Submitted::Accepted(row, lease) => (row, lease),
        refused => panic!("not accepted: {refused:?}"),
    }
}

/// Submits a turn to an idle session, and marks it as running.
async fn begin(db: &dyn Backend, host: &Host, turn: NewTurn) -> SessionLease {
    let lease = accept(db, host, turn).await.1.unwrap();
    db.next(host, lease).await.unwrap().unwrap();
    lease
}

fn entries(lease: SessionLease, turn_id: &str, after_seq: u64, entries: &[&str]) -> Append {
    Append {
        lease,
        turn_id: turn_id.into(),
        after_seq,
        entries: entries.iter().map(|text| text.to_string().into()).collect(),
        drafts: Drafts::Keep,
        summary_seq: None,
        outcomes: Vec::new(),
        unless_cancelled: false,
        frees_lease: false,
        counters: Vec::new(),
        audit: Vec::new(),
    }
}

fn ending(append: Append) -> Append {
    Append { outcomes: vec![(append.turn_id.to_string(), "done".to_owned())], ..append }
}

async fn write(db: &dyn Backend, host: &Host, append: Append) {
    assert!(matches!(db.append(host, append).await.unwrap(), Appended::Stored { .. }));
}

async fn log(db: &dyn Backend, session: SessionNo) -> Vec<String> {
    db.read(session, 0, 1000).await.unwrap().unwrap()
}

async fn outcome(db: &dyn Backend, id: &str) -> Option<String> {
    db.turn(&ada(), id).await.unwrap().unwrap().outcome
}

fn record(body: &str) -> AuditRow {
    let (execution_id, body) = (body.to_owned(), body.to_owned());
    AuditRow { owner: ada(), line: AuditLine { capability_id: None, execution_id, body } }
}

async fn audited(db: &dyn Backend) -> Vec<String> {
    let rows = db.audit(None, &AuditFilter::default(), 0, 99).await.unwrap();
    rows.into_iter().map(|(_, line)| line.body).collect()
}
