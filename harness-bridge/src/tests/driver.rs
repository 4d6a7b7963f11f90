use std::{future::pending, sync::Arc, time::Duration};

use futures::{StreamExt, channel::mpsc as frames, poll, sink, stream};
use harness_core::{Fiber, Kernel, Mount, plugin};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

use super::support::*;
use crate::{
    Audience, Bridge, Closed, FromPage, Incoming, Limits, RPC_ENDED, Rpc, RpcCode, ToPage,
    testing::FakePage,
};

#[derive(Serialize, Deserialize)]
struct Ask {
    what: String,
}

const ASK: Rpc<Ask, String> = Rpc::new("ask");
const PING: FromPage<u32> = FromPage::new("ping");
const PONG: ToPage<u32> = ToPage::new("pong");

fn ask(what: &str) -> Ask {
    Ask { what: what.to_owned() }
}

#[derive(Default)]
struct Signals {
    entered: Notify,
    released: Notify,
    left: Notify,
}

struct Leaving(Arc<Signals>);

impl Drop for Leaving {
    fn drop(&mut self) {
        self.0.left.notify_one();
    }
}

struct App {
    kernel: Kernel,
    bridge: Bridge,
    fiber: Fiber,
    signals: Arc<Signals>,
}

fn backend(bridge: &Bridge, revision: &'static str, signals: &Arc<Signals>) -> Mount {
    let (bridge, signals) = (bridge.clone(), Arc::clone(signals));
    let load = plugin("a", move |ctx| {
        let (channel, signals) = (bridge.channel(&ctx).unwrap(), Arc::clone(&signals));
        async move {
            channel.rpc(&ASK, move |Ask { what }, page| {
                let leaving = Leaving(Arc::clone(&signals));
                async move {
                    assert_ne!(what, "panic");
                    if what == "wait" {
                        leaving.0.entered.notify_one();
                        leaving.0.released.notified().await;
                    }
                    Ok(format!("{revision} for {}", page.actor().id()))
                }
            })?;
            let back = channel.clone();
            channel.on(&PING, move |number, _| drop(back.emit(&PONG, &number, Audience::All)))?;
            Ok(())
        }
    });
    Mount::new(load).identity(identity("a", revision))
}

impl App {
    async fn start(limits: Limits) -> Self {
        let (kernel, signals) = (Kernel::new(), Arc::default());
        let bridge = Bridge::with_limits(&kernel, limits);
        let fiber = kernel.mount(backend(&bridge, "1", &signals)).unwrap();
        fiber.ready().await.unwrap();
        bridge.publish(publication("a", "1"));
        Self { kernel, bridge, fiber, signals }
    }

    async fn page(&self, name: &str) -> FakePage {
        FakePage::open(&self.bridge, name, admin(name), "a").await.unwrap()
    }
}

#[tokio::test]
async fn each_call_has_its_pages_actor_and_is_recorded() {
    let app = App::start(Limits::default()).await;
    let (ada, bob, (recorded, mut records)) =
        (app.page("ada").await, app.page("bob").await, mpsc::unbounded_channel());
    app.kernel
        .on(&RPC_ENDED, move |it| drop(recorded.send((it.page.id().to_owned(), it.error))))
        .unwrap();
    assert_eq!(ada.call(&ASK, &ask("")).await.unwrap(), "1 for ada");
    assert_eq!(bob.call(&ASK, &ask("")).await.unwrap(), "1 for bob");
    assert_eq!(ada.call(&ASK, &ask("panic")).await.unwrap_err().message(), "The handler failed.");
    let untyped = ada.call(&Rpc::<Value, Value>::new("ask"), &json!({})).await.unwrap_err();
    assert!(untyped.message().contains("missing field `what`"), "{untyped:?}");

    let failed = Some(RpcCode::HandlerError);
    for (page, error) in [("ada", None), ("bob", None), ("ada", failed), ("ada", failed)] {
        assert_eq!(records.try_recv().unwrap(), (page.to_owned(), error));
    }
    assert!(records.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn events_keep_their_order_both_ways() {
    let app = App::start(Limits::default()).await;
    let (ada, bob) = (app.page("ada").await, app.page("bob").await);
    (0..2000).for_each(|number| ada.emit(&PING, &number).unwrap());
    for number in 0..2000 {
        assert_eq!(bob.expect(&PONG).await.unwrap(), number);
    }
}

#[tokio::test]
async fn cancelling_and_leaving_each_drop_the_handler() {
    let app = App::start(Limits::default()).await;
    let (page, wait) = (app.page("ada").await, ask("wait"));
    let mut call = Box::pin(async { page.call(&ASK, &wait).await });
    assert!(poll!(&mut call).is_pending());
    app.signals.entered.notified().await;
    drop(call);
    app.signals.left.notified().await;

    let mut call = Box::pin(async { page.call(&ASK, &wait).await });
    assert!(poll!(&mut call).is_pending());
    app.signals.entered.notified().await;
    std::mem::forget(call);
    drop(page);
    app.signals.left.notified().await;
    assert_eq!(app.bridge.activation("a").pages.connected, 0);
}

#[tokio::test]
async fn a_call_in_flight_ends_on_the_old_code_and_no_new_one_reaches_other_code() {
    let app = App::start(Limits::default()).await;
    let (page, wait) = (app.page("ada").await, ask("wait"));
    let update = async {
        app.signals.entered.notified().await;
        app.fiber.replace(backend(&app.bridge, "2", &app.signals)).await.unwrap();
        assert_eq!(page.call(&ASK, &ask("")).await.unwrap_err().code(), RpcCode::StaleClient);
        app.bridge.publish(publication("a", "2"));
        app.signals.released.notify_one();
    };
    assert_eq!(
        tokio::join!(async { page.call(&ASK, &wait).await }, update).0.unwrap(),
        "1 for ada"
    );
    assert_eq!(page.call(&ASK, &ask("")).await.unwrap(), "2 for ada");

    app.fiber.dispose().await.unwrap();
    assert_eq!(page.call(&ASK, &ask("")).await.unwrap_err().code(), RpcCode::MethodUnavailable);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_never_answers_is_timed_out() {
    let app = App::start(Limits::default()).await;
    let (page, wait) = (app.page("ada").await, ask("wait"));
    let just_in_time = async {
        app.signals.entered.notified().await;
        tokio::time::advance(Duration::from_millis(59_990)).await;
        app.signals.released.notify_one();
    };
    tokio::join!(async { page.call(&ASK, &wait).await }, just_in_time).0.unwrap();
    let error = page.call(&ASK, &wait).await.unwrap_err();
    assert_eq!(error.message(), "The call did not finish within 60s (`bridge_call_seconds`).");
}

#[tokio::test(start_paused = true)]
async fn a_page_that_does_not_read_is_dropped_by_its_backlog_and_holds_up_no_other() {
    let mut limits = Limits::default();
    (limits.backlog_bytes, limits.page_timeout) = (10_000, Duration::MAX);
    let app = App::start(limits).await;
    let greeting =
        stream::iter([versioned(hello("deaf", json!({ "a": "1" })))]).chain(stream::pending());
    let never_ready = sink::unfold((), |(), _: String| pending::<Result<(), ()>>());
    let reader = app.page("ada").await;
    let talk = async {
        for number in 0..500 {
            reader.emit(&PING, &number).unwrap();
            assert_eq!(reader.expect(&PONG).await.unwrap(), number);
        }
    };
    assert_eq!(
        tokio::join!(app.bridge.serve(admin("bob"), "", greeting, never_ready), talk).0,
        Closed::TooSlow
    );
}

#[tokio::test(start_paused = true)]
async fn each_way_for_a_connection_to_end() {
    let app = App::start(Limits::default()).await;
    let greeting = || Incoming::from(versioned(hello("p", json!({}))));
    let serve = async |messages: Vec<Incoming>| {
        let (outgoing, _unread) = frames::unbounded();
        app.bridge
            .serve(admin("ada"), "", stream::iter(messages).chain(stream::pending()), outgoing)
            .await
    };
    assert_eq!(serve(vec![]).await, Closed::TooSlow);
    assert_eq!(serve(vec![greeting()]).await, Closed::TooSlow);
    assert_eq!(serve(vec![greeting(), Incoming::Binary]).await, Closed::BinaryFrame);
    assert_eq!(
        app.bridge.serve(admin("ada"), "", stream::iter([greeting()]), sink::drain()).await,
        Closed::Left
    );
    assert_eq!(
        tokio::join!(serve(vec![greeting()]), async { app.bridge.close() }).0,
        Closed::ShuttingDown
    );
    assert_eq!(serve(vec![greeting()]).await, Closed::ShuttingDown);
    assert_eq!(app.bridge.activation("a").pages.connected, 0);
}

#[tokio::test(start_paused = true)]
async fn a_page_is_dropped_once_a_frame_finds_more_than_the_backlog_before_it() {
    let mut pong = event("deaf", "a", "1");
    pong["name"] = "pong".into();
    let ten_frames = 10 * versioned(pong).len();
    for (limit, is_dropped) in [(ten_frames, false), (ten_frames - 1, true)] {
        let limits = Limits { backlog_bytes: limit, ..Limits::default() };
        let app = App::start(limits).await;
        let (says, incoming) = frames::unbounded();
        let never_ready = sink::unfold((), |(), _: String| pending::<Result<(), ()>>());
        let mut serving = Box::pin(app.bridge.serve(admin("bob"), "", incoming, never_ready));
        says.unbounded_send(versioned(hello("deaf", json!({ "a": "1" })))).unwrap();
        assert!(poll!(&mut serving).is_pending());

        let mut ping = event("deaf", "a", "1");
        ping["name"] = "ping".into();
        (0..11).for_each(|_| says.unbounded_send(versioned(ping.clone())).unwrap());
        let ended = tokio::time::timeout(Duration::from_secs(1), serving).await;
        assert_eq!(ended.ok(), is_dropped.then_some(Closed::TooSlow));
    }
}
