//! Many pages that misbehave at random, on links that delay their frames.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use harness_core::Actor;
use serde_json::{Value, json, value::to_raw_value};

use super::support::*;
use crate::{
    Audience, ClientState, Closed,
    output::{CallKey, ConnectionId, Output},
};

const SEEDS: u64 = 40;
const STEPS: usize = 1500;
const PAGES: usize = 8;
/// Each is sent to the role of its own name.
const PLUGINS: [&str; 3] = ["a", "b", "c"];
const REVISIONS: [&str; 3] = ["1", "2", "3"];

struct Tab {
    id: String,
    actor: Actor,
    connection: ConnectionId,
    loaded: BTreeMap<String, String>,
    /// Written, and not yet with the host.
    in_transit: VecDeque<String>,
    /// All that it has ever written, on any connection.
    written: Vec<String>,
}

struct World {
    random: Rng,
    host: Host,
    tabs: Vec<Tab>,
    published: BTreeMap<&'static str, &'static str>,
    /// Each with the answer that says whose call it was.
    calls: Vec<(CallKey, Value)>,
    /// Calls begun, events heard by backends, results heard by pages, events heard by pages.
    delivered: [usize; 4],
}

#[test]
fn it_always_converges_and_delivers_nothing_across_plugin_revision_or_actor() {
    let mut delivered = [0; 4];
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..STEPS).for_each(|_| world.step());
        world.settle();
        (0..4).for_each(|kind| delivered[kind] += world.delivered[kind]);
    }
    assert!(delivered.iter().all(|count| *count > 200), "it tried too little: {delivered:?}");
}

impl Tab {
    fn write(&mut self, frame: Value) {
        self.written.push(versioned(frame));
        self.in_transit.extend(self.written.last().cloned());
    }

    fn reconnect(&mut self, host: &mut Host) {
        (self.connection, self.in_transit) = (host.connect(self.actor.clone()), VecDeque::new());
        self.write(hello(&self.id, json!(self.loaded)));
    }

    fn reconcile(&mut self, operation: &Value) {
        let wanted: BTreeMap<String, String> =
            desired(operation).into_iter().map(|(a, b)| (a.into(), b.into())).collect();
        assert!(wanted.keys().all(|plugin| self.actor.has_role(plugin)));
        let held = std::mem::replace(&mut self.loaded, wanted.clone());
        for (from, to, states) in
            [(&held, &wanted, ["unloading", "absent"]), (&wanted, &held, ["loading", "active"])]
        {
            for (plugin, revision) in
                from.iter().filter(|(id, revision)| to.get(*id) != Some(revision))
            {
                states
                    .into_iter()
                    .for_each(|state| self.write(report(operation, plugin, revision, state)));
            }
        }
        self.write(complete(operation));
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut random, mut host) = (Rng::with_seed(seed), Host::new());
        let tabs = (0..PAGES).map(|number| {
            let roles = PLUGINS.into_iter().filter(|_| random.u8(..4) > 0);
            let actor = Actor::user(["ada", "bob"][number % 2])
                .with_tenant(["x", "y"][number / 2 % 2])
                .with_roles(roles);
            let (id, connection) = (format!("p{number}"), host.connect(actor.clone()));
            let (loaded, in_transit, written) = Default::default();
            let mut tab = Tab { id, actor, connection, loaded, in_transit, written };
            tab.write(hello(&tab.id, json!({})));
            tab
        });
        let tabs = tabs.collect();
        Self {
            random,
            host,
            tabs,
            published: BTreeMap::new(),
            calls: Vec::new(),
            delivered: [0; 4],
        }
    }

    fn step(&mut self) {
        let (at, other) = (self.random.usize(..PAGES), self.random.usize(..PAGES));
        let (plugin, any) = (PLUGINS[self.random.usize(..3)], REVISIONS[self.random.usize(..3)]);
        let revision =
            self.published.get(plugin).copied().filter(|_| self.random.u8(..4) > 0).unwrap_or(any);
        let (others, call_id) = (self.tabs[other].written.clone(), self.random.u8(..4).to_string());
        let (tab, host) = (&mut self.tabs[at], &mut self.host);
        match self.random.u8(..100) {
            0..2 => {
                self.published.insert(plugin, any);
                host.publish(publication(plugin, any).roles([plugin]));
            }
            2 if self.random.bool() => {
                self.published.remove(plugin);
                host.machine.withdraw(host.now, plugin);
            }
            2 => host.machine.close(host.now, tab.connection, Closed::Left),
            3 => tab.reconnect(host),
            4 => tab
                .in_transit
                .push_back(["{", "{\"protocol\":\"1\"}", "7"][self.random.usize(..3)].to_owned()),
            // Another page's frame, which may be its hello, or one of its own that is long out of date.
            5 => {
                tab.in_transit.extend(self.random.choice(&others).filter(|_| other != at).cloned())
            }
            6..8 => {
                let is_old =
                    |frame: &&String| !frame.contains("hello") && !tab.in_transit.contains(frame);
                let old = self.random.choice(&tab.written).filter(is_old).cloned();
                // A page's word on its current plugins is believed, so it tells no lies of those.
                let is_lie = |frame: &String| {
                    frame.contains("plugin-result") && !frame.contains("\"active\"")
                };
                tab.in_transit.extend(
                    old.filter(|frame| !is_lie(frame) && !frame.contains("reconcile-complete")),
                );
            }
            8..15 => tab.write(call(&tab.id, &call_id, plugin, revision)),
            15..17 => {
                tab.write(json!({ "type": "rpc-cancel", "pageId": tab.id, "callId": call_id }))
            }
            17..21 => tab.write(event(&tab.id, plugin, revision)),
            21..26 => self.emit(plugin, revision, other),
            26..31 if !self.calls.is_empty() => {
                // It stays, so that a call is also answered twice, and after its end.
                let (key, answer) =
                    &self.calls[self.calls.len().saturating_sub(1 + self.random.usize(..6))];
                host.machine.handle_result(host.now, key, Ok(answer.clone()));
            }
            31..75 => drop(self.pass_on(at)),
            _ => drop(self.receive(at)),
        }
    }

    fn emit(&mut self, plugin: &str, revision: &str, at: usize) {
        let (Tab { id, actor, .. }, kind) = (&self.tabs[at], self.random.usize(..3));
        let audience = [Audience::All, Audience::Page(id), Audience::Actor(actor)][kind];
        let meant = self.tabs.iter().filter(|it| {
            [true, it.id == *id, (it.actor.id(), it.actor.tenant()) == (actor.id(), actor.tenant())]
                [kind]
        });
        let payload =
            json!({ "from": [plugin, revision], "for": Vec::from_iter(meant.map(|it| &it.id)) });
        let sent = self.host.machine.emit(
            &identity(plugin, revision),
            audience,
            "tick",
            &to_raw_value(&payload).unwrap(),
        );
        assert!(sent.unwrap() == 0 || self.published.get(plugin) == Some(&revision));
    }

    /// Gives the host one of a page's frames, and checks what it makes of that.
    fn pass_on(&mut self, at: usize) -> bool {
        let Some(text) = self.tabs[at].in_transit.pop_front() else { return false };
        let tab = &self.tabs[at];
        self.host.machine.handle_frame(self.host.now, tab.connection, &text);
        for output in self.host.work() {
            let (plugin, page, key) = match output {
                Output::Call { plugin, page, key, .. } => (plugin, page, Some(key)),
                Output::Event { plugin, page, .. } => (plugin, page, None),
                _ => continue,
            };
            let frame: Value = serde_json::from_str(&text).unwrap();
            assert_eq!([&frame["pluginId"], &frame["revision"]], [plugin.id(), plugin.revision()]);
            assert_eq!(self.published.get(plugin.id()), Some(&plugin.revision()));
            assert!(*page.actor() == tab.actor && tab.actor.has_role(plugin.id()));
            self.delivered[usize::from(key.is_none())] += 1;
            self.calls.extend(
                key.map(|key| (key, json!([format!("{:?}", tab.connection), frame["callId"]]))),
            );
        }
        true
    }

    /// Gives a page one of the host's frames.
    fn receive(&mut self, at: usize) -> bool {
        let tab = &mut self.tabs[at];
        if self.host.closed(tab.connection).is_some() {
            tab.reconnect(&mut self.host);
            return true;
        }
        let Some(frame) = self.host.next(tab.connection) else { return false };
        if frame["type"] == "reconcile" {
            tab.reconcile(&frame);
        } else if frame["type"] == "event" {
            assert_eq!(frame["payload"]["from"], json!([frame["pluginId"], frame["revision"]]));
            assert!(
                frame["pageId"] == tab.id
                    && frame["payload"]["for"].as_array().unwrap().contains(&frame["pageId"])
            );
            assert!(tab.actor.has_role(frame["pluginId"].as_str().unwrap()));
            self.delivered[3] += 1;
        } else if let Some(result) = frame.get("result") {
            assert_eq!(*result, json!([format!("{:?}", tab.connection), frame["callId"]]));
            self.delivered[2] += 1;
        }
        true
    }

    /// With no more mischief, every page comes to run just what is published for it.
    fn settle(&mut self) {
        let is_quiet = |world: &mut Self| {
            (0..PAGES).filter(|at| world.pass_on(*at) | world.receive(*at)).count() == 0
        };
        assert!((0..2000).any(|_| is_quiet(self)), "it never came to rest");
        for plugin in PLUGINS {
            let (revision, activation) =
                (self.published.get(plugin).copied(), self.host.machine.activation(plugin));
            let sent = self
                .tabs
                .iter()
                .filter(|tab| revision.is_some() && tab.actor.has_role(plugin))
                .count();
            let expected = match (revision, sent) {
                (None, _) => ClientState::NotPublished,
                (_, 0) => ClientState::Unobserved,
                _ => ClientState::Active,
            };
            assert_eq!((activation.state, activation.pages.active), (expected, sent), "{plugin}");
            for tab in &self.tabs {
                assert_eq!(
                    tab.loaded.get(plugin).map(String::as_str),
                    revision.filter(|_| tab.actor.has_role(plugin))
                );
            }
        }
        assert!(
            self.tabs.iter().all(|tab| self.host.machine.poll_deadline(tab.connection).is_none())
        );
    }
}
