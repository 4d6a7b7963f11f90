//! What one caller or one script cannot do to another.

use futures::future::join_all;
use harness_agent::{CallError, ErrorCode};
use harness_plugins::Sandbox;
use serde_json::{Value, json};

use super::support::*;

in_both_isolations! {
    busy_neighbours_do_not_use_up_a_slice,
}

const HEAP_BYTES: usize = 4 << 20;
const SAVE: &str = "state.saved = 0;
    tool('save', async () => { await sleep(20); return ++state.saved }, { sideEffect: 'write' })";

async fn save(host: &Running, data: Value) -> Result<Value, CallError> {
    host.invoke("a.save", json!({ "data": data })).await.unwrap().into_result()
}

#[tokio::test]
async fn an_input_of_any_shape_either_fits_the_heap_or_is_never_sent() {
    let items: [fn(usize) -> Value; 7] = [
        |_| json!({}),
        |_| json!([[]]),
        |_| json!(0.5),
        |_| json!("a"),
        |n| json!({ format!("k{n}"): 1 }),
        |n| json!({ "id": n, "name": "Ada Lovelace", "tags": ["a", "b"] }),
        |_| json!("€".to_owned() + &"a".repeat(5000)),
    ];
    let scripts = Scripts::new(thread().memory_bytes(HEAP_BYTES));
    let (host, mut saved) = (scripts.put("a", "", SAVE).start().await, 0);
    for item in items {
        let mut count = 100;
        let refusal = loop {
            match save(&host, (0..count).map(item).collect()).await {
                Ok(_) => (saved, count) = (saved + 1, count * 4 / 3),
                Err(error) => break error,
            }
        };
        assert!(count > 100, "{}", item(0));
        assert_eq!((refusal.code, refusal.retryable), (ErrorCode::InputInvalid, false));
        assert_has(&refusal.message, "half of `script_memory_bytes`");
        assert_eq!(host.run("a", "return state.saved").await, saved);
    }
}

#[tokio::test]
async fn inputs_that_would_not_fit_together_take_turns() {
    let scripts = Scripts::new(thread().memory_bytes(HEAP_BYTES));
    let host = scripts.put("a", "", SAVE).start().await;
    let saves = (0..12).map(|_| save(&host, vec![json!({}); 8000].into()));
    for saved in join_all(saves).await {
        saved.unwrap();
    }
    assert_eq!(host.run("a", "return state.saved").await, 12);
}

/// Each needs at most a quarter of its slice, and together they keep every core for four.
async fn busy_neighbours_do_not_use_up_a_slice(sandbox: Sandbox) {
    let cores = std::thread::available_parallelism().unwrap().get().min(4);
    let names = Vec::from_iter((0..16 * cores).map(|n| format!("s{n}")));
    let scripts = Scripts::new(sandbox.time_slice(SHORT));
    for name in &names {
        scripts.put(name, "", "state.spin = (n) => { while (n-- > 0); }");
    }
    let host = scripts.start().await;
    let measure = "const time = () => {
            const start = performance.now(); state.spin(2e4); return performance.now() - start
        };
        return 2e4 / Math.min(time(), time(), time(), time(), time())";
    let per_ms = host.run("s0", measure).await.as_f64().unwrap();

    // Counting down from a fraction would take several times as long as what was measured.
    let rounds = (per_ms * SHORT.as_millis() as f64 / 4.0).round();
    let work = format!("state.spin({rounds}); return 1");
    let answers = join_all(names.iter().map(|name| host.try_run(name, &work))).await;
    assert_eq!(answers.iter().flatten().count(), names.len(), "{answers:?}");
}
