use harness_core::Actor;
use serde_json::{Value, json, value::to_raw_value};

use super::support::*;
use crate::{
    Audience, Closed, Limits, RpcCode, RpcError,
    output::{CallKey, ConnectionId, Output},
};

fn with_page(limits: impl FnOnce(&mut Limits)) -> (Host, ConnectionId) {
    let mut host = Host::with_limits(limits);
    host.publish(publication("a", "1"));
    let id = host.page("p", admin("ada"), "active");
    (host, id)
}

fn begin(host: &mut Host, id: ConnectionId, call_id: &str) -> CallKey {
    host.send(id, call("p", call_id, "a", "1"));
    match host.work().pop() {
        Some(Output::Call { key, .. }) => key,
        other => panic!("{other:?}"),
    }
}

fn refusal(host: &mut Host, id: ConnectionId) -> [Value; 2] {
    let mut frame = host.next(id).unwrap();
    [frame["errorCode"].take(), frame["errorMessage"].take()]
}

#[test]
fn only_a_page_that_loads_or_runs_the_current_revision_is_heard() {
    for (actor, state, revision, is_heard) in [
        (admin("ada"), "loading", "1", true),
        (admin("ada"), "active", "1", true),
        (admin("ada"), "active", "0", false),
        (admin("ada"), "waiting", "1", false),
        (admin("ada"), "failed", "1", false),
        (Actor::user("eve"), "active", "1", false),
    ] {
        let mut host = Host::new();
        host.publish(publication("a", "1"));
        let id = host.connect(actor);
        host.send(id, hello("p", json!({ "a": revision })));
        let operation = host.next(id).unwrap();
        host.send(id, report(&operation, "a", revision, state));
        host.send(id, event("p", "a", revision));
        host.send(id, call("p", "c", "a", revision));
        match &host.work()[..] {
            [Output::Event { .. }, Output::Call { .. }] => assert!(is_heard),
            [Output::Ended(record)] => {
                assert_eq!((is_heard, record.error), (false, Some(RpcCode::StaleClient)));
                assert_eq!(refusal(&mut host, id)[0], "stale_client");
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_cancelled_call_never_succeeds_even_if_its_id_is_used_again() {
    let (mut host, id) = with_page(|_| {});
    let first = begin(&mut host, id, "c");
    host.send(id, json!({ "type": "rpc-cancel", "pageId": "p", "callId": "c" }));
    assert!(matches!(&host.work()[..], [Output::Abort(key), Output::Ended(_)] if *key == first));
    assert_eq!(refusal(&mut host, id)[0], "cancelled");

    let second = begin(&mut host, id, "c");
    host.send(id, call("p", "c", "a", "1"));
    for (key, result) in [(&first, 1), (&second, 2), (&second, 3)] {
        host.machine.handle_result(host.now, key, Ok(json!(result)));
    }
    assert_eq!((host.next(id).unwrap()["result"].take(), host.next(id)), (json!(2), None));
}

#[test]
fn a_call_whose_page_leaves_is_recorded_as_cancelled() {
    let (mut host, id) = with_page(|_| {});
    let key = begin(&mut host, id, "c");
    host.machine.close(host.now, id, Closed::Left);
    host.machine.handle_result(host.now, &key, Ok(json!(1)));
    assert!(
        matches!(&host.work()[..], [Output::Ended(it)] if it.error == Some(RpcCode::Cancelled))
    );
}

#[test]
fn a_call_over_a_limit_gets_an_error_that_names_it() {
    let (mut host, id) =
        with_page(|limits| (limits.calls_per_page, limits.frame_bytes) = (1, 4096));
    let names =
        |host: &mut Host, limit| assert!(refusal(host, id)[1].as_str().unwrap().contains(limit));
    let (mut large, text) = (call("p", "large", "a", "1"), "x".repeat(4096));
    large["arguments"]["text"] = json!(text);
    host.send(id, large);
    names(&mut host, "bridge_frame_bytes");

    let key = begin(&mut host, id, "first");
    host.send(id, call("p", "second", "a", "1"));
    names(&mut host, "bridge_calls");
    host.machine.handle_result(host.now, &key, Ok(json!(text)));
    names(&mut host, "bridge_frame_bytes");
    let payload = to_raw_value(&text).unwrap();
    assert!(host.machine.emit(&identity("a", "1"), Audience::All, "tick", &payload).is_err());
}

#[test]
fn only_a_public_error_has_its_own_words_and_none_is_empty() {
    let (mut host, id) = with_page(|_| {});
    for (error, said) in [
        (RpcError::public("No such note."), "No such note."),
        (RpcError::public(""), "The handler failed."),
        ("password=1".into(), "The handler failed."),
    ] {
        let key = begin(&mut host, id, "c");
        host.machine.handle_result(host.now, &key, Err(error));
        assert_eq!(refusal(&mut host, id), ["handler_error", said]);
    }
}

#[test]
fn an_event_goes_to_one_page_one_actor_or_all_that_run_the_revision() {
    let (mut host, first) = with_page(|_| {});
    let ids = [
        first,
        host.page("second", admin("ada"), "active"),
        host.page("foreign", admin("ada").with_tenant("acme"), "active"),
        host.page("failed", admin("ada"), "failed"),
    ];
    let (ada, payload) = (Actor::user("ada"), to_raw_value(&1).unwrap());
    for (revision, audience, expected) in [
        ("1", Audience::All, [true, true, true, false]),
        ("1", Audience::Actor(&ada), [true, true, false, false]),
        ("1", Audience::Page("second"), [false, true, false, false]),
        ("1", Audience::Page("absent"), [false; 4]),
        ("0", Audience::All, [false; 4]),
    ] {
        let count =
            host.machine.emit(&identity("a", revision), audience, "tick", &payload).unwrap();
        assert_eq!(ids.map(|id| host.next(id).is_some()), expected, "{audience:?}");
        assert_eq!(count, expected.iter().filter(|it| **it).count());
    }
}

#[test]
fn an_integer_beyond_64_bits_does_not_cost_the_frame() {
    let (mut host, id) = with_page(|_| {});
    let mut frame = call("p", "c", "a", "1");
    frame["arguments"]["n"] = serde_json::from_str("100000000000000000000").unwrap();
    host.send(id, frame);
    let Some(Output::Call { arguments, .. }) = host.work().pop() else { panic!("no call") };
    assert_eq!(arguments["n"].as_f64(), Some(1e20));
}

#[test]
fn a_frame_may_be_as_large_as_the_limit_either_way() {
    for (size, fits) in [(4096, true), (4097, false)] {
        let (mut host, id) = with_page(|limits| limits.frame_bytes = 4096);
        for frame in [call("p", "padded", "a", "1"), event("p", "a", "1")] {
            host.machine.handle_frame(host.now, id, &format!("{:size$}", versioned(frame)));
            let is_heard = matches!(&host.work()[..], [Output::Call { .. } | Output::Event { .. }]);
            assert_eq!(is_heard, fits);
        }
        assert_eq!(host.next(id).is_none(), fits);

        let key = begin(&mut host, id, "c");
        let rest = versioned(json!({ "type": "rpc-result", "callId": "c", "result": "" })).len();
        host.machine.handle_result(host.now, &key, Ok(json!("x".repeat(size - rest))));
        assert_eq!(host.next(id).unwrap()["result"].is_string(), fits);

        // An event's frame differs by page, so 2 KiB of it are set aside.
        let payload = to_raw_value(&"x".repeat(size - 2048 - 2)).unwrap();
        let sent = host.machine.emit(&identity("a", "1"), Audience::All, "tick", &payload);
        let sent = sent.map_err(|error| error.to_string().contains("`bridge_frame_bytes`"));
        assert_eq!(sent, if fits { Ok(1) } else { Err(true) });
    }
}

#[test]
fn a_frame_may_nest_127_deep() {
    for (depth, is_heard) in [(127, true), (128, false)] {
        let ((mut host, id), mut frame) = (with_page(|_| {}), event("p", "a", "1"));
        frame["payload"] = (1..depth).fold(json!(1), |inner, _| json!([inner]));
        host.send(id, frame);
        assert_eq!((host.work().len(), host.closed(id)), (usize::from(is_heard), None));
    }
}
