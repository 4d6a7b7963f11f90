//! `notifications/tools/list_changed`

use harness_agent::{AuditKind, AuditQuery, Paging};
use harness_host::prelude::*;

use super::{
    client::{Client, MODERN, WAYS, Way},
    fixture::{Host, actor, tool},
};
use crate::binary::support::eventually;

const LIST_CHANGED: &str = "notifications/tools/list_changed";

#[tokio::test]
async fn a_tool_that_comes_goes_or_is_hidden_is_announced() {
    for way in WAYS {
        let host = Host::with([tool("first")]).await;
        let mut client = Client::connect(&host, way, "guest").await;
        client.subscribe().await;
        let mut announced = async || {
            assert_eq!(client.next().await.unwrap()["method"], LIST_CHANGED, "{way:?}");
            client.tool_names().await
        };

        let second = host.mount(tool("second")).await;
        assert_eq!(announced().await, ["approval_status", "deferred_result", "first", "second"]);
        second.dispose().await.unwrap();
        assert_eq!(announced().await, ["approval_status", "deferred_result", "first"]);
        host.mount(Policy::discovery("hide-all", |_| Decision::Hide)).await;
        assert_eq!(announced().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_change_is_announced_only_to_those_who_can_see_it_and_streams_end_at_shutdown() {
    let staff_only = Policy::discovery("staff-only", |call| {
        if call.actor().has_role("staff") { Decision::Allow } else { Decision::Hide }
    });
    for way in WAYS {
        let host = Host::with([tool("first")]).await;
        let mut staff = Client::connect(&host, way, "staff").await;
        let mut guest = Client::connect(&host, way, "guest").await;
        staff.subscribe().await;
        guest.subscribe().await;
        let before = listings_for_the_guest(&host).await;

        host.mount(tool("internal").policy(staff_only.clone())).await;
        assert_eq!(staff.next().await.unwrap()["method"], LIST_CHANGED, "{way:?}");
        eventually("the guest's tools to be compared", async || {
            (listings_for_the_guest(&host).await > before).then_some(())
        })
        .await;

        host.harness.shutdown().await.unwrap();
        while let Some(message) = guest.next().await {
            assert!(message["result"].is_object(), "only a subscription's end is due: {message}");
        }
    }
}

#[tokio::test]
async fn the_end_of_input_completes_a_subscription() {
    let host = Host::with([tool("first")]).await;
    let mut client = Client::connect(&host, Way::Stdio(MODERN), "guest").await;
    client.subscribe().await;
    client.close_stdin();
    assert_eq!(client.next().await.unwrap()["result"]["resultType"], "complete");
    assert_eq!(client.next().await, None);
}

async fn listings_for_the_guest(host: &Host) -> usize {
    let (guest, query) = (actor("guest"), AuditQuery::default().actor("guest"));
    let records =
        host.harness.agent().audit(guest.tenant(), &query, Paging::first(100)).await.unwrap();
    records.items.iter().filter(|record| record.kind == AuditKind::Discovered).count()
}
