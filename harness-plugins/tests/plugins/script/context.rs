//! The part of `ctx` that needs no permission.

use harness_agent::{ErrorCode, Risk, SideEffect};
use harness_plugins::Change;
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn a_tool_is_governed_by_its_metadata() {
    let scripts = Scripts::new(thread());
    let body = "tool('save', () => 1, { sideEffect: 'write', risk: 'medium', idempotent: true,
            inputSchema: { type: 'object', required: ['text'] } });
        tool('odd', () => 1, { outputSchema: { type: 'string' } });
        tool('hidden', () => 1, { expose: ['agent'] });
        state.withdraw = tool('brief', () => config.greeting)";
    let host = scripts.put("a", "", body).start().await;
    let save = host.catalog().into_iter().find(|it| it.id == "a.save").unwrap();
    assert_eq!(
        (save.side_effect, save.risk, save.idempotent),
        (SideEffect::Write, Risk::Medium, true)
    );
    assert_eq!(host.answer("a.save").await, Err(ErrorCode::InputInvalid));
    assert_eq!(host.answer("a.odd").await, Err(ErrorCode::OutputInvalid));
    assert_eq!(host.answer("a.hidden").await, Err(ErrorCode::CapabilityNotFound));
    assert_eq!(host.answer("a.brief").await, Ok(json!("hello")));
    host.run("a", "state.withdraw()").await;
    assert_eq!(host.answer("a.brief").await, Err(ErrorCode::CapabilityNotFound));
}

#[tokio::test]
async fn only_a_public_error_reaches_the_caller() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    assert_eq!(host.fails("a", "throw ctx.error('Too late.')").await.message, "Too late.");
    for thrown in ["new Error('secret')", "'secret'", "{ message: 'secret', public: true }"] {
        assert!(!host.fails("a", &format!("throw {thrown}")).await.message.contains("secret"));
    }
}

#[tokio::test]
async fn effects_and_children_are_undone_newest_first() {
    let scripts = Scripts::new(thread());
    let body = "const log = (state.log = []), note = (it) => () => void log.push(it);
        ctx.logger('part').info('starting', { config });
        ctx.effect(() => () => ctx.storage.set('log', log));
        ctx.effect(() => note('first'));
        ctx.effect(() => () => { throw new Error('it does not stop the others') });
        await ctx.plugin((ctx, config) => void ctx.effect(() => note(config.name)), { name: 'child' });
        state.early = ctx.plugin({ apply: (ctx) => void ctx.on('tick', note('tick')) });
        ctx.effect(async () => note('last'))";
    let host = scripts.put("a", "", body).start().await;
    host.run("a", "ctx.emit('tick'); await state.early.dispose(); ctx.emit('tick')").await;
    host.change("a", Change::Disable).await;
    host.change("a", Change::Enable).await;
    let log = host.run("a", "return ctx.storage.get('log')").await;
    assert_eq!(log, json!(["tick", "last", "child", "first"]));
}

#[tokio::test]
async fn storage_is_the_plugins_own_and_survives_an_update() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").put("b", "", "").start().await;
    host.run("a", "for (const key of ['x/1', 'x/2', 'y']) await ctx.storage.set(key, null)").await;
    scripts.update(&host, "a", "", "await ctx.storage.delete('x/2')").await;
    let read =
        "const { get, list } = ctx.storage; return [await list('x/'), String(await get('y'))]";
    assert_eq!(host.run("a", read).await, json!([["x/1"], "null"]));
    assert_eq!(host.run("b", read).await, json!([[], "undefined"]));
    for (arguments, code) in [
        ("'k'.repeat(513), 1", "INVALID_ARGUMENT"),
        ("'k\\0', 1", "INVALID_ARGUMENT"),
        ("1, 1", "INVALID_ARGUMENT"),
        ("'k', undefined", "INVALID_ARGUMENT"),
        ("'k', 'v'.repeat(1 << 20)", "TOO_LARGE"),
    ] {
        assert_has(&host.refusal("a", &format!("ctx.storage.set({arguments})")).await, code);
    }
}

#[tokio::test]
async fn timers_run_in_order_with_promises_between_them() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    let code = "const log = [], note = (it) => log.push(it);
        setTimeout(() => { note(1); Promise.resolve(2).then(note); throw 0 });
        clearTimeout(setTimeout(note, 0, 'cleared'));
        setTimeout(note, 0, 3);
        await new Promise((done) => {
            const id = setInterval(() => note(4) === 5 && done(clearInterval(id)), 2);
        });
        await sleep(10);
        return log";
    assert_eq!(host.run("a", code).await, json!([1, 2, 3, 4, 4]));
}

#[tokio::test]
async fn a_script_imports_its_own_modules_json_and_text() {
    let scripts = Scripts::new(thread());
    let own =
        "import data from './data.json'; import text from '../lib/a.txt'; export { data, text }";
    for (file, text) in [("own.js", own), ("data.json", "\u{feff}[1]"), ("a.txt", "`é`\n")] {
        scripts.site.write(&format!("a/lib/{file}"), text);
    }
    let body = "state.own = { ...await import('./lib/own.js') }";
    let host = scripts.put("a", "", body).start().await;
    assert_eq!(host.run("a", "return state.own").await, json!({"data": [1], "text": "`é`\n"}));
}

#[tokio::test]
async fn compare_and_set_writes_only_over_what_was_expected() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    let steps = "const { compareAndSet, list } = ctx.storage;
        return [
            await compareAndSet('k', null, 1),
            await compareAndSet('k', undefined, null),
            await compareAndSet('k', undefined, 1),
            await compareAndSet('k', null, { a: 0.1 + 0.2, b: [] }),
            await compareAndSet('k', { a: 0.3, b: [] }, undefined),
            await list(),
            await compareAndSet('k', { b: [], a: 0.1 + 0.2 }, undefined),
            await list(),
        ]";
    assert_eq!(
        host.run("a", steps).await,
        json!([false, true, false, true, false, ["k"], true, []])
    );
    for (arguments, says) in [
        ("'k', 1", "takes a key"),
        ("'k', 1, (n) => n + 1", "takes a key"),
        ("1, 1, 1", "INVALID_ARGUMENT"),
        ("'k'.repeat(513), 1, 1", "INVALID_ARGUMENT"),
        ("'k', undefined, 'v'.repeat(1 << 20)", "TOO_LARGE"),
    ] {
        let call = format!("ctx.storage.compareAndSet({arguments})");
        assert_has(&host.refusal("a", &call).await, says);
    }
}

#[tokio::test]
async fn hosts_that_count_with_compare_and_set_lose_no_update() {
    let (scripts, store) = (Scripts::new(thread()), harness_agent::Store::memory());
    scripts.put("a", "", "");
    let (first, second) = (scripts.start_on(store.clone()).await, scripts.start_on(store).await);
    let count = "await Promise.all(Array.from({ length: 10 }, async () => {
        for (;;) {
            const seen = await ctx.storage.get('n');
            if (await ctx.storage.compareAndSet('n', seen, (seen ?? 0) + 1)) return;
        }
    }))";
    tokio::join!(first.run("a", count), second.run("a", count));
    assert_eq!(first.run("a", "return ctx.storage.get('n')").await, 20);
}
