use std::time::Duration;

use harness_agent::Store;
use harness_plugins::{
    Change, Plugins, Sandbox,
    bridge::{FromPage, Rpc, RpcCode, RpcError, testing::FakePage},
    testing::Suite,
};
use serde_json::{Value, json};

use super::support::{CLIENT, open, viewer};
use crate::support::{Host, Site, until};

/// Its method `run` runs whatever code a test sends, with `ctx` and `page` in scope.
const BACKEND: &str = r#"export function apply(ctx) {
  const state = {};
  ctx.channel.rpc("run", ({ code }, page) => eval(`(async () => { ${code} })()`));
  ctx.channel.on("ping", (payload, page) => {
    state.last = payload;
    ctx.channel.emit("pong", [payload, page.actor.id], { pageId: page.id });
  });
  const meta = { description: "A test.", inputSchema: { type: "object" }, sideEffect: "read", risk: "low" };
  const tell = () => (ctx.channel.emit("told", null, { everyone: true }), state);
  ctx.tool({ ...meta, name: "tell", expose: ["direct"] }, tell);
}"#;

fn site() -> Site {
    let site = Site::new();
    let about = "[plugin]\nid = 'test.it'\nversion = '1'\nruntime_api = '1'";
    site.write("it/plugin.toml", format!("{about}\n[backend]\nscript = 'main.mjs'\n{CLIENT}"));
    site.write("it/client.js", "export default () => {}");
    site.write("it/main.mjs", BACKEND);
    site
}

/// No load on the machine makes an honest script overrun this.
fn patient() -> Sandbox {
    Sandbox::thread().time_slice(Duration::from_secs(30))
}

async fn start(site: &Site, sandbox: Sandbox) -> (Host, FakePage) {
    let host = Host::start(site.plugins().sandbox(sandbox), Store::memory()).await;
    let page = open(&host, "first", viewer("ada")).await;
    (host, page)
}

async fn run(page: &FakePage, code: &str) -> Result<Value, RpcError> {
    page.call(&Rpc::new("run"), &json!({ "code": code })).await
}

/// The names of the events before the next `end`.
async fn heard(page: &FakePage) -> String {
    let mut names = Vec::new();
    while let Some((name, _)) = page.next_event().await.filter(|(name, _)| name != "end") {
        names.push(name);
    }
    names.join(" ")
}

#[tokio::test]
async fn a_method_knows_its_page_and_only_a_public_error_reaches_it() {
    let (_host, page) = start(&site(), patient()).await;
    assert_eq!(
        run(&page, "return [page.id, page.actor.id]").await.unwrap(),
        json!(["first", "ada"])
    );
    assert_eq!(run(&page, "").await.unwrap(), Value::Null);
    for (code, message) in [
        ("throw ctx.error('Sold out.')", "Sold out."),
        ("throw new Error('a secret')", "The handler failed."),
        ("return 1n", "The handler failed."),
    ] {
        let error = run(&page, code).await.unwrap_err();
        assert_eq!((error.code(), error.message()), (RpcCode::HandlerError, message));
    }

    let call_extra = async || page.call(&Rpc::<_, u8>::new("extra"), &json!({})).await;
    run(&page, "state.undo = ctx.channel.rpc('extra', () => 1)").await.unwrap();
    assert_eq!(call_extra().await.unwrap(), 1);
    run(&page, "await state.undo()").await.unwrap();
    assert_eq!(call_extra().await.unwrap_err().code(), RpcCode::MethodUnavailable);
}

#[tokio::test]
async fn a_call_is_aborted_when_it_is_cancelled_or_its_page_leaves() {
    let (host, watcher) = start(&site(), patient()).await;
    let is_so = async |code| until(async || run(&watcher, code).await.unwrap() == true).await;
    for leaves in [false, true] {
        run(&watcher, "state.signal = null").await.unwrap();
        let mut page = Some(open(&host, "second", viewer("bob")).await);
        let mut call = Box::pin(run(
            page.as_ref().unwrap(),
            "state.signal = page.signal; await new Promise(() => {})",
        ));
        tokio::select! {
            answer = &mut call => panic!("{answer:?}"),
            () = is_so("return state.signal?.aborted === false") => {}
        }
        if leaves {
            // So that no cancel is sent.
            std::mem::forget(call);
            page.take();
        } else {
            drop(call);
        }
        is_so("return state.signal.aborted").await;
    }
}

#[tokio::test]
async fn events_pass_both_ways_in_order() {
    let (_host, page) = start(&site(), patient()).await;
    (0..20).for_each(|number| page.emit(&FromPage::new("ping"), &number).unwrap());
    for number in 0..20 {
        assert_eq!(page.next_event().await.unwrap(), ("pong".to_owned(), json!([number, "ada"])));
    }

    // More than a script may have requests under way.
    let ticks = "for (let n = 0; n < 2000; n++) ctx.channel.emit('tick', n, { pageId: page.id })";
    run(&page, ticks).await.unwrap();
    run(&page, "ctx.channel.emit('tick', 2000, { pageId: page.id })").await.unwrap();
    for number in 0..=2000 {
        assert_eq!(page.next_event().await.unwrap().1, number);
    }
}

#[tokio::test]
async fn an_event_reaches_its_audience_and_nobody_if_that_is_missing_or_misspelled() {
    let (host, first) = start(&site(), patient()).await;
    let second = open(&host, "second", viewer("ada")).await;
    let namesake = open(&host, "third", viewer("ada").with_tenant("acme")).await;
    let code = "const { emit } = ctx.channel;
        emit('all', null, { everyone: true });
        emit('page', null, { pageId: 'second' });
        emit('own', null, { actor: page.actor });
        emit('acme', null, { actor: { id: 'ada', tenant: 'acme' } });
        for (const to of [
            null, {}, [], page, 'all', 'first', { page: 'first' }, { pageId: undefined },
            { pageId: 'nobody' }, { actor: 'ada' }, { actor: { id: 'ada', tennant: 'acme' } },
            { pageId: 'first', actor: page.actor }, { all: null }, { everyone: false }, 'everyone',
        ]) emit(`stray ${JSON.stringify(to)}`, null, to);
        try { emit('unaddressed') } catch (error) { state.refusal = error.message }
        emit('end', null, { everyone: true });
        return state.refusal";
    assert!(run(&first, code).await.unwrap().as_str().unwrap().contains("needs an audience"));
    for (page, names) in [(first, "all own"), (second, "all page own"), (namesake, "all acme")] {
        assert_eq!(heard(&page).await, names);
    }
}

#[tokio::test]
async fn an_update_changes_both_halves_for_a_page_that_stays() {
    let site = site();
    let (host, page) = start(&site, patient()).await;
    site.write("it/main.mjs", BACKEND.replace("state = {}", "state = { isNew: true }"));
    host.change("it", Change::Update).await;
    until(async || match run(&page, "return state.isNew").await {
        Ok(is_new) => is_new.as_bool().expect("the old backend answered"),
        Err(error) if error.code() == RpcCode::StaleClient => false,
        Err(error) => panic!("{error:?}"),
    })
    .await;
    host.change("it", Change::Disable).await;
    assert_eq!(run(&page, "").await.unwrap_err().code(), RpcCode::StaleClient);
}

#[tokio::test]
async fn after_a_runaway_the_same_page_is_served_again() {
    let (_host, page) =
        start(&site(), Sandbox::thread().time_slice(Duration::from_millis(400))).await;
    let error = run(&page, "state.isOld = true; for (;;);").await.unwrap_err();
    assert_eq!(error.code(), RpcCode::HandlerError);
    assert_eq!(run(&page, "return state").await.unwrap(), json!({}));
    page.emit(&FromPage::new("ping"), &1).unwrap();
    assert_eq!(page.next_event().await.unwrap().0, "pong");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_scripts_own_tests_have_pages_that_keep_in_step_with_them() {
    let (site, mut count) = (site(), 0);
    let tests = r#"import { assert, test } from "harness:test";
        test("a call", async (t) => {
          const page = t.page({ actor: { id: "ada", roles: ["chat"] } });
          assert.equal(await page.call("run", { code: "return page.actor.id" }), "ada");
          await assert.rejects(page.call("run", { code: "null.x" }), /null/);
          await assert.rejects(page.call("none"), { code: "method_unavailable" });
          await assert.rejects(t.page({ actor: { id: "eve" } }).call("run"), /roles/);
        });
        test("each step follows the last", async (t) => {
          for (let round = 0; round < 20; round++) {
            const page = t.page();
            await t.invoke("it.tell");
            assert.deepEqual(await page.nextEvent(), { name: "told", payload: null });
            await page.emit("ping", round);
            assert.deepEqual(await t.invoke("it.tell"), { last: round });
          }
        });"#;
    site.write("it/main.test.mjs", tests);
    let suite = Suite::new(site.path("it"), Plugins::new().sandbox(patient()));
    let check = |test: harness_plugins::testing::TestReport| {
        assert!(test.has_passed(), "{test:?}");
        count += 1;
    };
    suite.run(check).await.unwrap();
    assert_eq!(count, 2);
}
