//! Holds what happened, what was stored and what clients were told against each other. It reads
//! the logs as JSON, so that it shares no mistake with the code that folds them.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::{
    clients::{Clients, Request, SESSIONS},
    link::Database,
    model::Start,
};
use crate::{
    store::{ApprovalFilter, Owner},
    testing::TestAgent,
};

/// A run in which one of these never happened has not tested the promises.
pub(super) const MUST_BE_SEEN: [&str; 5] = [
    "turns answered",
    "turns taken over",
    "decisions answered",
    "idempotent calls repeated",
    "writes reported as unknown",
];

#[derive(Default)]
pub(super) struct Report {
    pub(super) counts: BTreeMap<&'static str, usize>,
    pub(super) breaches: Vec<String>,
    /// All that happened, in order and without the ids, which are not seeded.
    pub(super) story: Vec<String>,
}

macro_rules! promise {
    ($report:expr, $holds:expr, $($breach:tt)+) => {
        if !$holds {
            $report.breaches.push(format!($($breach)+));
        }
    };
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Database {
    fn logs(&self) -> Vec<Vec<Value>> {
        let log = |id| {
            self.read(async |store| {
                let session = store.session(&Owner::of(&TestAgent::actor()), id).await?;
                store.read(session.map_or(0, |it| it.no), 0, usize::MAX).await
            })
        };
        let parse = |line: String| serde_json::from_str(&line).unwrap();
        SESSIONS.map(|id| log(id).into_iter().flatten().map(parse).collect()).into()
    }

    /// Each approval's payload, by id.
    fn approvals(&self) -> HashMap<String, Value> {
        let (before, limit) = (i64::MAX, usize::MAX);
        let all = ApprovalFilter { tenant: None, requester: None, status: None, before, limit };
        let rows = self.read(async |store| store.approvals(all).await).into_iter();
        rows.map(|row| (row.id, serde_json::from_str(&row.payload.unwrap()).unwrap())).collect()
    }

    /// Whether every approval has its outcome, and no session has work.
    pub(super) fn is_quiet(&self) -> bool {
        let idle = self.read(async |store| store.idle_sessions(Default::default(), 0, 99).await);
        let has_log = self.logs().iter().filter(|log| !log.is_empty()).count();
        idle.len() >= has_log && self.approvals().values().all(|it| !it["outcome"].is_null())
    }
}

/// What the logs say. The model gives each call its nonce as its id.
#[derive(Default)]
struct Logged<'a> {
    /// The text of each answer, with its turn.
    answers: HashSet<(&'a str, &'a str)>,
    invocations: HashSet<&'a str>,
    started: HashSet<&'a str>,
    done: Vec<&'a str>,
    requested: HashSet<&'a str>,
    resolved: HashMap<&'a str, usize>,
}

impl Report {
    pub(super) fn count(&mut self, name: &'static str) {
        *self.counts.entry(name).or_default() += 1;
    }

    pub(super) fn check(&mut self, clients: &Clients, database: &Database) {
        let (facts, logs) = (clients.ledger.0.lock(), database.logs());
        let stuck = Vec::from_iter(clients.open.iter().map(|(request, _)| request));
        promise!(self, stuck.is_empty(), "these were never answered: {stuck:?}");
        promise!(self, database.is_quiet(), "some work never ended");
        self.breaches.extend(facts.invalid_requests.iter().cloned());
        self.story.extend(facts.starts.iter().map(|start| start.nonce.clone()));

        let mut logged = Logged::default();
        logs.iter().for_each(|log| self.every_log_is_valid(log, &mut logged));
        let approvals = database.approvals();
        self.no_write_started_twice(&facts.starts, &logged);
        self.none_ran_without_consent(&facts.starts, clients, &approvals);
        self.nothing_acknowledged_was_lost(clients, &logged, &approvals);
        for nonce in &logged.done {
            let has_run = facts.starts.iter().any(|start| start.nonce == *nonce);
            promise!(self, has_run, "{nonce} is said to be done, and never ran");
        }
    }

    fn every_log_is_valid<'a>(&mut self, log: &'a [Value], logged: &mut Logged<'a>) {
        let (mut open, mut calls) = (None, VecDeque::<&Value>::new());
        for (seq, event) in (1_u64..).zip(log) {
            let (kind, turn) = (text(&event["type"]), text(&event["turnId"]));
            self.story.push(format!("{kind} {}", event["callId"].as_str().map_or(0, str::len)));
            promise!(self, event["seq"] == seq, "event {seq} has the wrong number: {event}");
            promise!(self, open.is_none_or(|open| open == turn), "inside another turn: {event}");
            match kind {
                "turn.started" => {
                    let is_new = logged.invocations.insert(text(&event["invocationId"]));
                    promise!(self, is_new, "an invocation starts again: {event}");
                    open = Some(turn);
                }
                "model.answer" => {
                    promise!(self, calls.is_empty(), "it follows a call with no result: {event}");
                    calls = event["message"]["calls"].as_array().into_iter().flatten().collect();
                    logged.answers.insert((turn, text(&event["message"]["content"])));
                }
                "call.started" if event["execution"].is_object() => {
                    logged.started.insert(text(&event["callId"]));
                }
                "call.result" => {
                    let call = calls.pop_front().unwrap_or(&Value::Null);
                    promise!(self, call["id"] == event["callId"], "no such open call: {event}");
                    if event["result"]["data"] == "done" {
                        logged.done.push(text(&call["id"]));
                    } else if event["result"]["error"]["code"] == "OUTCOME_UNKNOWN" {
                        self.count("writes reported as unknown");
                    }
                }
                "turn.ended" => {
                    promise!(self, calls.is_empty(), "it leaves a call with no result: {event}");
                    (open, calls) = (None, VecDeque::new());
                }
                "approval.requested" => _ = logged.requested.insert(text(&event["approval"]["id"])),
                "approval.resolved" => {
                    let id = text(&event["resolution"]["approvalId"]);
                    *logged.resolved.entry(id).or_default() += 1;
                }
                "turn.resumed" => self.count("turns taken over"),
                _ => {}
            }
        }
        promise!(self, open.is_none(), "turn {open:?} never ended");
    }

    fn no_write_started_twice(&mut self, starts: &[Start], logged: &Logged<'_>) {
        let mut first = HashMap::new();
        for Start { tool, nonce, execution_id } in starts {
            self.count("handlers started");
            match (first.insert(nonce, execution_id), *tool) {
                (None, _) | (_, "look") => {}
                (Some(key), "put") => {
                    promise!(self, key == execution_id, "{nonce} was repeated under another key");
                    self.count("idempotent calls repeated");
                }
                _ => promise!(self, false, "{tool} {nonce} started twice"),
            }
            let is_recorded = *tool == "pay" || logged.started.contains(&**nonce);
            promise!(self, is_recorded, "{tool} {nonce} started, and no log says so");
        }
    }

    fn none_ran_without_consent(
        &mut self,
        starts: &[Start],
        clients: &Clients,
        approvals: &HashMap<String, Value>,
    ) {
        let consents = HashSet::<&str>::from_iter(clients.sent.iter().filter_map(|it| match it {
            Request::Decide { approval, approves: true } => {
                Some(text(&approvals[approval]["input"]["nonce"]))
            }
            _ => None,
        }));
        for Start { nonce, .. } in starts.iter().filter(|start| start.tool == "pay") {
            promise!(self, consents.contains(&**nonce), "{nonce} ran, and nobody approved it");
        }
    }

    fn nothing_acknowledged_was_lost(
        &mut self,
        clients: &Clients,
        logged: &Logged<'_>,
        approvals: &HashMap<String, Value>,
    ) {
        let (mut replies, mut decided) = (HashMap::new(), HashSet::new());
        for (request, told) in &clients.told {
            match (request, told) {
                (Request::Ask { invocation, .. }, _) => {
                    let first = replies.entry(invocation).or_insert(told);
                    promise!(self, *first == told, "{invocation} got {first:?}, then {told:?}");
                    let Ok(reply) = told else { continue };
                    let answer = (text(&reply["turnId"]), text(&reply["message"]["content"]));
                    promise!(self, logged.answers.contains(&answer), "the log lacks {reply}");
                    self.count("turns answered");
                }
                (Request::Decide { approval, .. }, Ok(decision)) => {
                    promise!(self, decided.insert(approval), "{approval} was decided twice");
                    let outcome = &decision["outcome"];
                    let is_kept = outcome.is_null() || approvals[approval]["outcome"] == *outcome;
                    promise!(self, is_kept, "the store lacks {decision}");
                    self.count("decisions answered");
                }
                _ => {}
            }
        }
        for id in &logged.requested {
            let times = logged.resolved.get(id).copied().unwrap_or(0);
            promise!(self, times == 1, "a session heard {times} times of approval {id}");
        }
    }
}
