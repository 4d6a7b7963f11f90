//! Each limit of a script, at its figure and just past it.

use std::time::Duration;

use harness_plugins::{Change, Outcome, Sandbox};
use serde_json::json;

use super::support::*;
use crate::support::StoppedClock;

in_both_isolations! {
    a_value_for_the_host_may_have_almost_16_mebibytes,
}

async fn a_value_for_the_host_may_have_almost_16_mebibytes(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox.memory_bytes(256 << 20));
    let host = scripts.put("a", "", "").start().await;
    // The limit is on the whole message. Only one that arrives can be refused for its key.
    let send = |short_by| format!("ctx.storage.get('k'.repeat((16 << 20) - {short_by}))");
    assert_has(&host.refusal("a", &send(64)).await, "a key may have");
    assert_has(&host.refusal("a", &send(0)).await, "16777216 bytes");
}

#[tokio::test]
async fn a_value_may_nest_127_deep() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    let nested = |depth| format!("JSON.parse('['.repeat({depth}) + ']'.repeat({depth}))");
    host.run("a", &format!("return {}", nested(127))).await;
    host.fails("a", &format!("return {}", nested(128))).await;
    let refusal = host.refusal("a", &format!("ctx.storage.set('k', {})", nested(128))).await;
    assert!(refusal.ends_with("nests deeper than 127"), "{refusal}");
}

#[tokio::test]
async fn a_stored_key_may_have_512_bytes_and_a_value_a_mebibyte() {
    let scripts = Scripts::new(thread());
    let host = scripts.put("a", "", "").start().await;
    let (key, value) = ("'é'.repeat(256)", "'v'.repeat((1 << 20) - 2)");
    host.run("a", &format!("await ctx.storage.set({key}, {value})")).await;
    for (arguments, limit) in [
        (format!("{key} + 'k', 1"), "512 bytes"),
        (format!("{key}, {value} + 'v'"), "1048576 bytes"),
    ] {
        assert_has(&host.refusal("a", &format!("ctx.storage.set({arguments})")).await, limit);
    }
    assert_eq!(
        host.run("a", &format!("return await ctx.storage.get({key}) === {value}")).await,
        true
    );
}

#[tokio::test]
async fn a_module_may_have_two_mebibytes_whether_first_or_imported() {
    let scripts = Scripts::new(thread());
    let of_size = |size: usize| module("") + &" ".repeat(size - module("").len());
    scripts.site.write("a/lib/largest.js", of_size(2 << 20));
    scripts.site.write("a/lib/large.js", of_size((2 << 20) + 1));
    let host = scripts.put_module("a", "", &of_size(2 << 20)).start().await;
    host.run("a", "await import('./lib/largest.js')").await;
    assert_has(&host.refusal("a", "import('./lib/large.js')").await, "2097152 bytes");

    scripts.put_module("b", "", &of_size((2 << 20) + 1));
    let refusal = host.manager.install(scripts.site.path("b")).await.unwrap_err();
    assert_eq!(refusal.code(), "PLUGIN_TOO_LARGE");
    assert_has(&refusal.to_string(), "2097152 bytes");
}

#[tokio::test]
async fn a_script_may_register_1024_things() {
    let scripts = Scripts::new(thread());
    let beside_its_tool =
        |count| format!("for (let n = 0; n < {count}; n++) ctx.on(`e${{n}}`, () => {{}})");
    let host = scripts.put("a", "", &beside_its_tool(1023)).start().await;
    host.run("a", "").await;
    scripts.put("a", "", &beside_its_tool(1024));
    assert_eq!(host.attempt("a", Change::Update).await, Outcome::Failed);
    assert_has(&host.info("a").diagnostic.unwrap().message, "may register 1024 things");
}

/// The script `a`, and a service whose `wait` answers once `b` calls `state.release`.
async fn with_slow_service(scripts: &Scripts) -> Running {
    let provider = "const released = new Promise((it) => (state.release = it));
        ctx.provide('slow', { wait: () => released, never })";
    scripts.put("a", "services = ['slow']", "").put("b", "", provider).start().await
}

#[tokio::test]
async fn a_script_may_have_1024_requests_under_way() {
    let scripts = Scripts::new(thread());
    let host = with_slow_service(&scripts).await;
    host.run("a", "state.all = Array.from({ length: 1024 }, () => ctx.get('slow').wait())").await;
    assert_has(&host.refusal("a", "ctx.get('slow').wait()").await, "1024 requests under way");
    host.run("b", "state.release()").await;
    host.run("a", "await Promise.all(state.all); await ctx.get('slow').wait()").await;
}

#[tokio::test]
async fn a_service_has_30_seconds_to_answer() {
    let scripts = Scripts::new(thread());
    let (host, clock) = (with_slow_service(&scripts).await, StoppedClock::new());
    let ask =
        "const it = ctx.get('slow'); state.answers = Promise.allSettled([it.wait(), it.never()]);
        await ctx.storage.get('a round trip, by which the host has begun both')";
    host.run("a", ask).await;
    clock.advance(Duration::from_millis(29_990)).await;
    host.run("b", "state.release(1)").await;
    clock.advance(Duration::from_millis(20)).await;
    let answers =
        host.run("a", "return (await state.answers).map((it) => it.value ?? it.reason.message)");
    assert_eq!(answers.await, json!([1, "`slow` did not answer in 30s"]));
}

#[tokio::test]
async fn the_heap_is_64_mebibytes_by_default_and_at_least_two() {
    for (sandbox, limit, own_use) in
        [(thread(), 64 << 20, 2 << 20), (thread().memory_bytes(1), 2 << 20, 3 << 19)]
    {
        let scripts = Scripts::new(sandbox);
        let taking = |bytes: usize| format!("state.kept = new ArrayBuffer({bytes})");
        let host = scripts.put("a", "", &taking(limit - own_use)).start().await;
        host.run("a", "").await;
        scripts.put("a", "", &taking(limit));
        assert_eq!(host.attempt("a", Change::Update).await, Outcome::Failed);
        let message = host.info("a").diagnostic.unwrap().message;
        assert_has(&message, &format!("over {limit} bytes of memory (`script_memory_bytes`)"));
    }
}

#[tokio::test]
async fn the_stack_is_a_mebibyte_by_default_and_from_128_kibibytes_to_16_mebibytes() {
    let depth = async |sandbox| {
        let dive = "let n = 0; const dive = () => { n++; dive() };
            try { dive() } catch (it) { return it instanceof RangeError && n }";
        let scripts = Scripts::new(sandbox);
        scripts.put("a", "", "").start().await.run("a", dive).await.as_u64().unwrap()
    };
    let mut depths = Vec::new();
    for (sandbox, bytes) in [
        (thread().stack_bytes(1), 128 << 10),
        (thread(), 1 << 20),
        (thread().stack_bytes(1 << 30), 16 << 20),
    ] {
        depths.push(depth(thread().stack_bytes(bytes)).await);
        assert_eq!(Some(&depth(sandbox).await), depths.last(), "{bytes}");
    }
    assert!(depths.is_sorted_by(|less, more| 7 * less < *more), "{depths:?}");
}

#[tokio::test]
async fn by_default_a_script_may_compute_for_a_second() {
    let scripts = Scripts::new(Sandbox::thread());
    let host = scripts.put("a", "", "for (;;);").start().await;
    let message = host.info("a").diagnostic.unwrap().message;
    assert_has(&message, "over 1s without a pause (`script_slice_seconds`)");
}

#[tokio::test]
async fn by_default_a_script_has_ten_seconds_to_load() {
    let scripts = Scripts::new(thread());
    let provider = "ctx.provide('slow', { wait: () => new Promise((it) => (state.release = it)) })";
    let host = scripts.put("a", "", "").put("b", "", provider).start().await;
    let clock = StoppedClock::new();
    for (millis, outcome) in [(9_990, Outcome::Succeeded), (10_010, Outcome::Failed)] {
        scripts.put("a", "services = ['slow']", &format!("await ctx.get('slow').wait({millis})"));
        let answering = async {
            while host.run("b", "return !state.release").await == true {}
            clock.advance(Duration::from_millis(millis)).await;
            host.run("b", "state.release(); delete state.release").await;
        };
        assert_eq!(tokio::join!(host.attempt("a", Change::Update), answering).0, outcome);
    }
    assert_has(&host.info("a").diagnostic.unwrap().message, "within 10s (`script_load_seconds`)");
}

#[tokio::test]
async fn cleanups_have_three_seconds() {
    let scripts = Scripts::new(thread());
    let provider = "ctx.provide('slow', { wait: () => new Promise((it) => (state.release = it)) })";
    let cleanup =
        "ctx.effect(() => async () => ctx.storage.set('waited', await ctx.get('slow').wait()))";
    let host =
        scripts.put("a", "services = ['slow']", cleanup).put("b", "", provider).start().await;
    let clock = StoppedClock::new();
    for millis in [2990, 3010] {
        let answering = async {
            while host.run("b", "return !state.release").await == true {}
            clock.advance(Duration::from_millis(millis)).await;
            host.run("b", &format!("state.release({millis}); delete state.release")).await;
        };
        tokio::join!(host.change("a", Change::Disable), answering);
        host.change("a", Change::Enable).await;
        assert_eq!(host.run("a", "return ctx.storage.get('waited')").await, 2990);
    }
}

#[tokio::test]
async fn a_plugin_fails_at_its_fourth_bad_start() {
    let scripts = Scripts::new(thread());
    let dying = |times| {
        format!(
            "const start = (await ctx.storage.get('starts') ?? 0) + 1;
            await ctx.storage.set('starts', start);
            setTimeout(() => start > {times} ? ctx.emit('lives') : new ArrayBuffer(1 << 30), 50)"
        )
    };
    scripts.put("a", "", "ctx.on('lives', () => (state.lives = (state.lives ?? 0) + 1))");
    let host = scripts.put("three", "", &dying(3)).put("four", "", &dying(4)).start().await;
    host.until_state("four", harness_plugins::PluginState::Failed).await;
    host.until_true("a", "state.lives === 1").await;
    assert_eq!(host.run("three", "return ctx.storage.get('starts')").await, 4);
}
