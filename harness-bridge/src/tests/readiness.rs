use harness_core::Actor;
use serde_json::json;

use super::support::*;
use crate::{ClientState::*, Closed, Quorum};

#[test]
fn each_row_under_each_quorum() {
    for (pages, under_all, under_any) in [
        ("", Unobserved, Unobserved),
        ("active active", Active, Active),
        ("active loading", Reconciling, Active),
        ("active failed", Failed, Degraded),
        ("active failed waiting", Reconciling, Degraded),
        ("waiting", Reconciling, Reconciling),
        ("failed loading", Reconciling, Reconciling),
        ("failed failed", Failed, Failed),
    ] {
        for (quorum, expected) in
            [(Quorum::AllConnected, under_all), (Quorum::AnyConnected, under_any)]
        {
            let mut host = Host::new();
            host.publish(publication("a", "1").quorum(quorum));
            host.page("has no role", Actor::user("eve"), "failed");
            for (number, state) in pages.split_whitespace().enumerate() {
                host.page(&number.to_string(), admin("ada"), state);
            }
            assert_eq!(host.machine.activation("a").state, expected, "{pages}, {quorum:?}");
        }
    }
}

#[test]
fn it_says_which_page_failed_and_recovers_when_that_leaves() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    host.page("good", admin("ada"), "active");
    let bad = host.page("bad", admin("ada"), "failed");
    let expected = json!({
        "state": "failed",
        "quorum": "all_connected",
        "pages": { "connected": 2, "active": 1, "pending": 0, "failed": 1 },
        "diagnostics": [{ "pageId": "bad", "state": "failed", "error": "it broke" }],
    });
    assert_eq!(json!(host.machine.activation("a")), expected);
    host.machine.close(host.now, bad, Closed::Left);
    assert_eq!(host.machine.activation("a").state, Active);
}

#[test]
fn a_withdrawn_plugin_drains() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    let id = host.page("p", admin("ada"), "active");
    host.machine.withdraw(host.now, "a");
    let operation = host.next(id).unwrap();
    for (state, expected) in [("unloading", Draining), ("absent", NotPublished)] {
        host.send(id, report(&operation, "a", "1", state));
        assert_eq!(host.machine.activation("a").state, expected);
    }
}

#[test]
fn up_to_100_failed_pages_are_named() {
    let mut host = Host::new();
    host.publish(publication("a", "1"));
    for count in 1..=101 {
        host.page(&count.to_string(), admin("ada"), "failed");
        let activation = host.machine.activation("a");
        assert_eq!(
            (activation.pages.failed, activation.diagnostics.len()),
            (count, count.min(100))
        );
    }
}
