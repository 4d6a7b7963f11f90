use harness_agent::{
    model::{ModelError, ModelErrorKind},
    testing::Script,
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
