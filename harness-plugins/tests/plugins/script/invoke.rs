//! Whom a call runs as, what it may call in turn, and how it ends.

use futures::future::join_all;
use harness_agent::{
    CallRequest, ErrorCode, EventKind,
    testing::{Script, TestAgent},
};
use harness_core::Actor;
use harness_plugins::Sandbox;
use serde_json::json;

use super::support::*;

in_both_isolations! {
    overlapping_calls_never_swap_identities,
    a_promise_that_never_settles_costs_only_its_call,
    progress_reaches_followers_until_the_call_ends,
    a_tool_attaches_bytes_or_base64_and_no_file_that_it_may_not_read,
}

const CALLS_B: &str = "call = ['b.*']";

async fn overlapping_calls_never_swap_identities(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    // All go on from the last one's message, where a current caller would be the wrong one.
    let body = "const all = Promise.withResolvers(); let count = 0;
        tool('who', async (_, call) => {
            if (++count === 20) all.resolve();
            await all.promise;
            call.actor.id += '!';
            return [call.actor.id, await call.invoke('b.who')];
        })";
    scripts.put("a", CALLS_B, body).put("b", "", "tool('who', (_, call) => call.actor.id)");
    let host = &scripts.start().await;
    join_all(["ann", "bob"].repeat(10).into_iter().map(|user| async move {
        let answer = host.call(CallRequest::new(Actor::user(user), "a.who", json!({}))).await;
        assert_eq!(answer.unwrap().into_result().unwrap(), json!([format!("{user}!"), user]));
    }))
    .await;
}

async fn a_promise_that_never_settles_costs_only_its_call(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox.memory_bytes(16 << 20));
    let body = "state.aborted = 0;
        tool('hang', async (_, call) => {
            const held = new ArrayBuffer(1 << 20);
            call.signal.addEventListener('abort', () => state.aborted++);
            await never();
            return held.byteLength;
        }, { timeoutMs: 20 })";
    let host = scripts.put("a", "", body).start().await;
    for _ in 0..40 {
        assert_eq!(host.answer("a.hang").await, Err(ErrorCode::Timeout));
    }
    // More than the heap could have held, so it is the same runtime and they were freed.
    host.until_true("a", "state.aborted > 16").await;
}

async fn progress_reaches_followers_until_the_call_ends(sandbox: Sandbox) {
    let body = "tool('work', (_, call) => { call.progress('begun'); call.progress(2); state.call = call });
        tool('late', () => state.call.progress('too late'))";
    let scripts = Scripts::new(sandbox);
    let host = scripts.put("a", "", body).start().await;
    host.model().push(["a_work", "a_late"].map(|name| Script::call(name, json!({}))));
    host.model().push([Script::text("done")]);

    let (mut turn, mut seen) = (host.start(TestAgent::request("go")).await.unwrap(), Vec::new());
    while let Some(event) = turn.next_event().await.unwrap() {
        match event.kind {
            EventKind::CallProgress { message, .. } => seen.push(message),
            EventKind::CallFinished { result, .. } => seen.push(format!("{:?}", result.code())),
            _ => {}
        }
    }
    assert_eq!(seen, ["begun", "2", "None", "None"]);
}

#[tokio::test]
async fn invoke_is_refused_without_the_right_to_it() {
    let scripts = Scripts::new(thread());
    let body =
        "tool('save', () => 1, { sideEffect: 'write' }); tool('ask', () => 1, { approval: {} });
        tool('dive', (_, call) => call.invoke('b.dive').then((depth) => depth + 1, () => 0))";
    let host = scripts.put("a", CALLS_B, "").put("b", CALLS_B, body).start().await;
    for (id, code, says) in [
        ("app.secret", "PERMISSION_DENIED", "call"),
        ("b.absent", "CAPABILITY_NOT_FOUND", ""),
        ("b.ask", "POLICY_DENIED", "needs approval"),
        ("b.save", "POLICY_DENIED", "has side effects"),
    ] {
        let refusal = host.refusal("a", &format!("call.invoke('{id}')")).await;
        assert!(refusal.starts_with(code) && refusal.contains(says), "{refusal}");
    }
    assert_eq!(host.pending(&TestAgent::approver()).await.unwrap(), []);
    assert_eq!(host.answer("b.dive").await, Ok(json!(8)));
}

#[tokio::test]
async fn invoke_ends_with_its_call() {
    let scripts = Scripts::new(thread());
    let body = "tool('wait', (_, call) => { state.signal = call.signal; return never() });
        tool('waits', () => Boolean(state.signal))";
    let host = scripts.put("a", CALLS_B, "").put("b", "", body).start().await;
    let code = "state.call = call; state.left = call.invoke('b.wait');
        while (!await call.invoke('b.waits'));";
    host.run("a", code).await;

    host.until_true("b", "state.signal.aborted").await;
    assert_has(&host.refusal("a", "state.left").await, "CANCELLED");
    assert_has(&host.refusal("a", "state.call.invoke('b.waits')").await, "CANCELLED");
}

#[tokio::test]
async fn cancelling_a_turn_aborts_the_signal() {
    let scripts = Scripts::new(thread());
    let body = "tool('wait', (_, { signal }) =>
        new Promise((done) => (state.signal = signal).addEventListener('abort', () => done())))";
    let host = scripts.put("a", "", body).start().await;
    host.model().push([Script::call("a_wait", json!({}))]);
    let turn = host.start(TestAgent::request("go")).await.unwrap();
    host.until_true("a", "state.signal?.aborted === false").await;
    turn.cancel().await.unwrap();
    host.until_true("a", "state.signal.aborted").await;
}

async fn a_tool_attaches_bytes_or_base64_and_no_file_that_it_may_not_read(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let host = scripts.put("a", "", "").start().await;
    let code = "await call.attach({ data: new TextEncoder().encode('%PDF-1'), name: 'a.pdf' });
        await call.attach({ data: 'R0lGODlhfn5+fn5+' })";
    let result = host.invoke("a.run", json!({ "code": code })).await.unwrap();
    let attached = Vec::from_iter(result.attachments().iter().map(|it| (it.name(), it.data())));
    assert_eq!(attached, [(Some("a.pdf"), &b"%PDF-1"[..]), (None, b"GIF89a~~~~~~")]);

    assert_has(&host.refusal("a", "call.attach({ data: 'AAAA' })").await, "NOT_MEDIA");
    assert_has(&host.refusal("a", "call.attach({})").await, "INVALID_ARGUMENT");
    let large = "call.attach({ data: 'R0lGODlh' + 'fn5+'.repeat(2 << 20) })";
    assert_has(&host.refusal("a", large).await, "TOO_LARGE");
    let unread = host.refusal("a", "ctx.readText('a.png')").await;
    assert_eq!(host.refusal("a", "call.attach({ path: 'a.png' })").await, unread);
}
