//! A summary is all that a host needs of what came before it.

use harness_agent::{model::ModelRequest, testing::TestAgent};

use super::small::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_cold_host_sends_what_a_warm_one_does() {
    for is_stated in [true, false] {
        let mut runs = Vec::new();
        for cache in [0, 1 << 20] {
            let model = Small::new(1500, is_stated);
            let host = model.host().configure(|settings| settings.history_cache_bytes = cache);
            let agent = host.start().await.unwrap();
            for turn in 0..40 {
                model.will_answer(vec![fetch([turn * 30]); turn % 4]);
                agent.say(&words("input", turn * 10)).await.unwrap();
            }
            model.check(&agent).await;
            // Ids differ between runs, and their lengths do not.
            let sizes = |request: &ModelRequest| {
                Vec::from_iter(request.messages.iter().map(|it| it.content().len()))
            };
            runs.push(Vec::from_iter(model.sent().iter().map(sizes)));
        }
        assert_eq!(runs[0], runs[1]);
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_cold_host_reads_nothing_before_the_last_summary_of_a_session_or_its_fork() {
    let (file, model) = (crate::stored_file::File::new().await, Small::new(1500, true));
    let host = model.host().store(file.store.clone());
    let agent = host.configure(|settings| settings.history_cache_bytes = 0).start().await.unwrap();
    outgrow(&agent).await;
    outgrow(&agent).await;
    let fork = session(&agent).await.fork(None).await.unwrap();
    let (seen, seq) = (model.seen(), logged(&agent, "summary").await[1]["seq"].clone());
    file.execute(format!("UPDATE harness_events SET body = 'junk' WHERE seq < {seq}")).await;

    for id in [TestAgent::SESSION, &fork] {
        agent.ask(TestAgent::request("next").session(id)).await.unwrap();
        assert_eq!(model.seen(), [&seen[..], &["done".into(), "next".into()]].concat());
    }
    assert!(session(&agent).await.transcript().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_fork_has_the_summaries_that_came_before_its_turn() {
    let model = Small::new(1500, true);
    let agent = model.host().start().await.unwrap();
    let early = agent.say("first").await.unwrap().turn_id;
    outgrow(&agent).await;
    let (seen, summary) = (model.seen(), logged(&agent, "summary").await.remove(0));
    outgrow(&agent).await;

    let late = summary["turnId"].as_str().unwrap();
    for (turn, history) in [(&*early, vec!["first".to_owned()]), (late, seen)] {
        let fork = session(&agent).await.fork(Some(turn)).await.unwrap();
        agent.ask(TestAgent::request("next").session(&fork)).await.unwrap();
        assert_eq!(model.seen(), [history, vec!["done".into(), "next".into()]].concat());
    }
    assert_eq!(logged(&agent, "input").await[0]["messages"][0]["content"], "first");
}
