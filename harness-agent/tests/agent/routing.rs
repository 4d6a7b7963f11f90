//! Hooks that choose the route of a step.

use futures::TryStreamExt;
use harness_agent::{
    EventKind, Retry, TurnError,
    hooks::{CHOOSE_ROUTE, ChooseRoute, POST_STEP},
    model::{ModelRoute, RouteId},
    testing::{Script, ScriptedModel, TestAgent},
};

use crate::support::*;

fn backup() -> RouteId {
    RouteId::new("other", "backup")
}

fn use_backup_when(agent: &TestAgent, is_due: fn(&ChooseRoute) -> bool) {
    let hook = agent.kernel().on_waterfall(&CHOOSE_ROUTE, move |mut choice, next| async move {
        if is_due(&choice) {
            choice.route = backup();
        }
        Ok(next.run(choice).await?)
    });
    hook.unwrap();
}

#[tokio::test(start_paused = true)]
async fn each_step_asks_the_route_that_a_hook_chooses() {
    let other = ScriptedModel::new([calls(&["one"]), Script::text("from the backup")]);
    let agent = scripted([calls(&["one"])]).plugin(constant("one", 1));
    let agent =
        agent.plugin(ModelRoute::new("other", "backup", other.clone())).start().await.unwrap();
    use_backup_when(&agent, |it| it.step != 2 && it.input[0].content() == "go");
    let asked = Notes::new();
    let noted = asked.clone();
    let observer = agent.kernel().on_parallel(&POST_STEP, move |step| {
        noted.add(step.route == backup());
        async { Ok(()) }
    });
    observer.unwrap();

    let events = read_to_end(&mut begin(&agent, "go").await).await;
    assert_eq!(asked.all(), [true, false, true]);
    let EventKind::TurnFinished { route, .. } = &events.last().unwrap().kind else { panic!() };
    assert_eq!(*route, Some(backup()));

    let rebuilt: Vec<_> = session(&agent).await.requests().try_collect().await.unwrap();
    let (own, others) = (agent.model().requests(), other.requests());
    assert_eq!(rebuilt, [others[0].clone(), own[0].clone(), others[1].clone()]);
    assert_eq!(others[0].model, "backup");
}

#[tokio::test(start_paused = true)]
async fn a_retry_can_go_to_another_route() {
    let other = ModelRoute::new("other", "backup", ScriptedModel::new([Script::text("saved")]));
    let agent = scripted([Script::error(outage())]).plugin(Retry::default()).plugin(other);
    let agent = agent.start().await.unwrap();
    use_backup_when(&agent, |it| it.failures > 0);

    assert_eq!(agent.say("go").await.unwrap().message.content, "saved");
    assert_eq!(agent.model().requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_history_is_fitted_to_the_chosen_route() {
    let other = ScriptedModel::new([calls(&["long"]), done()]);
    let route = ModelRoute::new("other", "backup", other.clone()).with_context_window(2000);
    let agent = scripted([]).plugin(route).plugin(constant("long", "word ".repeat(4000)));
    let agent = agent.configure(|it| it.compaction = true).start().await.unwrap();
    use_backup_when(&agent, |_| true);

    agent.say("go").await.unwrap();
    assert!((1500..=2000).contains(&other.last_message().len()));
}

#[tokio::test(start_paused = true)]
async fn a_route_that_is_not_registered_fails_the_turn_by_name() {
    let agent = scripted([done()]).start().await.unwrap();
    use_backup_when(&agent, |_| true);

    assert_eq!(agent.say("go").await, Err(TurnError::RouteGone { route: backup() }.into()));
    assert_eq!(agent.model().requests(), []);
}
