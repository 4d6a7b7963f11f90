use std::time::Duration;

use harness_core::Actor;
use serde_json::json;

use super::support::*;
use crate::{ClientState, Closed};

#[test]
fn a_reconcile_is_the_whole_set_for_that_actor_with_urls_under_the_prefix() {
    let mut host = Host::new();
    host.publish(publication("a", "abc").protocol("{}").required(true).roles(["chat"]));
    host.publish(publication("b", "1"));
    let viewer = Actor::user("ada").with_roles(["chat"]);
    let expected = json!([{
        "pluginId": "a",
        "revision": "abc",
        "bundleUrl": "/app/plugins/a/abc/client.js",
        "bundleSha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "protocolSchemaUrl": "/app/plugins/a/abc/protocol.json",
        "activationPolicy": "required",
    }]);
    assert_eq!(host.greet("p", viewer.clone()).1["desired"], expected);

    let has =
        |id, revision, file| host.machine.asset(&viewer, &identity(id, revision), file).is_some();
    assert!(has("a", "abc", "client.js") && has("a", "abc", "protocol.json"));
    assert!(!has("a", "old", "client.js") && !has("b", "1", "client.js") && !has("a", "abc", "x"));
}

#[test]
fn what_closes_a_connection() {
    let greeting = versioned(hello("p", json!({})));
    for (frames, why) in [
        (vec![versioned(event("p", "a", "1"))], Closed::NoHello),
        (vec!["junk".to_owned()], Closed::NoHello),
        (vec![greeting.replace("\"1\"", "\"2\"")], Closed::UnknownVersion),
        (vec![greeting.clone(), json!({ "protocol": 1 }).to_string()], Closed::UnknownVersion),
        (vec![greeting.clone(), versioned(event("q", "a", "1"))], Closed::FalsePageId),
        (vec![greeting.clone(), versioned(hello("q", json!({})))], Closed::FalsePageId),
    ] {
        let mut host = Host::new();
        let id = host.connect(admin("ada"));
        frames.iter().for_each(|frame| host.machine.handle_frame(host.now, id, frame));
        assert_eq!(host.closed(id), Some(why), "{frames:?}");
    }
}

#[test]
fn a_bad_frame_changes_nothing() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    let (id, operation) = host.greet("p", admin("ada"));
    let (before, mut extra) =
        (host.machine.activation("a"), report(&operation, "a", "1", "active"));
    extra["extra"] = true.into();
    let too_deep = "[".repeat(100_000);
    for frame in
        ["", "[]", &too_deep, &versioned(extra), &versioned(hello("p", json!({ "a": "1" })))]
    {
        host.machine.handle_frame(host.now, id, frame);
    }
    assert_eq!(
        (host.machine.activation("a"), host.closed(id), host.next(id)),
        (before, None, None)
    );
}

#[test]
fn only_the_same_actor_can_take_a_page_id_over() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    let (first, old) = host.greet("p", admin("ada"));
    for stranger in [admin("bob"), admin("ada").with_tenant("acme")] {
        let id = host.connect(stranger);
        host.send(id, hello("p", json!({})));
        assert_eq!((host.closed(id), host.closed(first)), (Some(Closed::FalsePageId), None));
    }
    let (second, _) = host.greet("p", admin("ada"));
    assert_eq!(host.closed(first), Some(Closed::Replaced));

    for from in [first, second] {
        host.send(from, report(&old, "a", "1", "failed"));
    }
    host.machine.close(host.now, first, Closed::Left);
    let pages = host.machine.activation("a").pages;
    assert_eq!((pages.connected, pages.pending), (1, 1));
}

#[test]
fn changes_during_an_operation_become_the_next_one() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    let (id, first) = host.greet("p", admin("ada"));
    for (plugin, revision) in [("a", "2"), ("b", "1"), ("a", "3")] {
        host.publish(publication(plugin, revision));
    }
    host.send(id, report(&first, "a", "1", "active"));
    assert_eq!(
        (host.next(id), host.machine.activation("a").state),
        (None, ClientState::Reconciling)
    );

    host.send(id, complete(&first));
    let second = host.next(id).unwrap();
    assert_eq!(desired(&second), [("a", "3"), ("b", "1")]);
    for (plugin, revision, state) in
        [("a", "1", "unloading"), ("a", "1", "absent"), ("a", "3", "active"), ("b", "1", "active")]
    {
        host.send(id, report(&second, plugin, revision, state));
    }
    host.send(id, complete(&second));
    assert_eq!((host.next(id), host.machine.activation("a").state), (None, ClientState::Active));
}

#[test]
fn a_late_report_counts_only_while_its_revision_has_been_wanted_ever_since() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    let (id, first) = host.greet("p", admin("ada"));
    host.send(id, report(&first, "a", "1", "waiting"));
    host.send(id, complete(&first));
    host.publish(publication("b", "1"));
    host.send(id, report(&first, "a", "1", "active"));
    assert_eq!(host.machine.activation("a").state, ClientState::Active);

    for revision in ["2", "1"] {
        host.publish(publication("a", revision));
        let open = host.next(id).unwrap();
        host.send(id, complete(&open));
    }
    host.send(id, report(&first, "a", "1", "active"));
    assert_eq!(host.machine.activation("a").state, ClientState::Reconciling);
}

#[test]
fn a_current_revision_in_hello_is_active_and_an_unreported_one_has_failed() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    host.publish(publication("b", "2"));
    let id = host.connect(admin("ada"));
    host.send(id, hello("p", json!({ "a": "1", "b": "1" })));
    let operation = host.next(id).unwrap();
    host.send(id, complete(&operation));
    let states = ["a", "b"].map(|id| host.machine.activation(id).state);
    assert_eq!(states, [ClientState::Active, ClientState::Failed]);
}

#[test]
fn only_a_page_that_owes_an_answer_runs_out_of_time() {
    let mut host = Host::new();
    let (silent, (slow, _)) = (host.connect(admin("ada")), host.greet("slow", admin("ada")));
    let prompt = host.page("prompt", admin("ada"), "active");
    for (wait, expected) in [(29, None), (1, Some(Closed::TooSlow))] {
        host.now += Duration::from_secs(wait);
        [silent, slow, prompt].into_iter().for_each(|id| host.machine.handle_timeout(host.now, id));
        assert_eq!([silent, slow, prompt].map(|id| host.closed(id)), [expected, expected, None]);
    }
}

#[test]
fn a_connection_over_the_limit_is_turned_away() {
    let mut host = Host::with_limits(|limits| limits.connections = 1);
    let ids = [host.connect(admin("ada")), host.connect(admin("bob"))];
    assert_eq!(ids.map(|id| host.closed(id)), [None, Some(Closed::TooManyPages)]);
}
