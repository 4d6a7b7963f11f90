use harness_agent::{
    TurnError,
    model::{ModelError, ModelErrorKind, ModelRoute},
    testing::{Script, ScriptedModel},
};
use harness_plugins::Change;
use serde_json::json;
use tokio::runtime::Builder;

use super::support::*;

#[test]
fn every_hook_hears_and_shapes_a_turn() {
    // Even unoptimised, a turn must leave half of the usual 2 MiB of stack to hooks and handlers.
    let runtime = Builder::new_multi_thread().thread_stack_size(1 << 20).enable_all().build();
    runtime.unwrap().block_on(run_a_turn_with_every_hook());
}

async fn run_a_turn_with_every_hook() {
    let scripts = Scripts::new(thread());
    let body = r#"const heard = (state.heard = []);
        tool('echo', (input) => input);
        ctx.prompt({ name: 'tone', text: 'Be brief.' });
        ctx.on('agent/pre-step', ({ request }) => ({ prompt: `${request.prompt}!`, tools: ['a_echo'] }));
        ctx.on('agent/step-failed', (it) => (heard.push(`failed ${it.failures}`), { retryAfterMs: 0 }));
        ctx.on('agent/post-step', (it) => void heard.push(`step ${it.step}`));
        ctx.on('tools/pre-execute', ({ call }) =>
            call.arguments === '{}' ? { arguments: '{"n":1}' } : { refuse: 'No.' });
        ctx.on('tools/post-execute', ({ result }) => void heard.push(JSON.stringify(result)));
        ctx.on('agent/turn-ended', () => { state.hasEnded = true })"#;
    let host = scripts.put("a", "hooks = true", body).start().await;
    host.model().push([
        Script::error(ModelError::new(ModelErrorKind::Auth, "no")),
        Script::call("a_echo", json!({})),
        Script::call("a_echo", json!({"n": 2})),
        Script::text("done"),
    ]);
    host.say("go").await.unwrap();

    let request = host.model().requests().pop().unwrap();
    assert_has(&request.prompt, "Be brief.!");
    assert_eq!(request.tools.len(), 1);
    host.until_true("a", "state.hasEnded").await;
    let heard = host.run("a", "return state.heard.join()").await;
    for part in ["failed 1,step 1", r#"{"n":1}"#, "step 2", "No.", "step 3"] {
        assert_has(heard.as_str().unwrap(), part);
    }
}

#[tokio::test]
async fn hooks_need_their_permission_and_a_known_name() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    for (permissions, body, says) in [
        ("", "ctx.prompt({ name: 'tone', text: '' })", "hooks"),
        ("", "ctx.policy('all', () => 'allow')", "hooks"),
        ("", "ctx.on('tools/pre-execute', () => {})", "hooks"),
        ("hooks = true", "ctx.on('agent/prestep', () => {})", "agent/pre-step"),
    ] {
        scripts.put("a", permissions, body);
        host.attempt("a", Change::Update).await;
        let fault = host.info("a").diagnostic.unwrap();
        assert_has(&fault.message, says);
        assert_eq!(fault.line, Some(2), "{body}");
    }
}

#[tokio::test]
async fn every_hook_that_is_waited_for_can_stop_a_turn() {
    let stopped = TurnError::Stopped { code: "OVER_BUDGET".into(), message: "No more.".into() };
    for (event, requests) in [
        ("agent/choose-route", 0),
        ("agent/pre-step", 0),
        ("agent/step-failed", 1),
        ("agent/post-step", 2),
        ("tools/pre-execute", 2),
        ("tools/post-execute", 2),
    ] {
        let body = format!(
            "tool('echo', (input) => input);
            ctx.on('{event}', async () => ({{ stop: {{ code: 'OVER_BUDGET', message: 'No more.' }} }}));
            ctx.on('agent/step-failed', () => ({{ retryAfterMs: 0 }}))"
        );
        let scripts = Scripts::new(thread());
        let host = scripts.put("a", "hooks = true", &body).start().await;
        host.model().push([
            Script::error(ModelError::new(ModelErrorKind::Auth, "no")),
            Script::call("a_echo", json!({})),
            Script::text("done"),
        ]);
        assert_eq!(host.say("go").await, Err(stopped.clone().into()), "{event}");
        assert_eq!(host.model().requests().len(), requests, "{event}");
    }
}

#[tokio::test]
async fn a_malformed_stop_or_an_unknown_route_fails_the_turn() {
    for (returned, code) in [
        ("{ stop: { code: 'over budget', message: '' } }", "HOOK_FAILED"),
        ("{ stop: true }", "HOOK_FAILED"),
        ("{ route: 'test/strong' }", "HOOK_FAILED"),
        ("{ route: { provider: 'test', model: 'absent' } }", "NO_ROUTE"),
    ] {
        let body = format!("ctx.on('agent/choose-route', () => ({returned}))");
        let scripts = Scripts::new(thread());
        let host = scripts.put("a", "hooks = true", &body).start().await;
        assert_eq!(host.say("go").await.unwrap_err().code(), code, "{returned}");
    }
}

#[tokio::test]
async fn a_hook_chooses_a_steps_route_and_the_others_hear_of_it() {
    let body = "state.heard = [];
        ctx.on('agent/choose-route', ({ input }) =>
            input[0].content === 'hard' ? { route: { provider: 'other', model: 'strong' } } : undefined);
        ctx.on('agent/pre-step', ({ route }) => void state.heard.push(route.model));
        ctx.on('agent/post-step', ({ route }) => state.heard.push(route.model))";
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "hooks = true", body).start().await;
    let strong = ScriptedModel::new([Script::text("from strong")]);
    ModelRoute::new("other", "strong", strong).register(host.kernel()).unwrap();
    host.model().push([Script::text("from the default")]);

    assert_eq!(host.say("hard").await.unwrap().message.content, "from strong");
    assert_eq!(host.run("a", "return state.heard").await, json!(["strong", "strong"]));
    assert_eq!(host.say("easy").await.unwrap().message.content, "from the default");
}
