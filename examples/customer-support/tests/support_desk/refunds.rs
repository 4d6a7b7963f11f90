//! Who may refund how much, and that it is paid once.

use std::time::Duration;

use customer_support::{assistant::Scripted, shop::Cents};
use futures::future::join_all;
use harness_host::{
    agent::{AuditKind, ErrorCode, testing::Script},
    prelude::*,
};
use serde_json::json;

use crate::office::{Office, refusal};

#[tokio::test]
async fn a_refund_needs_its_permission() {
    let office = Office::open().await;
    for user in ["tia", "cal"] {
        assert_eq!(office.refund(user, 1001, 1).await.code(), Some(ErrorCode::PolicyDenied));
    }
    assert_eq!(office.refunded(1001).await, 0);
}

#[tokio::test]
async fn up_to_500_is_paid_at_once() {
    let office = Office::open().await;
    assert_eq!(office.refund("sam", 1003, 50_000).await.code(), None);
    assert_eq!(office.refunded(1003).await, 50_000);
}

#[tokio::test]
async fn over_500_waits_for_a_manager() {
    for cents in [50_001, 499_999] {
        let office = Office::open().await;
        let held = office.refund("sam", 1003, cents).await;
        assert_eq!(office.refunded(1003).await, 0);

        let outcome = office.approve("mia", &held).await.unwrap().outcome.unwrap();
        assert_eq!(outcome.into_result().unwrap()["approvedBy"], "mia");
        assert_eq!(office.refunded(1003).await, cents);
    }
}

#[tokio::test]
async fn from_5000_even_a_manager_is_denied() {
    let office = Office::open().await;
    for cents in [500_000, i64::MAX] {
        assert_eq!(office.refund("mia", 1003, cents).await.code(), Some(ErrorCode::PolicyDenied));
    }
    assert_eq!(office.refunded(1003).await, 0);
}

#[tokio::test]
async fn an_amount_is_a_positive_number_of_whole_cents() {
    let office = Office::open().await;
    for amount in [json!(0), json!(-100), json!(12.5), json!("100"), json!(null)] {
        let input = json!({ "orderId": 1003, "amountCents": amount });
        let refused = office.call("sam", "orders.refund", input).await;
        assert_eq!(refused.code(), Some(ErrorCode::InputInvalid), "{amount}");
    }
}

#[test]
fn dollars_are_read_exactly_or_not_at_all() {
    for (text, cents) in [("750", 75_000), ("$4,999.99", 499_999), ("0.5", 50), ("0.07", 7)] {
        assert_eq!(Cents::from_dollars(text), Some(Cents(cents)), "{text}");
    }
    for text in ["", "$", "-5", "7,50", "1.005", "1e3", "99999999999999999999"] {
        assert_eq!(Cents::from_dollars(text), None, "{text}");
    }
}

#[tokio::test]
async fn only_another_manager_of_the_organisation_approves() {
    let office = Office::open().await;
    let held = office.refund("mia", 1002, 75_000).await;
    for (user, code) in
        [("mia", "APPROVAL_SELF_APPROVAL"), ("sam", "FORBIDDEN"), ("gia", "NOT_FOUND")]
    {
        assert_eq!(office.approve(user, &held).await.unwrap_err().code(), code, "{user}");
    }
    office.approve("max", &held).await.unwrap();
    assert_eq!(office.approve("max", &held).await.unwrap_err().code(), "APPROVAL_CONSUMED");
    assert_eq!(office.refunded(1002).await, 75_000);
}

#[tokio::test]
async fn a_request_that_is_left_for_a_day_expires() {
    let office = Office::open().await;
    let held = office.refund("sam", 1002, 75_000).await;
    office.agent.advance_clock(Duration::from_hours(25)).await.unwrap();
    assert_eq!(office.approve("mia", &held).await.unwrap_err().code(), "APPROVAL_EXPIRED");
    assert_eq!(office.refunded(1002).await, 0);
}

#[tokio::test]
async fn the_conversation_hears_of_a_rejection() {
    let office = Office::open().await;
    let agent = &office.agent;
    agent.model().push([
        Script::call("orders_refund", json!({ "orderId": 1002, "amountCents": 75_000 })),
        Script::text("It was turned down."),
    ]);
    agent.ask(TurnRequest::new(office.actor("sam").await, "Refund the tent.")).await.unwrap();
    agent.reject_all(&office.actor("mia").await).await.unwrap();
    agent.idle().await;

    assert!(agent.model().last_message().contains("APPROVAL_REJECTED"));
    assert_eq!(office.refunded(1002).await, 0);
}

#[tokio::test]
async fn the_scripted_model_reports_a_refund_that_is_approved_after_other_talk() {
    let office = Office::open().await;
    let route = ModelRoute::new("demo", "scripted", Scripted);
    let (id, agent, sam) = (route.id().clone(), &office.agent, office.actor("sam").await);
    agent.kernel().mount(route).unwrap().ready().await.unwrap();
    let request = |text| TurnRequest::new(sam.clone(), text).session("tent").route(id.clone());
    let job = agent.start(request("refund 750 on order 1002")).await.unwrap();
    agent.ask(request("orders")).await.unwrap();
    agent.approve_all(&office.actor("mia").await).await.unwrap();

    let reply = job.finish_job().await.unwrap();
    assert_eq!(reply.message.content, "I have refunded $750.00 on order 1002.");
}

#[tokio::test]
async fn what_cannot_be_paid_is_refused_and_no_manager_is_asked() {
    let office = Office::open().await;
    for (order, cents, reason) in [
        (1001, 12_001, "Only $120.00 is left to refund."),
        (1002, 180_001, "Only $1800.00 is left to refund."),
        (1004, 100, "The payment is disputed with the bank."),
    ] {
        let answer = refusal(office.refund("sam", order, cents).await);
        assert_eq!(answer, format!("EXECUTION_FAILED: {reason}"));
    }
    assert_eq!(office.agent.pending(&office.actor("mia").await).await.unwrap(), []);
    assert_eq!(office.desk("sam").await.refunds().await.unwrap(), []);
}

#[tokio::test]
async fn refunds_that_race_never_exceed_the_order() {
    let office = Office::open().await;
    let answers = join_all((0..12).map(|_| office.refund("sam", 1001, 5000))).await;
    assert_eq!(answers.iter().filter(|answer| answer.code().is_none()).count(), 2);
    assert_eq!(office.refunded(1001).await, 10_000);
}

#[tokio::test]
async fn the_payment_code_gets_the_calls_key_and_pays_once_for_it() {
    let office = Office::open().await;
    assert_eq!(office.refund("sam", 1001, 12_000).await.code(), None);
    let records = office.agent.audit_records();
    let key = &records.iter().find(|it| it.kind == AuditKind::Started).unwrap().execution_id;

    // As after a crash. With any other key, nothing would be left to refund.
    let desk = office.desk("sam").await;
    let repeat = desk.refund(key, 1001, Cents(12_000), None).await.unwrap();
    assert_eq!(desk.refunds().await.unwrap(), [repeat]);
    assert_eq!(office.refunded(1001).await, 12_000);
}
