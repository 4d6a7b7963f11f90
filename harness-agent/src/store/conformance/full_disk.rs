//! SQLite on a small file system that really is full.

use std::{
    env, fs,
    io::{self, Read},
    path::{Path, PathBuf},
    process::Command,
};

use super::*;
use crate::Store;

const DISK: &str = "HARNESS_TEST_DISK";
const MARKER: &str = "MARKER";

/// An empty disk of 80 MiB. Mounting one needs a namespace, so this runs the calling test again in
/// one, and gives the disk only there.
fn small_disk() -> Option<PathBuf> {
    if let Some(disk) = env::var_os(DISK) {
        return Some(disk.into());
    }
    let folder = tempfile::tempdir().unwrap();
    let on_disk = || {
        let mount = format!(r#"mount -t tmpfs -o size=80m tmpfs "${DISK}" && exec "$@""#);
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &mount, "sh"]);
        command.env(DISK, folder.path());
        command
    };
    let test = std::thread::current().name().unwrap().to_owned();
    if !on_disk().arg("true").status().is_ok_and(|status| status.success()) {
        // Past the test harness's capture, so that it is seen.
        let note = format!("{test} is skipped: this system lets no user mount a tmpfs\n");
        io::Write::write_all(&mut io::stderr(), note.as_bytes()).unwrap();
        return None;
    }
    let run = on_disk().arg(env::current_exe().unwrap()).args(["--exact", &test]).output().unwrap();
    let report = String::from_utf8_lossy(&run.stdout);
    assert!(run.status.success() && report.contains("1 passed"), "{report}");
    None
}

/// Takes all the room that is left, as another program would.
fn fill(disk: &Path) {
    let mut file = fs::File::options().create(true).append(true).open(disk.join("other")).unwrap();
    let error = io::copy(&mut io::repeat(0).take(1 << 30), &mut file).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

/// Stores a finished turn in a new session, whose log is `commits` times `log`.
async fn store(db: &dyn Backend, id: &str, commits: usize, log: &[&str]) -> Stored<SessionNo> {
    let a = host("a");
    let lease = db.submit(&a, turn(id, id), 9).await?.into_lease().unwrap();
    for commit in 0..commits {
        db.append(&a, entries(lease, id, (commit * log.len()) as u64, log)).await?;
    }
    db.append(&a, ending(entries(lease, id, (commits * log.len()) as u64, &[]))).await?;
    Ok(lease.session)
}

fn has_marker(disk: &Path) -> bool {
    let files = ["db", "db-wal"].map(|name| fs::read(disk.join(name)).unwrap_or_default());
    files.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(MARKER))
}

#[tokio::test]
async fn a_database_that_has_filled_its_disk_deletes_and_takes_new_work() {
    let Some(disk) = small_disk() else { return };
    let opened = Store::sqlite(disk.join("db")).await.unwrap();
    let (db, text) = (&*opened.backend, "x".repeat(10_000));
    for round in 0..2 {
        let large = store(db, &format!("large {round}"), 20, &[&*text; 100]).await.unwrap();
        let mut names = (0..).map(|number| format!("small {round} {number}"));
        let mut small = Vec::new();
        while let Ok(session) = store(db, &names.next().unwrap(), 1, &[&*text; 30]).await {
            small.push(session);
        }
        assert_eq!(
            store(db, &names.next().unwrap(), 20, &[&*text; 100]).await,
            Err(StoreError::Full)
        );

        db.delete(large).await.unwrap();
        let new = store(db, &names.next().unwrap(), 15, &[&*text; 100]).await.unwrap();
        for session in small.into_iter().chain([new]) {
            assert_eq!(log(db, session).await[0], text);
            db.delete(session).await.unwrap();
        }
    }
}

#[tokio::test]
async fn on_a_disk_that_another_program_has_filled_a_delete_erases_all_and_makes_room() {
    let Some(disk) = small_disk() else { return };
    let opened = Store::sqlite(disk.join("db")).await.unwrap();
    let (db, text) = (&*opened.backend, "x".repeat(10_000));
    let (small, large) = (MARKER.repeat(100), MARKER.repeat((8 << 20) / MARKER.len()));
    let one = store(db, "one entry", 1, &[&large]).await.unwrap();
    let many = store(db, "many entries", 20, &[&*small; 1500]).await.unwrap();
    // Its pages are still only in the log, and the file has no room for them.
    let kept = store(db, "kept", 1, &[&*text; 200]).await.unwrap();
    fill(&disk);
    assert_eq!(store(db, "refused", 15, &[&*text; 100]).await, Err(StoreError::Full));

    db.delete(one).await.unwrap();
    fill(&disk);
    assert_eq!(db.delete_if_idle(many, Duration::ZERO).await, Ok(true));
    db.scrub().await;
    assert!(!has_marker(&disk));
    store(db, "new", 20, &[&*text; 100]).await.unwrap();
    assert_eq!(log(db, kept).await, [&*text; 200]);
}

#[tokio::test]
async fn a_store_opens_on_a_full_disk_and_deletes() {
    let Some(disk) = small_disk() else { return };
    let (opened, text) = (Store::sqlite(disk.join("db")).await.unwrap(), MARKER.repeat(1000));
    let session = store(&*opened.backend, "s", 40, &[&*text; 100]).await.unwrap();
    opened.close().await;
    fill(&disk);

    let opened = Store::sqlite(disk.join("db")).await.unwrap();
    opened.backend.delete(session).await.unwrap();
    assert!(!has_marker(&disk));
    store(&*opened.backend, "new", 30, &[&*text; 100]).await.unwrap();
}
