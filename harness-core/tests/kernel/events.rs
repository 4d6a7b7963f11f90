//! The four modes of dispatch. That the wrong mode does not compile is a doctest on `Emit`.

use std::sync::Arc;

use harness_core::{Emit, Kernel, Parallel, Serial, Waterfall};
use tokio::sync::Barrier;

use crate::support::*;

const FLUSH: Parallel<Barrier> = Parallel::new("flush");
const ASK: Serial<Log, Text> = Serial::new("ask");
const WRAP: Waterfall<String, String> = Waterfall::new("wrap");

#[tokio::test(start_paused = true)]
async fn observers_run_in_tree_order_then_in_order_of_registration() {
    let kernel = Kernel::new();
    let (_, first) = host(&kernel, "first").await;
    let (_, second) = host(&kernel, "second").await;
    let (_, child) = host(&first, "child").await;
    for (ctx, name) in [(&second, "d"), (&child, "c"), (&first, "a"), (&first, "b")] {
        answer_roll_call(ctx, name).unwrap();
    }
    assert_eq!(roll_call(&kernel), ["a", "b", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn an_observer_that_panics_stops_no_other() {
    let kernel = Kernel::new();
    kernel.on(&ROLL_CALL, |_| panic!("torn")).unwrap();
    answer_roll_call(&kernel, "after").unwrap();
    assert_eq!(roll_call(&kernel), ["after"]);
}

#[tokio::test(start_paused = true)]
async fn events_with_one_name_and_other_types_are_apart() {
    let kernel = Kernel::new();
    let log = Log::default();
    let heard = log.clone();
    kernel.on(&Emit::<u32>::new("roll call"), move |_| heard.push("number")).unwrap();
    answer_roll_call(&kernel, "log").unwrap();

    kernel.emit(&ROLL_CALL, &log);
    assert_eq!(log.take(), ["log"]);
}

#[tokio::test(start_paused = true)]
async fn parallel_starts_all_awaits_all_and_collects_the_errors() {
    let kernel = Kernel::new();
    for outcome in [Err("first"), Ok(()), Err("last")] {
        let listener = move |all_started: Arc<Barrier>| async move {
            all_started.wait().await;
            Ok(outcome?)
        };
        kernel.on_parallel(&FLUSH, listener).unwrap();
    }
    kernel.on_parallel(&FLUSH, |_| async { panic!("torn") }).unwrap();

    let error = promptly(kernel.parallel(&FLUSH, Barrier::new(3))).await.unwrap_err();
    assert_eq!(faults(error), ["root: first", "root: last", "root: panicked: torn"]);
}

async fn ask(replies: &[Result<Option<Text>, Text>]) -> (Result<Option<Text>, Vec<String>>, usize) {
    let (kernel, log) = (Kernel::new(), Log::default());
    for &reply in replies {
        let listener = move |log: Arc<Log>| async move {
            tokio::task::yield_now().await;
            log.push("asked");
            Ok(reply?)
        };
        kernel.on_serial(&ASK, listener).unwrap();
    }
    (kernel.serial(&ASK, log.clone()).await.map_err(faults), log.take().len())
}

#[tokio::test(start_paused = true)]
async fn serial_stops_at_the_first_answer_or_failure() {
    assert_eq!(ask(&[]).await, (Ok(None), 0));
    assert_eq!(ask(&[Ok(None), Ok(None)]).await, (Ok(None), 2));
    assert_eq!(ask(&[Ok(None), Ok(Some("yes")), Ok(Some("no"))]).await, (Ok(Some("yes")), 2));
    assert_eq!(ask(&[Err("torn"), Ok(Some("yes"))]).await, (Err(vec!["root: torn".into()]), 1));
}

#[tokio::test(start_paused = true)]
async fn waterfall_listeners_wrap_the_callers_last_step() {
    let kernel = Kernel::new();
    let run = || kernel.waterfall(&WRAP, "in".to_owned(), |text| async move { text + " last" });
    assert_eq!(run().await.unwrap(), "in last");

    for name in ["outer", "inner"] {
        let wrapped = kernel.on_waterfall(&WRAP, move |text, next| async move {
            Ok(format!("{} /{name}", next.run(format!("{text} {name}")).await?))
        });
        wrapped.unwrap();
    }
    assert_eq!(run().await.unwrap(), "in outer inner last /inner /outer");
}

#[tokio::test(start_paused = true)]
async fn a_waterfall_listener_that_skips_next_replaces_the_rest() {
    let kernel = Kernel::new();
    kernel.on_waterfall(&WRAP, |_, _| async { Ok("instead".to_owned()) }).unwrap();
    kernel.on_waterfall(&WRAP, |_, _| async { panic!("the next listener ran") }).unwrap();

    let result = kernel.waterfall(&WRAP, String::new(), |_| async { panic!("the last step ran") });
    assert_eq!(result.await.unwrap(), "instead");
}

#[tokio::test(start_paused = true)]
async fn a_waterfall_failure_names_the_listener_that_caused_it() {
    let kernel = Kernel::new();
    kernel.on_waterfall(&WRAP, |text, next| async { Ok(next.run(text).await?) }).unwrap();
    let (_, ctx) = host(&kernel, "culprit").await;
    ctx.on_waterfall(&WRAP, |_, _| async { Err("torn".into()) }).unwrap();

    let error = kernel.waterfall(&WRAP, String::new(), |text| async { text }).await.unwrap_err();
    assert_eq!(faults(error), ["culprit: torn"]);
}
