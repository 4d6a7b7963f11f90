//! The database crashes under load, and comes back.

use std::{
    cell::Cell,
    fs,
    process::{Command, Output},
    time::Duration,
};

use futures::future::join_all;
use tempfile::TempDir;

use crate::binary::support::{Api, Home, Mock, assert_has, eventually};

/// A server of this test's own.
struct Server(TempDir);

impl Server {
    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres"));
        command.arg(action).arg(self.0.path());
        command
    }

    async fn run(&self, action: &str) -> String {
        let output = tokio::process::Command::from(self.command(action)).output().await;
        let Output { status, stdout, stderr } = output.unwrap();
        assert!(status.success(), "{action}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap().trim().to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.command("remove").output().ok();
    }
}

/// It counts aloud in its own session, through each host in turn, and repeats only what failed.
struct Client {
    session: &'static str,
    acknowledged: Cell<usize>,
    refused: Cell<bool>,
}

impl Client {
    async fn count(&self, hosts: [&Api; 2], is_over: &Cell<bool>) {
        for api in hosts.iter().cycle() {
            let number = self.acknowledged.get();
            let id = format!("{}-{number}", self.session);
            let response = api.invoke(self.session, &id, &number.to_string()).await;
            if response.status == 200 {
                assert_eq!(response.answer(), format!("You said {number}"));
                self.acknowledged.set(number + 1);
                if is_over.get() {
                    return;
                }
            } else {
                response.assert_error(503, "the database is unavailable");
                assert_has(&response.text, "STORE_UNAVAILABLE");
                self.refused.set(true);
            }
        }
    }
}

async fn until_each_has_more_answers(clients: &[Client]) {
    let goals: Vec<_> = clients.iter().map(|client| client.acknowledged.get() + 4).collect();
    let are_there = || clients.iter().zip(&goals).all(|(it, goal)| it.acknowledged.get() >= *goal);
    eventually("more answers", async || are_there().then_some(())).await;
}

#[tokio::test]
async fn requests_fail_clearly_then_hosts_recover_and_nothing_acknowledged_is_lost() {
    let (server, mock) = (Server(TempDir::new().unwrap()), Mock::start().await);
    let flags = ["--database", &server.run("start").await];
    let home = Home::using(&mock, "agent.lease_seconds = 3");
    let (left, right) = tokio::join!(home.serve(&flags), home.serve(&flags));
    let clients = ["a", "b", "c", "d", "e", "f"].map(|session| Client {
        session,
        acknowledged: Cell::new(0),
        refused: Cell::new(false),
    });
    let is_over = Cell::new(false);

    let load = join_all(clients.iter().map(|it| it.count([&left.api, &right.api], &is_over)));
    let outage = async {
        until_each_has_more_answers(&clients).await;
        server.run("crash").await;
        let (read, health) =
            tokio::join!(left.api.get("/api/v1/sessions"), right.api.get("/health"));
        read.assert_error(503, "the database is unavailable");
        health.ok();
        let are_refused = async || clients.iter().all(|it| it.refused.get()).then_some(());
        eventually("each client to be refused", are_refused).await;

        server.run("start").await;
        until_each_has_more_answers(&clients).await;
        is_over.set(true);
    };
    tokio::join!(load, outage);

    for Client { session, acknowledged, .. } in clients {
        let numbers: Vec<_> = (0..acknowledged.get()).map(|number| number.to_string()).collect();
        assert_eq!(left.api.inputs(session).await, numbers);
        let log = right.api.log(session).await;
        assert_eq!(log.iter().filter(|it| it["type"] == "turn.ended").count(), numbers.len());
    }
    tokio::join!(left.stop(), right.stop());
}

#[tokio::test]
async fn a_keyed_call_and_its_repeat_agree_after_an_outage_longer_than_a_lease() {
    const LEASE: Duration = Duration::from_secs(4);
    let (server, mock, home) = (Server(TempDir::new().unwrap()), Mock::start().await, Home::new());
    let (url, lease) = (server.run("start").await, LEASE.as_secs().to_string());
    let flags = ["--state", ".", "--base-url", mock.url(), "--database", &url];
    let stall = ["--lease-seconds", &lease, "--stall", "in write", "--resumes"];
    let mut host = home.serve_fixture("ledger_host", &[flags.as_slice(), &stall].concat()).await;

    let outage = async {
        host.process.stdout.wait_for("stalled").await;
        server.run("crash").await;
        home.write("current/go", "");
        // The length of the outage is the case itself, and no wait for something to happen.
        tokio::time::sleep(LEASE).await;
        server.run("start").await;
    };
    let (first, ()) = tokio::join!(host.api.call_once("write", "key"), outage);
    let repeat = eventually("the repeat to be answered", async || {
        Some(host.api.call_once("write", "key").await).filter(|it| it.status != 503)
    });
    let repeat = repeat.await;
    match first.status {
        // On a busy machine the outage can outlast the host's tries. Then it has promised nothing.
        503 => assert_has(&first.text, "STORE_UNAVAILABLE"),
        _ => assert_eq!(first.ok(), repeat.ok()),
    }
    assert_eq!(fs::read_to_string(home.path("current/ledger")).unwrap().lines().count(), 1);
}
