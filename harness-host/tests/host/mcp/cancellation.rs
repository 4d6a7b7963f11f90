use serde_json::json;

use super::{
    client::{Client, LEGACY, MODERN, WAYS, Way},
    fixture::{Host, Waiter},
};

#[tokio::test]
async fn a_cancellation_reaches_the_handler_and_the_call_gets_no_response() {
    for way in [Way::Stdio(LEGACY), Way::Stdio(MODERN), Way::Http(LEGACY)] {
        let waiter = Waiter::default();
        let host = Host::with([waiter.tool()]).await;
        let mut client = Client::connect(&host, way, "guest").await;
        let id = client.begin("tools/call", Waiter::call()).await;
        waiter.assert_starts().await;

        client.notify("notifications/cancelled", json!({ "requestId": id })).await;
        waiter.assert_is_cancelled().await;
        host.harness.shutdown().await.unwrap();
        assert_eq!(client.next().await, None, "{way:?}");
    }
}

#[tokio::test]
async fn a_connection_that_is_dropped_cancels_its_call() {
    for way in WAYS {
        let waiter = Waiter::default();
        let host = Host::with([waiter.tool()]).await;
        let mut client = Client::connect(&host, way, "guest").await;
        client.begin("tools/call", Waiter::call()).await;
        waiter.assert_starts().await;

        drop(client);
        waiter.assert_is_cancelled().await;
    }
}

#[tokio::test]
async fn no_other_actor_or_client_can_cancel_a_call() {
    let waiter = Waiter::default();
    let host = Host::with([waiter.tool()]).await;
    let mut client = Client::connect(&host, Way::Http(LEGACY), "guest").await;
    let id = client.begin("tools/call", Waiter::call()).await;
    waiter.assert_starts().await;

    let same_actor = Client::connect(&host, Way::Http(LEGACY), "guest").await;
    for mut other in [same_actor, client.imitated_by("staff").await] {
        other.notify("notifications/cancelled", json!({ "requestId": id })).await;
    }
    waiter.release();
    assert_eq!(client.next().await.unwrap()["result"]["structuredContent"]["data"], "released");
}

#[tokio::test]
async fn shutdown_lets_a_running_call_answer() {
    for way in WAYS {
        let waiter = Waiter::default();
        let host = Host::with([waiter.tool()]).await;
        let mut client = Client::connect(&host, way, "guest").await;
        client.begin("tools/call", Waiter::call()).await;
        waiter.assert_starts().await;

        let mut shutdown = Box::pin(host.harness.shutdown());
        assert!(futures::poll!(&mut shutdown).is_pending());
        let refused = client.request("tools/call", Waiter::call()).await;
        assert_eq!(refused["error"]["data"]["code"], "SHUTTING_DOWN");
        waiter.release();
        shutdown.await.unwrap();
        assert_eq!(client.next().await.unwrap()["result"]["structuredContent"]["data"], "released");
        assert_eq!(client.next().await, None);
    }
}
