use std::sync::Arc;

use futures::TryStreamExt;
use harness_agent::{
    PromptSection, Retry, Store,
    hooks::PRE_STEP,
    model::{Message, ModelRequest},
    testing::{Script, TestAgent},
};
use serde_json::json;

use crate::support::*;

type Rewrite = fn(&mut ModelRequest);

const REWRITES: [Rewrite; 4] = [
    |_| {},
    |request| {
        request.model = "other".to_owned();
        request.prompt.push_str(" And more.");
        request.tools.pop();
        request.sampling.insert("top_p".to_owned(), json!(0.1 + 0.2));
        request.messages.insert(0, Arc::new(Message::user("context")));
    },
    // Copies, so that what is unchanged cannot be told by its address.
    |request| request.messages.iter_mut().for_each(|m| *m = Arc::new(Message::clone(m))),
    // Drops the first input and two steps, leaving messages that look much alike.
    |request| {
        if request.messages.len() > 5 {
            request.messages.drain(..5);
        }
    },
];

fn rewrite_with(agent: &TestAgent, rewrite: Rewrite) {
    let hook = agent.kernel().on_waterfall(&PRE_STEP, move |mut step, next| async move {
        rewrite(&mut step.request);
        Ok(next.run(step).await?)
    });
    hook.unwrap();
}

#[tokio::test(start_paused = true)]
async fn every_request_is_rebuilt_exactly() {
    let numbers: Vec<_> = (1..40).map(|n| 1e-7 / f64::from(n)).collect();
    for rewrite in REWRITES {
        let (store, mut sent) = (Store::memory(), Vec::new());
        // The second host has to read what the first had in memory, and cuts results shorter.
        for limit in [10_000, 100] {
            let scripts = [Script::error(outage()), calls(&["data"]), calls(&["unknown"]), done()];
            let agent = host(&store, scripts)
                .plugin(Retry::default())
                .plugin(PromptSection::dynamic("turn", |turn| turn.turn_id.to_string()))
                .plugin(constant("data", json!({"z": numbers, "a": u64::MAX, "text": "\0🦀"})))
                .configure(|settings| settings.model_tool_result_bytes = limit);
            let agent = agent.start().await.unwrap();
            rewrite_with(&agent, rewrite);
            agent.ask(TestAgent::request("go").sampling("seed", 7)).await.unwrap();
            agent.say("this is refused, for want of a script").await.unwrap_err();

            sent.extend(agent.model().requests());
            let rebuilt: Vec<_> = session(&agent).await.requests().try_collect().await.unwrap();
            assert_eq!(rebuilt, sent);
            agent.shutdown().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_grows_linearly_and_holds_a_prompt_once() {
    async fn log_after(steps: usize, rewrite: Rewrite) -> String {
        let agent = scripted(vec![calls(&["one"]); steps])
            .script([done()])
            .plugin(constant("one", 1))
            .plugin(PromptSection::new("rules", "The rules."))
            .configure(|settings| settings.max_steps = 100);
        let agent = agent.start().await.unwrap();
        rewrite_with(&agent, rewrite);
        agent.say("go").await.unwrap();
        session(&agent).await.export().try_collect().await.unwrap()
    }

    for rewrite in REWRITES {
        let (short, long) = (log_after(20, rewrite).await, log_after(80, rewrite).await);
        assert!(long.len() < short.len() * 9 / 2, "{} then {}", short.len(), long.len());
        assert_eq!(long.matches("The rules.").count(), 1);
        assert_eq!(long.matches("tools.defined").count(), 1);
    }
}
