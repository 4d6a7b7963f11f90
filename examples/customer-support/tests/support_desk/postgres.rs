//! Several replicas. Each test starts a server of its own.

use std::process::Command;

use customer_support::shop::Database;
use futures::future::join_all;
use harness_host::prelude::*;
use serde_json::json;
use tempfile::TempDir;

use crate::office::Office;

/// Gives what the command printed, if it succeeded.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{printed}{errors}");
    printed
}

struct Server(TempDir);

impl Server {
    fn command(&self, action: &str) -> Command {
        let mut command = Command::new("../../scripts/postgres");
        command.arg(action).arg(self.0.path());
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.command("remove").status().ok();
    }
}

#[test]
fn the_demonstration_refunds_once() {
    let binary = env!("CARGO_BIN_EXE_customer-support");
    let story = run(Command::new("./demo").env("CUSTOMER_SUPPORT", binary));
    for line in [
        "The application's migrations: tables, demo data, sign-ins",
        "Harness's, beside them: applied",
        "The two answers: ok APPROVAL_CONSUMED",
        "Assistant: I have refunded $750.00 on order 1002.",
        "Refunds (order, cents): 1002 75000",
    ] {
        assert!(story.contains(line), "`{line}` is not in:{story}");
    }
}

#[tokio::test]
async fn replicas_start_together_and_their_refunds_never_exceed_the_order() {
    let server = Server(TempDir::new().unwrap());
    let url = run(&mut server.command("start"));
    let replicas = join_all((0..3).map(|_| async {
        let database = Database::open(url.trim()).await.unwrap();
        let Database::Postgres(pool) = database.clone() else { panic!("it is not on PostgreSQL") };
        Office::on(database, Store::postgres_pool(pool).await.unwrap()).await
    }))
    .await;

    let refunds = replicas.iter().cycle().take(24).map(|it| it.refund("sam", 1001, 5000));
    let answers = join_all(refunds).await;
    assert_eq!(answers.iter().filter(|answer| answer.code().is_none()).count(), 2);
    assert_eq!(replicas[0].refunded(1001).await, 10_000);

    // The queries that neither this nor the demonstration has run on PostgreSQL yet.
    let office = &replicas[1];
    assert_eq!(office.desk("sam").await.refunds().await.unwrap().len(), 2);
    assert_eq!(office.data("sam", "customers.search", json!({ "name": "pat" })).await[0]["id"], 2);
    office.data("sam", "cases.escalate", json!({ "orderId": 1004, "reason": "Torn" })).await;
    let held = office.call("sam", "messages.send", json!({ "customerId": 2, "body": "Hi" })).await;
    assert_eq!(office.approve("sam", &held).await.unwrap().outcome.unwrap().code(), None);
}
