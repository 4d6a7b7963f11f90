//! What governance needs of a history outlasts its summary.

use std::future::ready;

use harness_agent::{
    Capability, Demand, HandlerError, NoInput,
    testing::{Script, TestAgent},
};
use serde_json::json;

use super::small::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_pending_approval_stays_in_view_until_it_is_resolved() {
    for model in Small::both(1500) {
        let host = model.host().configure(|settings| settings.history_cache_bytes = 0);
        let agent = host.start().await.unwrap();
        model.will_answer([pay("Ada")]);
        agent.say("pay").await.unwrap();
        let id = agent.pending(&TestAgent::approver()).await.unwrap().remove(0).id;
        for _ in 0..2 {
            outgrow(&agent).await;
            let line = format!(r#"[Approval {id} is pending: pay {{"to":"Ada"}}]"#);
            assert_eq!(model.seen().concat().matches(&line).count(), 1);
        }

        agent.approve_all(&TestAgent::approver()).await.unwrap();
        agent.idle().await;
        let outcome = model.seen().into_iter().nth_back(1).unwrap();
        assert!(outcome.contains(&id) && outcome.contains(r#""data":"Ada""#), "{outcome}");
        outgrow(&agent).await;
        assert!(!model.seen().concat().contains("is pending"));
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn more_approvals_than_the_context_holds_are_counted() {
    for model in Small::both(1500) {
        let agent = model.host().start().await.unwrap();
        for payee in 0..60 {
            model.will_answer([pay(&words(&payee.to_string(), 100))]);
            agent.say("pay").await.unwrap();
        }
        outgrow(&agent).await;

        let (seen, pending) = (model.seen().concat(), agent.pending(&TestAgent::approver()).await);
        assert!(seen.contains(&pending.unwrap()[59].id));
        let older = 60 - seen.matches(" is pending: ").count();
        assert!(seen.contains(&format!("[Older approvals that are pending: {older}]")), "{seen}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_approved_calls_outcome_may_be_longer_than_the_context() {
    for is_late in [false, true] {
        let model = Small::new(1500, false);
        let dump = constant("dump", words("rows", 20_000)).approval(Demand::new("Always."));
        let agent = model.host().plugin(dump).start().await.unwrap();
        model.will_answer([calls(&["dump"])]);
        agent.say("dump").await.unwrap();
        if is_late {
            agent.say("meanwhile").await.unwrap();
        }
        agent.approve_all(&TestAgent::approver()).await.unwrap();
        agent.idle().await;

        assert_eq!(logged(&agent, "model.answer").await.len(), 2 + usize::from(is_late));
        assert!(model.summarised().contains("rows"));
        model.check(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_doubt_outlasts_summaries() {
    let model = Small::new(1500, true);
    let send = Capability::write("send", "Sends.", |_: NoInput, _| {
        ready(Err::<(), _>(HandlerError::outcome_unknown()))
    });
    let host = model.host().plugin(exposed(send));
    let agent = host.configure(|settings| settings.history_cache_bytes = 0).start().await.unwrap();
    for pending in [0, 1] {
        model.will_answer([Script::call("send", json!({}))]);
        agent.say("send").await.unwrap();
        assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap().len(), pending);
        outgrow(&agent).await;
        outgrow(&agent).await;
    }
}
