//! A machine with the other end in our hands. Each frame that it sends is held to the schema.

use std::{
    collections::{HashMap, VecDeque},
    sync::LazyLock,
    time::Instant,
};

use harness_core::{Actor, PluginIdentity};
use jsonschema::Validator;
use serde_json::{Value, json};

use crate::{
    Closed, Limits, Publication,
    machine::Machine,
    output::{ConnectionId, Output},
};

static HOST_FRAME: LazyLock<Validator> = LazyLock::new(|| schema_of("HostFrame"));

pub(super) fn schema_of(name: &str) -> Validator {
    let schema: Value =
        serde_json::from_str(include_str!("../../../schemas/bridge.schema.json")).unwrap();
    let part = json!({ "$ref": format!("#/$defs/{name}"), "$defs": schema["$defs"] });
    jsonschema::validator_for(&part).unwrap()
}

pub(super) fn checked(text: &str) -> Value {
    let frame = serde_json::from_str(text).unwrap();
    assert!(HOST_FRAME.is_valid(&frame), "{frame}");
    frame
}

pub(super) fn admin(id: &str) -> Actor {
    Actor::user(id).with_roles(["admin"])
}

pub(super) fn identity(id: &str, revision: &str) -> PluginIdentity {
    PluginIdentity::new(id, revision)
}

pub(super) fn publication(id: &str, revision: &str) -> Publication {
    Publication::new(identity(id, revision), revision)
}

pub(super) fn versioned(mut frame: Value) -> String {
    frame["protocol"] = "1".into();
    frame.to_string()
}

pub(super) fn hello(page: &str, loaded: Value) -> Value {
    json!({ "type": "hello", "pageId": page, "loaded": loaded })
}

pub(super) fn report(operation: &Value, id: &str, revision: &str, state: &str) -> Value {
    json!({
        "type": "plugin-result",
        "operationId": operation["operationId"],
        "pluginId": id,
        "revision": revision,
        "state": state,
        "error": (state == "failed").then_some("it broke"),
    })
}

pub(super) fn complete(operation: &Value) -> Value {
    json!({ "type": "reconcile-complete", "operationId": operation["operationId"], "success": true, "error": null })
}

pub(super) fn call(page: &str, call_id: &str, id: &str, revision: &str) -> Value {
    json!({
        "type": "rpc-call",
        "pageId": page,
        "callId": call_id,
        "pluginId": id,
        "revision": revision,
        "method": "ask",
        "arguments": {},
    })
}

pub(super) fn event(page: &str, id: &str, revision: &str) -> Value {
    json!({ "type": "event", "pageId": page, "pluginId": id, "revision": revision, "name": "tick", "payload": 1 })
}

/// As pairs of id and revision.
pub(super) fn desired(operation: &Value) -> Vec<(&str, &str)> {
    let plugins = operation["desired"].as_array().unwrap().iter();
    plugins.map(|it| (it["pluginId"].as_str().unwrap(), it["revision"].as_str().unwrap())).collect()
}

pub(super) struct Host {
    pub(super) machine: Machine,
    pub(super) now: Instant,
    frames: HashMap<ConnectionId, VecDeque<Value>>,
    closed: HashMap<ConnectionId, Closed>,
    work: Vec<Output>,
}

impl Host {
    pub(super) fn new() -> Self {
        Self::with_limits(|_| {})
    }

    pub(super) fn with_limits(change: impl FnOnce(&mut Limits)) -> Self {
        let (mut limits, (frames, closed, work)) = (Limits::default(), Default::default());
        change(&mut limits);
        Self { machine: Machine::new(limits), now: Instant::now(), frames, closed, work }
    }

    pub(super) fn publish(&mut self, publication: Publication) {
        self.machine.publish(self.now, publication);
    }

    pub(super) fn connect(&mut self, actor: Actor) -> ConnectionId {
        self.machine.handle_connect(self.now, actor, "/app/")
    }

    pub(super) fn send(&mut self, from: ConnectionId, frame: Value) {
        self.machine.handle_frame(self.now, from, &versioned(frame));
    }

    /// A page that has said hello, and its first operation.
    pub(super) fn greet(&mut self, page: &str, actor: Actor) -> (ConnectionId, Value) {
        let id = self.connect(actor);
        self.send(id, hello(page, json!({})));
        (id, self.next(id).unwrap())
    }

    /// A page that has brought all it was sent to `state`.
    pub(super) fn page(&mut self, page: &str, actor: Actor, state: &str) -> ConnectionId {
        let (id, operation) = self.greet(page, actor);
        for (plugin, revision) in desired(&operation) {
            self.send(id, report(&operation, plugin, revision, state));
        }
        self.send(id, complete(&operation));
        id
    }

    pub(super) fn next(&mut self, to: ConnectionId) -> Option<Value> {
        self.drain();
        self.frames.get_mut(&to)?.pop_front()
    }

    pub(super) fn closed(&mut self, id: ConnectionId) -> Option<Closed> {
        self.drain();
        self.closed.get(&id).copied()
    }

    /// The calls, aborts, events and records since this was last asked.
    pub(super) fn work(&mut self) -> Vec<Output> {
        self.drain();
        std::mem::take(&mut self.work)
    }

    fn drain(&mut self) {
        while let Some(output) = self.machine.poll_output() {
            match output {
                Output::Send { to, text, .. } => {
                    assert!(!self.closed.contains_key(&to), "{text}");
                    self.frames.entry(to).or_default().push_back(checked(&text));
                }
                Output::Close { connection, why, .. } => {
                    assert!(self.closed.insert(connection, why).is_none())
                }
                other => self.work.push(other),
            }
        }
    }
}
