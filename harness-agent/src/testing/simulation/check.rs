//! Holds what happened, what was stored and what clients were told against each other.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::{
    clients::{Answered, Clients, Request, SESSIONS},
    link::Database,
    logs::Logged,
    model::Start,
};
use crate::{
    store::{ApprovalFilter, AuditFilter, Lookup, Owner},
    testing::TestAgent,
};

/// A run in which one of these never happened has not tested the promises.
pub(super) const MUST_BE_SEEN: [&str; 15] = [
    "answers followed",
    "half answers kept by a takeover",
    "turns answered",
    "turns taken over",
    "turns steered",
    "jobs awaited",
    "keyed calls repeated",
    "decisions answered",
    "approvals corrected",
    "results given",
    "calls that ran after a wait",
    "calls stopped by an earlier one",
    "outcomes that came late",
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
pub(super) use promise;

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn parse(json: String) -> Value {
    serde_json::from_str(&json).unwrap()
}

impl Database {
    pub(super) fn logs(&self) -> Vec<Vec<Value>> {
        let log = |id| {
            self.read(async |store| {
                let session = store.session(&Owner::of(&TestAgent::actor()), id).await?;
                store.read(session.map_or(0, |it| it.no), 0, usize::MAX).await
            })
        };
        SESSIONS.map(|id| log(id).into_iter().flatten().map(parse).collect()).into()
    }

    /// Each approval's payload, by id.
    fn approvals(&self) -> HashMap<String, Value> {
        let (before, limit) = (i64::MAX, usize::MAX);
        let reader = &Owner::of(&TestAgent::actor());
        let all =
            ApprovalFilter { reader, may_decide: Some(&|_| true), status: None, before, limit };
        let rows = self.read(async |store| store.approvals(all).await).into_iter();
        rows.map(|row| (row.id, parse(row.payload.unwrap()))).collect()
    }

    /// The payload of an execution, or null if it has no row.
    fn execution(&self, id: &str) -> Value {
        let row = self.read(async |store| store.execution(Lookup::ExecutionId(id)).await);
        row.and_then(|row| row.payload).map(parse).unwrap_or_default()
    }

    fn audit(&self) -> Vec<Value> {
        let all = self
            .read(async |store| store.audit(None, &AuditFilter::default(), 0, usize::MAX).await);
        all.into_iter()
            .map(|(_, line)| crate::json::to_value(&crate::audit::decode(line).unwrap()))
            .collect()
    }

    /// Whether every approval has its outcome, and no session has work or waits.
    pub(super) fn is_quiet(&self) -> bool {
        let idle = self.read(async |store| store.idle_sessions(Default::default(), 0, 99).await);
        let all = self.read(async |store| {
            store.sessions(&Owner::of(&TestAgent::actor()), i64::MAX, 99).await
        });
        idle.len() == all.len() && self.approvals().values().all(|it| it["state"] == "done")
    }
}

impl Report {
    pub(super) fn count(&mut self, name: &'static str) {
        *self.counts.entry(name).or_default() += 1;
    }

    pub(super) fn check(&mut self, clients: &Clients, database: &Database) {
        let (facts, logs) = (clients.ledger.0.lock(), database.logs());
        let stuck = Vec::from_iter(clients.open.iter().map(|(at, _)| &clients.sent[*at]));
        promise!(self, stuck.is_empty(), "these were never answered: {stuck:?}");
        promise!(self, database.is_quiet(), "some work never ended");
        self.breaches.extend(facts.invalid_requests.iter().cloned());
        self.story.extend(facts.starts.iter().map(|start| start.nonce.clone()));

        let mut logged = Logged::default();
        logs.iter().for_each(|log| logged.read(log, self));
        clients.followers.iter().zip(&logs).for_each(|(it, log)| it.check(log, self));
        let approvals = database.approvals();
        self.no_write_started_twice(&facts.starts);
        self.every_start_is_on_record(&facts.starts, &logged, database);
        self.none_ran_without_consent(&facts.starts, clients, &approvals);
        self.nothing_acknowledged_was_lost(clients, &logged, database);
        self.nothing_withdrawn_was_decided(clients);
        let direct =
            clients.told.iter().filter_map(|it| match (&clients.sent[it.request], &it.told) {
                (Request::Call { nonce, .. }, Ok(envelope)) if envelope["data"] == "done" => {
                    Some(&**nonce)
                }
                _ => None,
            });
        for nonce in direct.chain(logged.done.iter().copied()) {
            let has_run = facts.starts.iter().any(|start| start.nonce == nonce);
            promise!(self, has_run, "{nonce} is said to be done, and never ran");
        }
        for nonce in &logged.not_started {
            let has_run = facts.starts.iter().any(|it| it.nonce == *nonce && !it.is_read());
            promise!(self, !has_run, "{nonce} is said not to have started, and did");
        }
    }

    fn no_write_started_twice(&mut self, starts: &[Start]) {
        let mut first = HashMap::new();
        for start @ Start { tool, nonce, execution_id } in starts {
            self.count("handlers started");
            match first.insert(nonce, execution_id) {
                Some(key) if *tool == "put" => {
                    promise!(self, key == execution_id, "{nonce} was repeated under another key");
                    self.count("idempotent calls repeated");
                }
                Some(_) => promise!(self, start.is_read(), "{tool} {nonce} started twice"),
                None => {}
            }
        }
    }

    fn every_start_is_on_record(
        &mut self,
        starts: &[Start],
        logged: &Logged<'_>,
        database: &Database,
    ) {
        let audit = database.audit();
        let audited = HashSet::<_>::from_iter(
            audit.iter().map(|it| (text(&it["executionId"]), text(&it["type"]))),
        );
        for Start { tool, nonce, execution_id: id } in starts {
            let stored = database.execution(id);
            let is_stored = logged.started.contains(&**nonce) || stored["execution"].is_object();
            promise!(self, is_stored, "{tool} {nonce} started, and the store does not say so");
            promise!(
                self,
                audited.contains(&(id, "capability.started")),
                "{nonce} has no record of its start"
            );
            let is_done = logged.done.contains(&**nonce) || stored["outcome"]["status"] == "ok";
            let has_end = audited.contains(&(id, "capability.completed"));
            promise!(self, has_end || !is_done, "{nonce} has no record of its result");
        }
    }

    fn none_ran_without_consent(
        &mut self,
        starts: &[Start],
        clients: &Clients,
        approvals: &HashMap<String, Value>,
    ) {
        let consents = HashSet::<&str>::from_iter(clients.sent.iter().filter_map(|it| match it {
            Request::Decide { approval, approves: true, .. } => {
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
        database: &Database,
    ) {
        let (approvals, mut firsts, mut decided) =
            (database.approvals(), HashMap::new(), HashSet::new());
        for Answered { request, told, .. } in &clients.told {
            match (&clients.sent[*request], told) {
                (Request::Ask { invocation, .. }, _) => {
                    let first = *firsts.entry(invocation).or_insert(told);
                    promise!(self, first == told, "{invocation} got {first:?}, then {told:?}");
                    let Ok(reply) = told else { continue };
                    promise!(self, logged.has(reply), "the log lacks {reply}");
                    promise!(
                        self,
                        logged.invocations.contains(&**invocation),
                        "the log lacks {invocation}"
                    );
                    self.count("turns answered");
                }
                (Request::AwaitJob { .. }, Ok(reply)) => {
                    promise!(
                        self,
                        reply["finishReason"] == "stop" && logged.has(reply),
                        "no job ends in {reply}"
                    );
                    self.count("jobs awaited");
                }
                // A refusal before the handler is not kept, and a deferred call moves on.
                (Request::Call { nonce, .. }, Ok(envelope))
                    if envelope["status"] != "deferred"
                        && envelope["error"]["retryable"] != true =>
                {
                    if let Some(first) = firsts.insert(nonce, told) {
                        promise!(self, first == told, "{nonce} got {first:?}, then {told:?}");
                        self.count("keyed calls repeated");
                    }
                }
                (Request::Decide { approval, .. }, Ok(decision)) => {
                    promise!(self, decided.insert(approval), "{approval} was decided twice");
                    let (outcome, stored) = (&decision["outcome"], &approvals[approval]);
                    promise!(
                        self,
                        outcome.is_null() || stored["outcome"] == *outcome,
                        "the store lacks {decision}"
                    );
                    self.count("decisions answered");
                    decision.get("correctedInput").inspect(|_| self.count("approvals corrected"));
                }
                (Request::Complete { execution, result }, Ok(_)) => {
                    let stored = &database.execution(execution)["outcome"];
                    promise!(
                        self,
                        stored["data"] == **result,
                        "{result} was taken, and the store has {stored}"
                    );
                    self.count("results given");
                }
                _ => {}
            }
        }
    }

    fn nothing_withdrawn_was_decided(&mut self, clients: &Clients) {
        let answered = || {
            clients
                .told
                .iter()
                .filter_map(|it| Some((&clients.sent[it.request], it.told.as_ref().ok()?, it)))
        };
        for (request, _, cancel) in answered() {
            let Request::Cancel { invocation: cancelled } = request else { continue };
            let is_it = |request: &Request| matches!(request, Request::Ask { invocation, .. } if invocation == cancelled);
            let reply = answered().find(|(request, ..)| is_it(request)).map(|(_, reply, _)| reply);
            let Some(waited) = reply.map(|reply| &reply["waitingFor"][0]["id"]) else { continue };
            let mut later = answered().filter(|(.., it)| it.request >= cancel.sent);
            let is_decided = later.any(
                |(it, ..)| matches!(it, Request::Decide { approval, .. } if waited == approval),
            );
            promise!(self, !is_decided, "{waited} was decided after {cancelled} was cancelled");
        }
    }
}
