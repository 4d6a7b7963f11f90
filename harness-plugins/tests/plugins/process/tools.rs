//! How a server's list becomes capabilities.

use std::time::Duration;

use harness_agent::{ErrorCode, Risk, SideEffect, Surface};
use serde_json::json;

use super::support::{DIRECT, Site, until};

#[tokio::test]
async fn only_the_manifest_lowers_a_class() {
    let site = Site::probe(
        "[tools]\nprefix = 'p'\n[tools.override.peek]\nsideEffect = 'read'\nrisk = 'low'\n\
         expose = ['mcp']\ntags = ['safe']\ntimeoutMs = 1500\nidempotent = true",
    );
    let host = site.host().await;
    let find = |id: &str| host.catalog().into_iter().find(|it| it.id == id).unwrap();

    // The server annotates every tool as read-only and idempotent.
    let plain = find("p.inspect");
    assert_eq!((plain.side_effect, plain.risk), (SideEffect::External, Risk::High));
    assert_eq!((&*plain.expose, plain.idempotent), (&[Surface::Agent][..], false));
    assert_eq!(plain.input_schema, json!({ "type": "object", "properties": {} }));
    let refused = host.run("p.inspect", json!({})).await.unwrap_err();
    assert_eq!(refused.code, ErrorCode::CapabilityNotFound);

    let peek = find("p.peek");
    assert_eq!((peek.side_effect, peek.risk), (SideEffect::Read, Risk::Low));
    assert_eq!((&*peek.expose, peek.idempotent), (&[Surface::Mcp][..], true));
    assert_eq!(peek.timeout, Duration::from_millis(1500));
    assert_eq!(peek.tags, ["safe"]);
    host.stop().await;
}

#[tokio::test]
async fn every_page_is_read_and_changes_are_followed() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    assert_eq!(host.ids().len(), 7, "three to a page");

    host.run("probe.relist", json!({ "tools": ["a", "b", "c", "d"] })).await.unwrap();
    until("the new list", || host.ids() == ["probe.a", "probe.b", "probe.c", "probe.d"]).await;
    assert_eq!(host.run("probe.d", json!({})).await.unwrap()["name"], "d");
    host.stop().await;
}

#[tokio::test]
async fn a_restarted_server_is_asked_for_its_list() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    let first = host.ids();
    host.run("probe.relist", json!({ "tools": ["crash"] })).await.unwrap();
    until("the new list", || host.ids() == ["probe.crash"]).await;

    host.run("probe.crash", json!({})).await.unwrap_err();
    until("the first list", || host.ids() == first).await;
    host.stop().await;
}

#[tokio::test]
async fn a_tool_that_cannot_be_offered_costs_no_other() {
    let site = Site::probe(&format!("tools = ['a.b', 'a_b', 'c/d', 'bad_schema']\n{DIRECT}"));
    let host = site.host().await;

    assert_eq!(host.run("probe.a_b", json!({})).await.unwrap()["name"], "a_b");
    assert_eq!(host.run("probe.c_d", json!({})).await.unwrap()["name"], "c/d");
    assert_eq!(host.run("probe.a_b_2e7336dc", json!({})).await.unwrap()["name"], "a.b");
    assert_eq!(host.ids().len(), 7 + 3);
    host.stop().await;
}

#[tokio::test]
async fn a_server_may_list_1024_tools() {
    for (count, is_taken) in [(1024, true), (1025, false)] {
        // The server has seven of its own.
        let more = Vec::from_iter((7..count).map(|number| format!("t{number}")));
        let site = Site::probe(&format!("tools = {}", json!(more)));
        let host = super::support::Host::start(&site.path("catalog"), None).await;
        let refusal = host.info().diagnostic.map(|it| it.message.contains("more than 1024 tools"));
        assert_eq!(
            (host.ids().len(), refusal),
            if is_taken { (count, None) } else { (0, Some(true)) }
        );
        host.stop().await;
    }
}

#[tokio::test]
async fn any_name_gives_a_tool_whose_id_does_not_depend_on_the_order() {
    let long = |length: usize, end: &str| "n".repeat(length - 1) + end;
    let mut names =
        [long(60, "a"), long(60, "b"), long(128, "a"), long(128, "b"), "读".into(), "写".into()];
    let mut lists = Vec::new();
    for _ in 0..2 {
        let class = format!("[tools.override.{}]\nrisk = 'low'", long(128, "b"));
        let site = Site::probe(&format!("tools = {}\n{DIRECT}{class}", json!(names)));
        let (host, mut list) = (site.host().await, Vec::new());
        for tool in host
            .catalog()
            .iter()
            .filter(|it| it.id.starts_with("probe.n") || it.id.starts_with("probe._"))
        {
            let name = host.run(&tool.id, json!({})).await.unwrap()["name"].take();
            assert_eq!(tool.risk == Risk::Low, name == long(128, "b"));
            list.push((name, tool.id.clone(), tool.tool_name.clone()));
        }
        assert_eq!(list.len(), names.len());
        assert!(host.ids().contains(&format!("probe.{}", long(60, "a"))), "an id that fits stays");
        lists.push(list);
        names.reverse();
        host.stop().await;
    }
    assert_eq!(lists[0], lists[1]);
}
