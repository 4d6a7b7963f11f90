//! What is offered where, and that no organisation reaches another.

use harness_host::{agent::ErrorCode, prelude::*};
use serde_json::json;

use crate::office::{Office, refusal};

#[tokio::test]
async fn there_are_nine_capabilities_and_only_the_reads_are_on_mcp() {
    let office = Office::open().await;
    let mut table = Vec::new();
    for it in office.agent.catalog() {
        let mcp = if it.expose.contains(&Surface::Mcp) { " mcp" } else { "" };
        table.push(format!("{} {} {}{mcp}", it.id, it.side_effect, it.risk));
    }
    table.sort();
    let expected = [
        "approval_status read low mcp", // Harness's own
        "cases.escalate write medium",
        "customers.get read high mcp",
        "customers.search read medium mcp",
        "deferred_result read low mcp", // Harness's own
        "messages.draft none low",
        "messages.send external high",
        "orders.checkRefundEligibility read low mcp",
        "orders.get read low mcp",
        "orders.list read low mcp",
        "orders.refund write high",
    ];
    assert_eq!(table, expected);
}

#[tokio::test]
async fn another_organisations_rows_do_not_exist() {
    let office = Office::open().await;
    for (id, input, what) in [
        ("customers.get", json!({ "customerId": 1 }), "customer 1"),
        ("orders.get", json!({ "orderId": 1002 }), "order 1002"),
        ("orders.checkRefundEligibility", json!({ "orderId": 1002 }), "order 1002"),
        ("orders.refund", json!({ "orderId": 1002, "amountCents": 100 }), "order 1002"),
        ("orders.refund", json!({ "orderId": 1002, "amountCents": 75_000 }), "order 1002"),
        ("messages.send", json!({ "customerId": 1, "body": "Hello" }), "customer 1"),
        ("cases.escalate", json!({ "orderId": 1002, "reason": "Torn" }), "order 1002"),
    ] {
        let answer = refusal(office.call("gia", id, input).await);
        assert_eq!(answer, format!("EXECUTION_FAILED: There is no {what}."), "{id}");
    }
    assert_eq!(office.refunded(1002).await, 0);
}

#[tokio::test]
async fn lists_hold_only_the_organisations_own() {
    let office = Office::open().await;
    let found = office.data("gil", "customers.search", json!({ "name": "Example" })).await;
    assert_eq!(found, json!([{ "id": 3, "name": "Eli Example" }]));

    let orders = office.data("gil", "orders.list", json!({})).await;
    assert_eq!((&orders[0]["id"], orders.get(1)), (&json!(2001), None));
    assert_eq!(office.data("gil", "orders.list", json!({ "customerId": 1 })).await, json!([]));

    assert_eq!(office.refund("sam", 1001, 100).await.code(), None);
    assert_eq!(office.desk("gil").await.refunds().await.unwrap(), []);
}

#[tokio::test]
async fn a_requester_who_is_demoted_or_moves_meanwhile_gets_no_refund() {
    for (change, code) in [
        ("UPDATE users SET job = 'trainee' WHERE id = 'sam'", ErrorCode::PolicyDenied),
        ("UPDATE users SET organisation_id = 'globex' WHERE id = 'sam'", ErrorCode::Forbidden),
        ("DELETE FROM users WHERE id = 'sam'", ErrorCode::Forbidden),
    ] {
        let office = Office::open().await;
        let held = office.refund("sam", 1002, 75_000).await;
        sqlx::query(change).execute(office.pool()).await.unwrap();

        let outcome = office.approve("mia", &held).await.unwrap().outcome.unwrap();
        assert_eq!(outcome.code(), Some(code), "{change}");
        assert_eq!(office.refunded(1002).await, 0);
    }
}
