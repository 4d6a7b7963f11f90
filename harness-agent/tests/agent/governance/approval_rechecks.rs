//! What stops a call that has been approved.

use harness_agent::{
    ApprovalStatus, ContextHook, Decision, HandlerError, Surface, testing::TestAgent,
};
use harness_core::Mount;

use super::{fixtures::*, stores::*};

on_every_store! {
    a_new_objection_stops_it_for_good,
    a_changed_capability_stops_it,
    only_the_revision_that_was_approved_runs,
    an_expired_approval_cannot_be_decided,
}

async fn a_new_objection_stops_it_for_good(place: Place) {
    let revoked = ContextHook::new(|_| async { Err(HandlerError::unauthenticated("Gone.")) });
    let objections: [(Mount, _); 4] = [
        (always("no", Decision::deny("No.")).into(), "POLICY_DENIED"),
        (hiding().into(), "CAPABILITY_NOT_FOUND"),
        (revoked.into(), "UNAUTHENTICATED"),
        (always("more", demand().of_type("manager")).into(), "APPROVAL_RESUME_MISMATCH"),
    ];
    let till = Till::open();
    let agent = place.agent(till.guarded()).await;
    for (objection, expected) in objections {
        let id = ask(&agent, 5).await;
        let objection = mount(&agent, objection).await;
        assert_eq!(outcome(approve(&agent, &id).await), expected);

        objection.dispose().await.unwrap();
        assert_eq!(outcome(approve(&agent, &id).await), "APPROVAL_CONSUMED");
    }
    assert_eq!(till.runs(), 0);
}

async fn a_changed_capability_stops_it(place: Place) {
    let till = Till::open();
    let changes = [
        (till.guarded().input_schema(requiring("order")), "INPUT_INVALID"),
        (till.guarded().expose([Surface::Agent]), "CAPABILITY_NOT_FOUND"),
        (constant("another", 1), "CAPABILITY_NOT_FOUND"),
    ];
    let before = place.agent(till.guarded()).await;
    for (changed, expected) in changes {
        let (id, after) = (ask(&before, 5).await, place.agent(changed).await);
        assert_eq!(outcome(approve(&after, &id).await), expected);
    }
    assert_eq!(till.runs(), 0);
}

async fn only_the_revision_that_was_approved_runs(place: Place) {
    let cases = [
        (Some("1"), Some("2"), "APPROVAL_RESUME_MISMATCH"),
        (Some("1"), None, "APPROVAL_RESUME_MISMATCH"),
        (None, Some("1"), "APPROVAL_RESUME_MISMATCH"),
        (Some("1"), Some("1"), "ok"),
        (None, None, "ok"),
    ];
    for (asked, decided, expected) in cases {
        let till = Till::open();
        let shop = |revision| match revision {
            Some(revision) => at_revision(revision, till.guarded()),
            None => till.guarded().into(),
        };
        let (before, after) = (place.agent(shop(asked)).await, place.agent(shop(decided)).await);
        let id = ask(&before, 5).await;

        assert_eq!(outcome(approve(&after, &id).await), expected);
        assert_eq!(till.runs(), usize::from(expected == "ok"));
    }
}

async fn an_expired_approval_cannot_be_decided(place: Place) {
    let till = Till::open();
    let agent = place.agent(till.guarded()).await;
    let id = ask(&agent, 5).await;

    place.pass(&agent, TWO_DAYS).await;

    assert_eq!((outcome(approve(&agent, &id).await), till.runs()), ("APPROVAL_EXPIRED", 0));
    assert_eq!(read_approval(&agent, &id).await.status, ApprovalStatus::Expired);
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    assert_ne!(ask(&agent, 5).await, id);
}

#[cfg(feature = "sqlite")]
mod edited_file {
    use super::*;
    use crate::stored_file::File;

    #[tokio::test]
    async fn a_changed_request_does_not_run() {
        let edits = [
            ("payload = json_set(payload, '$.input.amount', 5000)", "APPROVAL_INPUT_MISMATCH"),
            ("terms = json_set(terms, '$.actor.id', 'root')", "APPROVAL_RESUME_MISMATCH"),
            ("terms = json_set(terms, '$.capabilityId', 'other')", "APPROVAL_RESUME_MISMATCH"),
            ("terms = json_set(terms, '$.types', json('[]'))", "APPROVAL_RESUME_MISMATCH"),
        ];
        let (file, till) = (File::new().await, Till::open());
        let agent = host(&file.store, []).plugin(till.guarded()).start().await.unwrap();
        for (edit, expected) in edits {
            let id = ask(&agent, 5).await;
            file.execute(format!("UPDATE harness_executions SET {edit} WHERE id = '{id}'")).await;
            assert_eq!(outcome(approve(&agent, &id).await), expected, "{edit}");
        }

        let id = ask(&agent, 5).await;
        file.execute(format!(
            "UPDATE harness_executions SET status = 'approved', due_at = 0, \
             payload = json_set(payload, '$.state', 'ready') WHERE id = '{id}'"
        ))
        .await;
        assert_eq!(outcome(Ok(settled(&agent, &id).await)), "APPROVAL_RESUME_MISMATCH");
        assert_eq!(till.runs(), 0);
    }

    #[tokio::test]
    async fn a_damaged_approval_is_not_quoted_and_hides_no_other() {
        let file = File::new().await;
        let agent = host(&file.store, []).plugin(Till::open().guarded()).start().await.unwrap();
        let damaged = ask(&agent, 1).await;
        file.execute(r#"UPDATE harness_executions SET payload = '"SECRET"'"#).await;
        let sound = ask(&agent, 2).await;

        let error = approve(&agent, &damaged).await.unwrap_err();
        assert_eq!(
            (error.code(), error.to_string().contains("SECRET")),
            ("STORE_UNREADABLE", false)
        );
        let [listed] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
        assert_eq!(listed.id, sound);
    }
}
