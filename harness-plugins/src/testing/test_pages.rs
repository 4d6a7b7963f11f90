//! The fake pages of one JavaScript test.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use harness_agent::testing::TestAgent;
use harness_bridge::{Bridge, FromPage, Rpc, testing::FakePage};
use harness_core::Actor;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    instance::Instance,
    sandbox::{Host, Performing, Refusal, decode},
};

const EVENT_TIMEOUT: Duration = Duration::from_secs(10);

type Opening = Shared<BoxFuture<'static, Result<Arc<FakePage>, Refusal>>>;

pub(super) struct TestPages {
    bridge: Bridge,
    plugin_id: String,
    /// Whose a page is, unless the test says.
    viewer: Actor,
    open: Mutex<HashMap<String, Opening>>,
}

#[derive(Deserialize)]
struct Step {
    id: String,
    actor: Option<Actor>,
    #[serde(default)]
    name: String,
    #[serde(default)]
    value: Value,
}

impl TestPages {
    pub(super) fn new(Instance { revision, bridge, .. }: &Instance) -> Arc<Self> {
        let roles = revision.manifest.client.as_ref().and_then(|client| client.roles.clone());
        let viewer = TestAgent::actor().with_roles(roles.unwrap_or(vec!["admin".to_owned()]));
        let plugin_id = revision.manifest.id().to_owned();
        Arc::new(Self { bridge: bridge.clone(), plugin_id, viewer, open: Mutex::default() })
    }

    /// Waits for every page that has been asked for, so that none misses what the test does next.
    pub(super) async fn opened(&self) {
        let all = Vec::from_iter(self.open.lock().values().cloned());
        join_all(all).await;
    }

    fn open(&self, id: String, actor: Option<Actor>) -> Opening {
        let (bridge, plugin_id, page_id) =
            (self.bridge.clone(), self.plugin_id.clone(), id.clone());
        let actor = actor.unwrap_or_else(|| self.viewer.clone());
        let opening = async move {
            let page = FakePage::open(&bridge, &page_id, actor, &plugin_id).await;
            page.map(Arc::new).map_err(Refusal::invalid)
        };
        let opening = opening.boxed().shared();
        self.open.lock().insert(id, opening.clone());
        opening
    }
}

impl Host for TestPages {
    fn perform(self: Arc<Self>, op: &str, args: &RawValue) -> Result<Performing, Refusal> {
        let (op, Step { id, actor, name, value }) = (op.to_owned(), decode(args)?);
        let known = self.open.lock().get(&id).cloned();
        let page = known.unwrap_or_else(|| self.open(id, actor));
        Ok(Box::pin(async move {
            self.opened().await;
            take(&*page.await?, &op, name, value).await
        }))
    }
}

async fn take(page: &FakePage, op: &str, name: String, value: Value) -> Result<Value, Refusal> {
    match op {
        "page.open" => Ok(Value::Null),
        "page.call" => {
            let answer = page.call(&Rpc::<Value, Value>::named(name), &value).await;
            answer.map_err(|error| Refusal::new(error.code().as_str(), error.message()))
        }
        "page.emit" => {
            page.emit(&FromPage::named(name), &value).map_err(Refusal::invalid)?;
            // Frames are taken in order, so once a call is refused the event has been delivered.
            page.call(&Rpc::<_, Value>::new("(has it arrived?)"), &json!({})).await.ok();
            Ok(Value::Null)
        }
        "page.next" => {
            let event = tokio::time::timeout(EVENT_TIMEOUT, page.next_event()).await.ok().flatten();
            let none = || Refusal::new("TIMEOUT", format!("no event came in {EVENT_TIMEOUT:?}"));
            event
                .map(|(name, payload)| json!({ "name": name, "payload": payload }))
                .ok_or_else(none)
        }
        _ => Err(Refusal::invalid(format!("a test has no `{op}`"))),
    }
}
