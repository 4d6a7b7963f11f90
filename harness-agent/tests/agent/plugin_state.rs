//! A plugin's own entries, events and counters.

use futures::TryStreamExt;
use harness_agent::{
    Agent, Call, Capability, Error, Event, EventId, NoInput, SessionState, SideEffect, Store,
    compaction::{self, Outlook, Plan, Strategy},
    hooks::{POST_STEP, PRE_STEP},
    testing::{Gate, Script, TestAgent},
};
use harness_core::Plugin;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug, Default, Serialize, Deserialize)]
struct Diary(String);

impl SessionState for Diary {
    const NAME: &str = "diary";
    type Entry = String;

    fn apply(&mut self, line: String) {
        self.0 += &format!("{line};");
    }
}

/// It enters each answer in the diary, tells followers of it, and counts it.
pub(crate) fn scribe() -> impl Plugin {
    harness_core::plugin("scribe", |ctx| async move {
        ctx.on_parallel(&POST_STEP, |step| async move {
            let (log, text) = (&step.turn.log, &step.answer.message.content);
            log.append::<Diary>(text)?;
            log.emit("noted", text)?;
            Ok(log.count("scribe", "answers", 1)?)
        })?;
        Ok(())
    })
}

/// It drops the whole history when the user says `forget`.
pub(crate) fn forgetful() -> impl Plugin {
    struct Forgetful;
    impl Strategy for Forgetful {
        fn plan(&self, Outlook { messages, input, .. }: &Outlook<'_>) -> Option<Plan> {
            (messages.last()?.content() == "forget").then(|| Plan::replace(input.start, "Gone."))
        }
    }
    compaction::plugin(Forgetful)
}

/// It makes the diary the prompt.
fn reader() -> impl Plugin {
    harness_core::plugin("reader", |ctx| async move {
        ctx.on_waterfall(&PRE_STEP, |mut step, next| async move {
            step.request.prompt = step.turn.log.state::<Diary>()?.0;
            Ok(next.run(step).await?)
        })?;
        Ok(())
    })
}

/// A read that enters `line` in the diary, and then waits at `gate`.
fn writing(line: &'static str, gate: &Gate) -> Capability {
    let gate = gate.clone();
    exposed(Capability::read("write", "Writes.", move |_: NoInput, call: Call| {
        let gate = gate.clone();
        async move {
            let log = call.log().unwrap();
            log.append::<Diary>(&line.to_owned())?;
            let seen = log.state::<Diary>()?.0;
            gate.pass().await;
            Ok(seen)
        }
    }))
}

fn texts<const N: usize>(texts: [&str; N]) -> [Script; N] {
    texts.map(Script::text)
}

fn prompt(agent: &TestAgent) -> String {
    agent.model().requests().pop().unwrap().prompt
}

async fn diary(agent: &Agent, id: &str) -> String {
    agent.session(&TestAgent::actor(), id).await.unwrap().state::<Diary>().await.unwrap().0
}

async fn own_diary(agent: &Agent) -> String {
    diary(agent, TestAgent::SESSION).await
}

#[tokio::test(start_paused = true)]
async fn entries_fold_into_state_and_only_events_reach_followers() {
    let agent = scripted(texts(["a", "b"])).plugin(scribe()).plugin(reader());
    let agent = agent.start().await.unwrap();

    let live = read_to_end(&mut begin(&agent, "one").await).await;
    assert_eq!(outline(&live), r#">one | a | noted "a" | Completed"#);
    assert_eq!(follow_turn(session(&agent).await.events(EventId::default())).await, live);
    assert_eq!(
        json!(live[2]),
        json!({"type": "plugin", "name": "noted", "data": "a", "turnId": live[2].turn_id})
    );

    agent.say("two").await.unwrap();
    assert_eq!((prompt(&agent), own_diary(&agent).await), ("a;".into(), "a;b;".into()));
    assert_eq!(history(&agent), ["one", "a", "two"]);
    let rebuilt: Vec<_> = session(&agent).await.requests().try_collect().await.unwrap();
    assert_eq!(rebuilt, agent.model().requests());
}

#[tokio::test(start_paused = true)]
async fn state_outlasts_summaries_even_while_its_plugin_is_gone() {
    let store = Store::memory();
    let first = host(&store, texts(["a", "b"])).plugin(scribe()).plugin(forgetful());
    let first = first.start().await.unwrap();
    first.say("one").await.unwrap();
    first.say("forget").await.unwrap();
    first.shutdown().await;

    let without = host(&store, texts(["unseen"])).plugin(forgetful()).start().await.unwrap();
    without.say("forget").await.unwrap();
    assert_eq!(history(&without)[1..], ["Gone.", "forget"]);
    let log = export(&without).await;
    let carried = Vec::from_iter(log.iter().filter_map(|line| line.get("states")).cloned());
    let folded = json!({"state": "a;"});
    assert_eq!(
        carried,
        [
            json!({"diary": {"folded": folded}}),
            json!({"diary": {"folded": folded, "entries": ["b"]}})
        ]
    );
    without.shutdown().await;

    let last = host(&store, texts(["c"])).plugin(scribe()).plugin(reader()).start().await.unwrap();
    last.say("again").await.unwrap();
    assert_eq!((prompt(&last), own_diary(&last).await), ("a;b;".into(), "a;b;c;".into()));
}

#[tokio::test(start_paused = true)]
async fn an_entry_made_just_before_a_summary_is_kept() {
    let agent = scripted(texts(["a", "b"])).plugin(forgetful()).start().await.unwrap();
    let hook = agent.kernel().on_waterfall(&PRE_STEP, |step, next| async move {
        step.turn.log.append::<Diary>(&step.request.messages[0].content()[..3].to_owned())?;
        Ok(next.run(step).await?)
    });
    hook.unwrap();
    agent.say("one").await.unwrap();
    agent.say("forget").await.unwrap();
    assert_eq!(own_diary(&agent).await, "one;one;[Th;");
}

#[tokio::test(start_paused = true)]
async fn a_fork_has_the_state_of_its_turn_and_then_its_own() {
    let agent = scripted(texts(["a", "b", "c"])).plugin(scribe()).start().await.unwrap();
    let first = read_to_end(&mut begin(&agent, "one").await).await.remove(0).turn_id;
    agent.say("two").await.unwrap();
    let original = session(&agent).await;
    original.append::<Diary>(&"logged".into()).await.unwrap();
    agent.idle().await;
    original.append::<Diary>(&"queued".into()).await.unwrap();

    let (late, early) =
        (original.fork(None).await.unwrap(), original.fork(Some(&first)).await.unwrap());
    agent.ask(TestAgent::request("three").session(&early)).await.unwrap();
    assert_eq!(diary(&agent, &early).await, "a;c;");
    assert_eq!(diary(&agent, &late).await, "a;b;logged;queued;");
    assert_eq!(own_diary(&agent).await, "a;b;logged;queued;");
}

#[tokio::test(start_paused = true)]
async fn a_takeover_neither_loses_nor_repeats_an_entry_or_a_count() {
    for is_clean in [false, true] {
        let (store, gate) = (Store::memory(), Gate::new());
        let first = host(&store, [Script::text("a").then_call("write", json!({}))]);
        let first = first.plugin(scribe()).plugin(writing("lost", &gate));
        let life = async || {
            let agent = first.start().await.unwrap();
            let turn = begin(&agent, "go").await;
            gate.reached().await;
            (agent, turn)
        };
        if is_clean {
            life().await.0.shutdown().await
        } else {
            crash_after(life)
        }

        gate.open();
        let second = host(&store, texts(["b"])).plugin(scribe()).plugin(writing("kept", &gate));
        let second = second.start().await.unwrap();
        begin(&second, "go").await.finish().await.unwrap();
        assert_eq!(last_result(&second)["data"], "a;kept;");
        assert_eq!(own_diary(&second).await, "a;kept;b;");
        assert_eq!(store.counters("scribe").get("answers").await.unwrap(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_from_outside_is_read_at_once_and_reaches_a_running_turn() {
    let slow = Probe::held(SideEffect::Read, "slow");
    let agent = scripted([calls(&["slow"]), done()]).plugin(slow.tool()).plugin(reader());
    let agent = agent.start().await.unwrap();
    let mut turn = begin(&agent, "go").await;
    slow.gate.reached().await;

    session(&agent).await.append::<Diary>(&"news".into()).await.unwrap();
    assert_eq!(own_diary(&agent).await, "news;");
    slow.gate.open();
    assert_eq!(outline(&read_to_end(&mut turn).await), ">go | call slow | ok | done | Completed");
    assert_eq!((prompt(&agent), own_diary(&agent).await), ("news;".into(), "news;".into()));
}

#[tokio::test(start_paused = true)]
async fn an_entry_from_outside_leaves_a_waiting_call_open() {
    let save = constant("save", 1).approval(harness_agent::Demand::new("Always."));
    let agent = scripted([calls(&["save"]), done()]).plugin(save).plugin(reader());
    let agent = agent.start().await.unwrap();
    agent.say("go").await.unwrap();
    session(&agent).await.append::<Diary>(&"news".into()).await.unwrap();
    agent.approve_all(&TestAgent::approver()).await.unwrap();
    agent.idle().await;
    assert_eq!((prompt(&agent), shape(&agent)), ("news;".into(), "user call(save) tool".into()));
}

#[tokio::test(start_paused = true)]
async fn an_entry_does_not_bring_a_deleted_session_back() {
    let agent = scripted([done()]).start().await.unwrap();
    agent.say("go").await.unwrap();
    let stale = session(&agent).await;
    stale.clone().delete().await.unwrap();
    assert_eq!(stale.append::<Diary>(&"late".into()).await, Err(Error::Deleted));
    assert!(agent.session(&TestAgent::actor(), TestAgent::SESSION).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn what_a_log_cannot_hold_is_refused_by_name() {
    let probe = Probe::held(SideEffect::Read, "probe");
    let agent = scripted([calls(&["probe"]), done()]).plugin(probe.tool()).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    probe.gate.reached().await;
    let log = probe.calls.all()[0].log().unwrap().clone();

    let refusal = |result: Result<(), Error>| result.unwrap_err().to_string();
    let deep = (0..200).fold(Value::Null, |inner, _| json!([inner]));
    assert_eq!(refusal(log.emit("deep", &deep)), "the data of `deep` is nested more than 128 deep");
    let long = "a".repeat(1 << 20);
    assert_eq!(
        refusal(log.append::<Diary>(&long)),
        "the data of `diary` has more than 1048576 bytes"
    );
    assert!(refusal(log.emit("", &1)).contains("1 to 200 bytes"));
    (0..1000).for_each(|_| log.count("a", "b", 1).unwrap());
    assert!(refusal(log.count("a", "b", 1)).contains("add fewer"));

    probe.gate.open();
    turn.finish().await.unwrap();
    assert!(refusal(log.emit("late", &1)).contains("the turn has ended"));
}

#[tokio::test(start_paused = true)]
async fn a_state_that_cannot_read_its_entries_says_so_and_loses_none() {
    #[derive(Debug, Default, Serialize, Deserialize)]
    struct Changed(u32);
    impl SessionState for Changed {
        const NAME: &str = "diary";
        type Entry = u32;

        fn apply(&mut self, entry: u32) {
            self.0 += entry;
        }
    }

    let agent = scripted(texts(["a"])).plugin(scribe()).start().await.unwrap();
    agent.say("go").await.unwrap();
    let error = session(&agent).await.state::<Changed>().await.unwrap_err().to_string();
    assert!(error.contains("the state `diary` cannot read what it wrote"), "{error}");
    assert_eq!(own_diary(&agent).await, "a;");
}

#[tokio::test(start_paused = true)]
async fn events_read_back_from_their_json() {
    let save = constant("save", 1).approval(harness_agent::Demand::new("Always."));
    let scripts = [Script::text("a").then_error(outage()), calls(&["save"]).then_reasoning("hm")];
    let agent = scripted(scripts).plugin(harness_agent::Retry::default()).plugin(save);
    let agent = agent.plugin(scribe()).start().await.unwrap();
    let mut events = read_to_end(&mut begin(&agent, "go").await).await;
    agent.approve_all(&TestAgent::approver()).await.unwrap();
    events.extend(follow_turn(session(&agent).await.events(events.last().unwrap().id)).await);

    let types = events.iter().map(|event| json!(event)["type"].to_string());
    assert_eq!(std::collections::BTreeSet::from_iter(types).len(), 11);
    for event in events {
        let read: Event = serde_json::from_str(&json!(event).to_string()).unwrap();
        assert_eq!(json!(read), json!(event));
        // These two hold more than their JSON shows.
        let is_partial = ["error", "approval"].iter().any(|it| json!(event).get(it).is_some());
        assert!(read.kind == event.kind || is_partial, "{read:?}");
    }
}
