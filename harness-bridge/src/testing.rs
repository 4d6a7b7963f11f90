//! A page with no browser, for the tests of a backend.

use std::{collections::HashMap, fmt, sync::Arc};

use futures::{StreamExt, channel::mpsc as frames};
use harness_core::{Actor, BoxError};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::{Bridge, ClientState, FromPage, Rpc, RpcError, ToPage};

const MAX_UNREAD_EVENTS: usize = 10_000;

/// Speaks real frames to a bridge, and says that it runs whichever revision of one plugin it is
/// sent. Dropping it is closing the tab.
pub struct FakePage {
    shared: Arc<Shared>,
    events: tokio::sync::Mutex<mpsc::Receiver<(String, Value)>>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    page_id: String,
    plugin_id: String,
    outgoing: frames::UnboundedSender<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    revision: String,
    last_call: u64,
    calls: HashMap<String, oneshot::Sender<Value>>,
}

impl FakePage {
    /// Returns once it runs the plugin, and fails if that is not published to this actor.
    pub async fn open(
        bridge: &Bridge,
        page_id: &str,
        actor: Actor,
        plugin_id: &str,
    ) -> Result<Self, BoxError> {
        let ((outgoing, to_host), (from_host, mut incoming)) =
            (frames::unbounded(), frames::unbounded());
        let (page_id, plugin_id) = (page_id.to_owned(), plugin_id.to_owned());
        let shared = Arc::new(Shared { page_id, plugin_id, outgoing, state: Mutex::default() });
        shared.send(json!({ "type": "hello", "pageId": shared.page_id, "loaded": {} }));

        let ((heard, events), host, page) =
            (mpsc::channel(MAX_UNREAD_EVENTS), bridge.clone(), Arc::clone(&shared));
        let (reconciled, ready) = oneshot::channel();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut reconciled = Some(reconciled);
            let listening = async {
                while let Some(Ok(frame)) =
                    incoming.next().await.map(|it: String| serde_json::from_str(&it))
                {
                    page.hear(frame, &heard);
                    reconciled.take().map(|it| it.send(()));
                }
            };
            tokio::join!(host.serve(actor, "", to_host, from_host), listening);
            page.outgoing.close_channel();
            page.state.lock().calls.clear();
        }));
        ready.await.map_err(|_| "the bridge closed the connection")?;
        let page = Self { shared, events: events.into(), _task: task };
        // Frames are taken in order, so once any call is answered the reports have been heard.
        match page.call(&Rpc::<_, Value>::new("(is it open?)"), &json!({})).await {
            Err(error) if error.code() == crate::RpcCode::MethodUnavailable => Ok(page),
            _ if bridge.activation(&page.shared.plugin_id).state == ClientState::NotPublished => {
                Err("the plugin has no browser half that is published".into())
            }
            _ => Err("the plugin is not sent to this actor; see its roles".into()),
        }
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.shared.page_id
    }

    /// Calls a method. Dropping the future cancels the call.
    pub async fn call<A: Serialize, R: DeserializeOwned>(
        &self,
        method: &Rpc<A, R>,
        arguments: &A,
    ) -> Result<R, RpcError> {
        let (arguments, (answer, answered)) =
            (serde_json::to_value(arguments)?, oneshot::channel());
        if !arguments.is_object() || !crate::frame::is_name(&method.name) {
            return Err(RpcError::public("A call has a name, and its arguments are an object."));
        }
        let call_id = {
            let mut state = self.shared.state.lock();
            state.last_call += 1;
            let call_id = state.last_call.to_string();
            state.calls.insert(call_id.clone(), answer);
            call_id
        };
        let _in_flight = InFlight(&self.shared, &call_id);
        let call = json!({ "type": "rpc-call", "callId": call_id, "method": method.name, "arguments": arguments });
        if !self.shared.send_as_plugin(call) {
            return Err(RpcError::cancelled());
        }
        let mut frame = answered.await.map_err(|_| RpcError::cancelled())?;
        match serde_json::from_value(frame["errorCode"].take())? {
            Some(code) => {
                Err(RpcError::new(code, frame["errorMessage"].as_str().unwrap_or_default()))
            }
            None => Ok(serde_json::from_value(frame["result"].take())?),
        }
    }

    /// Sends an event.
    pub fn emit<P: Serialize>(&self, event: &FromPage<P>, payload: &P) -> serde_json::Result<()> {
        let payload = serde_json::to_value(payload)?;
        self.shared
            .send_as_plugin(json!({ "type": "event", "name": event.name, "payload": payload }));
        Ok(())
    }

    /// Waits for the next event, as its name and its payload. `None` once the bridge has closed.
    pub async fn next_event(&self) -> Option<(String, Value)> {
        self.events.lock().await.recv().await
    }

    /// Waits for the next event, which must be this one.
    pub async fn expect<P: DeserializeOwned>(&self, event: &ToPage<P>) -> Result<P, BoxError> {
        match self.next_event().await.ok_or("the bridge closed the connection")? {
            (name, payload) if name == event.name => Ok(serde_json::from_value(payload)?),
            (name, _) => Err(format!("expected the event `{}`, got `{name}`", event.name).into()),
        }
    }
}

struct InFlight<'a>(&'a Shared, &'a str);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if self.0.state.lock().calls.remove(self.1).is_some() {
            self.0
                .send(json!({ "type": "rpc-cancel", "pageId": self.0.page_id, "callId": self.1 }));
        }
    }
}

impl Shared {
    fn send(&self, mut frame: Value) -> bool {
        frame["protocol"] = "1".into();
        self.outgoing.unbounded_send(frame.to_string()).is_ok()
    }

    fn send_as_plugin(&self, mut frame: Value) -> bool {
        let revision = Some(self.state.lock().revision.clone()).filter(|it| !it.is_empty());
        (frame["pageId"], frame["pluginId"]) = (json!(self.page_id), json!(self.plugin_id));
        frame["revision"] = revision.unwrap_or("0".repeat(64)).into();
        self.send(frame)
    }

    fn hear(&self, mut frame: Value, events: &mpsc::Sender<(String, Value)>) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match frame["type"].as_str() {
            Some("reconcile") => {
                for plugin in frame["desired"].as_array().into_iter().flatten() {
                    self.send(json!({
                        "type": "plugin-result",
                        "operationId": frame["operationId"],
                        "pluginId": plugin["pluginId"],
                        "revision": plugin["revision"],
                        "state": "active",
                        "error": null,
                    }));
                    if plugin["pluginId"] == self.plugin_id {
                        self.state.lock().revision = text(&plugin["revision"]);
                    }
                }
                let operation_id = &frame["operationId"];
                self.send(json!({ "type": "reconcile-complete", "operationId": operation_id, "success": true, "error": null }));
            }
            Some("event") if frame["pluginId"] == self.plugin_id => {
                events.try_send((text(&frame["name"]), frame["payload"].take())).ok();
            }
            Some("rpc-result") => {
                let answer = self.state.lock().calls.remove(&text(&frame["callId"]));
                answer.map(|answer| answer.send(frame));
            }
            _ => {}
        }
    }
}

impl fmt::Debug for FakePage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FakePage").field(&self.shared.page_id).finish()
    }
}
