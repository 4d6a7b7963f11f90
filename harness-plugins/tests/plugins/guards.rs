//! Changing a plugin must not get a call past an approval or a policy.

use std::sync::atomic::Ordering;

use harness_agent::{ErrorCode, testing::TestAgent};
use harness_plugins::{Change, Outcome};
use serde_json::json;

use crate::support::Site;

#[tokio::test]
async fn an_approval_runs_only_the_revision_that_asked_for_it() {
    let site = Site::new();
    site.put("a", 1, "");
    let host = site.start().await;
    for (version, expected) in [(1, Ok(json!(1))), (2, Err(ErrorCode::ApprovalResumeMismatch))] {
        assert_eq!(host.answer("a.send").await, Err(ErrorCode::ApprovalPending));
        site.put("a", version, "");
        host.change("a", Change::Update).await;
        let approval = host.approve_all(&TestAgent::approver()).await.unwrap().remove(0);
        assert_eq!(approval.outcome.unwrap().into_result().map_err(|it| it.code), expected);
    }
}

#[tokio::test]
async fn a_policy_outlasts_a_failed_update_and_a_failed_start_up() {
    let site = Site::new();
    site.put("a", 1, "guards = true\nload = 'fragile'");
    let host = site.start_durable().await;
    site.put("a", 2, "load = 'fails'");
    assert_eq!(host.attempt("a", Change::Update).await, Outcome::Failed);
    assert_eq!(host.answer("app.secret").await, Err(ErrorCode::PolicyDenied));

    site.controls.is_broken.store(true, Ordering::SeqCst);
    let host = site.restart(host).await;
    assert_eq!(host.answer("app.secret").await, Err(ErrorCode::PolicyFailed));
    site.controls.is_broken.store(false, Ordering::SeqCst);
    host.change("a", Change::Enable).await;
    assert_eq!(host.answer("app.secret").await, Err(ErrorCode::PolicyDenied));
}

#[tokio::test]
async fn hooks_that_have_never_loaded_refuse_calls_until_they_are_disabled() {
    let site = Site::new();
    site.put("a", 1, "load = 'fails'\n[permissions]\nhooks = true");
    let host = site.start().await;
    assert_eq!(host.answer("app.secret").await, Err(ErrorCode::PolicyFailed));
    host.change("a", Change::Disable).await;
    assert_eq!(host.answer("app.secret").await, Ok(json!(42)));
}

#[tokio::test]
async fn hooks_that_are_gained_while_disabled_count() {
    let site = Site::new();
    site.put("a", 1, "");
    let host = site.start().await;
    host.change("a", Change::Disable).await;
    site.put("a", 2, "load = 'fails'\n[permissions]\nhooks = true");
    host.change("a", Change::Update).await;
    assert_eq!(host.attempt("a", Change::Enable).await, Outcome::Failed);
    assert_eq!(host.answer("app.secret").await, Err(ErrorCode::PolicyFailed));
}
