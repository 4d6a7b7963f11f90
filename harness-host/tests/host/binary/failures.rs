//! What commonly goes wrong gives one clear message, and loses nothing.

use std::fs;

use serde_json::json;
use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use super::support::{Answer, ClosedPort, Home, Mock};

#[tokio::test]
async fn a_wrong_key_is_named_and_never_echoed() {
    const KEY: &str = "sk-wrong-0123456789";
    let mock = Mock::start().await;
    mock.script([(); 2].map(|()| Answer::Error(401, format!("Incorrect API key: {KEY}"))));
    let home = Home::using(&mock, "").with("KEY", KEY).with("HARNESS_LOG", "harness=trace");

    let flags = ["run", "hello", "--api-key-env", "KEY"];
    let run = home.without("HARNESS_LOG").run(&flags).await;
    run.assert_fails_saying(&["refused the API key", "401"]);
    run.assert_never_shows(KEY);
    assert_eq!(mock.last_request().headers["authorization"], format!("Bearer {KEY}"));

    let host = home.serve(&["--api-key-env", "KEY"]).await;
    let response = host.api.invoke("s", "1", "hello").await;
    response.assert_error(502, "refused the API key");
    assert!(!response.text.contains(KEY));
    assert_eq!(mock.requests().len(), 2, "a refused key is not worth a retry");
    assert_eq!(host.api.inputs("s").await, ["hello"]);
    host.stop().await.assert_never_shows(KEY);
    let database = fs::read(home.state("harness.db")).unwrap();
    assert!(!String::from_utf8_lossy(&database).contains(KEY));
}

#[tokio::test]
async fn an_unreachable_provider_is_named_and_the_input_is_kept() {
    let (mock, closed) = (Mock::start().await, ClosedPort::new());
    let home = Home::using(&mock, "agent.retries = 0");
    let run = home.run(&["run", "first try", "--session", "s", "--base-url", &closed.url()]).await;
    run.assert_fails_saying(&[&closed.url(), "refused"]);

    let host = home.serve(&["--base-url", &closed.url()]).await;
    host.api.invoke("s", "1", "second try").await.assert_error(502, &closed.url());
    home.run(&["run", "third try", "--session", "s"]).await.ok();
    assert_eq!(host.api.inputs("s").await, ["first try", "second try", "third try"]);
}

#[tokio::test]
async fn a_port_in_use_is_named_and_its_owner_is_undisturbed() {
    let home = Home::new();
    let host = home.serve(&[]).await;
    let second = home.run(&["serve", "--listen", host.api.address()]).await;
    second.assert_fails_saying(&[host.api.address(), "in use", "--listen"]);
    host.api.invoke("s", "1", "hello").await.ok();
}

/// Both commands refuse the database, and leave its bytes alone.
async fn assert_refused_unharmed(home: &Home, parts: &[&str]) {
    let before = fs::read(home.state("harness.db")).unwrap();
    let parts = [&["harness.db"], parts].concat();
    home.fail_to_serve(&[]).await.assert_fails_saying(&parts);
    home.run(&["run", "hello"]).await.assert_fails_saying(&parts);
    assert!(fs::read(home.state("harness.db")).unwrap() == before, "the file was changed");
}

#[tokio::test]
async fn a_corrupt_database_is_refused_and_left_alone() {
    let home = Home::new();
    home.run(&["run", "hello"]).await.ok();
    let whole = fs::read(home.state("harness.db")).unwrap();
    let not_a_database = "a shopping list\n".repeat(100).into_bytes();
    for damaged in [&not_a_database, &whole[..whole.len() / 2]] {
        home.write(home.state("harness.db"), damaged);
        assert_refused_unharmed(&home, &["corrupt", "backup"]).await;
    }
}

#[tokio::test]
async fn a_newer_database_is_refused_and_left_alone() {
    let home = Home::new();
    home.run(&["run", "hello"]).await.ok();
    let options = SqliteConnectOptions::new().filename(home.state("harness.db"));
    let mut database = options.connect().await.unwrap();
    let migration = sqlx::query("INSERT INTO harness_migrations VALUES (999, 0)");
    migration.execute(&mut database).await.unwrap();
    database.close().await.unwrap();
    assert_refused_unharmed(&home, &["format 999", "upgrade"]).await;
}

#[tokio::test]
async fn an_oversize_body_is_refused_by_the_name_of_its_limit() {
    let home = Home::new();
    let host = home.serve(&[]).await;
    host.api.invoke("s", "1", &"x".repeat(8 << 20)).await.assert_error(413, "request_body_bytes");
    assert_eq!(host.api.get("/api/v1/sessions").await.ok()["sessions"], json!([]));
    host.api.invoke("s", "1", "the id is still free").await.ok();

    home.configure("limits.request_body_bytes = 100");
    let invoked = home.serve(&[]).await.client(&["invoke", &"x".repeat(100)]).await;
    invoked.assert_fails_saying(&["100 bytes", "request_body_bytes"]);
}

/// A limit on the size of files stands in for the disk, since setting it needs no privilege.
#[cfg(target_os = "linux")]
mod full_disk {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    use crate::binary::support::{Home, Host, Mock, Point};

    fn set_disk_full(host: &Host, is_full: bool) {
        let usual = getrlimit(Resource::Fsize);
        let limit = if is_full { Rlimit { current: Some(0), ..usual } } else { usual };
        prlimit(Some(host.process.pid()), Resource::Fsize, limit).unwrap();
    }

    #[tokio::test]
    async fn new_turns_are_refused_until_there_is_room() {
        let mock = Mock::start().await;
        let home = Home::using(&mock, "");
        let mut host = home.serve(&[]).await;
        host.api.invoke("s", "1", "before").await.ok();

        set_disk_full(&host, true);
        host.api.invoke("s", "2", "during").await.assert_error(503, "database");
        host.process.stderr.wait_for("is the disk or a quota full?").await;
        assert_eq!(mock.requests().len(), 1, "a turn ran unlogged");
        assert_eq!(host.api.inputs("s").await, ["before"]);

        set_disk_full(&host, false);
        assert_eq!(host.api.invoke("s", "2", "during").await.answer(), "You said during");
        host.kill().await;
        assert_eq!(home.serve(&[]).await.api.inputs("s").await, ["before", "during"]);
    }

    #[tokio::test]
    async fn a_running_turn_is_not_called_done_and_goes_on_once_there_is_room() {
        let mock = Mock::start().await;
        let mut host = Home::using(&mock, "agent.lease_seconds = 1").serve(&[]).await;
        let hold = mock.hold_next(Point::BeforeHead);
        let running = host.api.begin("s", "1", "hello");
        hold.reached().await;

        set_disk_full(&host, true);
        drop(hold);
        running.await.unwrap().unwrap().assert_error(503, "database");
        host.process.stderr.wait_for("is the disk or a quota full?").await;

        set_disk_full(&host, false);
        host.api.logged("s", "turn.ended", 1).await;
        assert_eq!(host.api.invoke("s", "1", "hello").await.answer(), "You said hello");
        assert_eq!(host.api.inputs("s").await, ["hello"]);
    }
}
