//! Plugins with a browser half, and a page that says what a test tells it to.

use futures::{StreamExt, channel::mpsc};
use harness_core::Actor;
use harness_plugins::bridge::{Closed, testing::FakePage};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::support::{Host, Site};

pub(super) const CLIENT: &str =
    "[client]\nbundle = 'client.js'\nplatform = 'web'\nroles = ['chat']";

/// `test.it`, on the native probe.
pub(super) fn put(site: &Site, version: u64, config: &str, activation: &str) {
    site.write("it/client.js", "export default () => {}");
    site.put("it", version, &format!("{config}\n{CLIENT}\n[activation]\n{activation}"));
}

pub(super) fn viewer(id: &str) -> Actor {
    Actor::user(id).with_roles(["chat"])
}

pub(super) async fn open(host: &Host, page_id: &str, actor: Actor) -> FakePage {
    FakePage::open(host.manager.bridge(), page_id, actor, "test.it").await.unwrap()
}

pub(super) struct Tab {
    to_host: mpsc::UnboundedSender<String>,
    from_host: mpsc::UnboundedReceiver<String>,
    serving: JoinHandle<Closed>,
    id: String,
    reconcile: Value,
}

impl Tab {
    /// Returns once it has been asked to load the plugin.
    pub(super) async fn open(host: &Host, id: impl ToString) -> Self {
        Self::open_as(host, id, viewer("ada")).await
    }

    pub(super) async fn open_as(host: &Host, id: impl ToString, actor: Actor) -> Self {
        let ((to_host, incoming), (outgoing, from_host)) = (mpsc::unbounded(), mpsc::unbounded());
        let bridge = host.manager.bridge().clone();
        let serving =
            tokio::spawn(async move { bridge.serve(actor, "", incoming, outgoing).await });
        let mut tab =
            Self { to_host, from_host, serving, id: id.to_string(), reconcile: json!({}) };
        tab.send(json!({ "type": "hello", "pageId": tab.id, "loaded": {} }));
        tab.reconcile = tab.next().await;
        tab
    }

    /// Answers the open reconcile, and returns once it has been sent the next.
    pub(super) async fn follow(&mut self) {
        let operation = &self.reconcile["operationId"];
        self.send(json!({
            "type": "reconcile-complete", "operationId": operation, "success": true, "error": null,
        }));
        self.reconcile = self.next().await;
    }

    /// Returns once the host has heard it. `unreachable` is a download that has failed.
    pub(super) async fn report(&mut self, state: &str) {
        let download_failed = state == "unreachable";
        let state = if download_failed { "failed" } else { state };
        let plugin = &self.reconcile["desired"][0];
        let (id, revision) = (&plugin["pluginId"], &plugin["revision"]);
        self.send(json!({
            "type": "plugin-result", "operationId": self.reconcile["operationId"], "pluginId": id,
            "revision": revision, "state": state, "error": (state == "failed").then_some("no canvas"),
            "downloadFailed": download_failed,
        }));
        self.send(json!({
            "type": "rpc-call", "pageId": self.id, "callId": "1", "pluginId": id,
            "revision": revision, "method": "none", "arguments": {},
        }));
        self.next().await;
    }

    pub(super) async fn leave(self) {
        drop(self.to_host);
        self.serving.await.unwrap();
    }

    fn send(&self, mut frame: Value) {
        frame["protocol"] = "1".into();
        self.to_host.unbounded_send(frame.to_string()).unwrap();
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(&self.from_host.next().await.unwrap()).unwrap()
    }
}
