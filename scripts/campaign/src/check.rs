//! Holds the three accounts against each other. It knows the stored format, and no code of Harness's.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use crate::records::{Start, Tables, Told};

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) counts: BTreeMap<&'static str, usize>,
    pub(crate) breaches: Vec<String>,
}

macro_rules! promise {
    ($report:expr, $holds:expr, $($breach:tt)+) => {
        if !$holds {
            $report.breaches.push(format!($($breach)+));
        }
    };
}

/// What the logs say. The model gives each call its nonce as its id.
#[derive(Default)]
struct Logged<'a> {
    /// The last answer of each turn that completed, by session and turn.
    answers: HashMap<(&'a str, &'a str), &'a Value>,
    invocations: HashSet<&'a str>,
    started: HashSet<&'a str>,
    /// The writes that have an `ok` result.
    done: Vec<&'a str>,
    /// What calls have waited for, and how often their sessions have heard of its end.
    waits: HashMap<&'a str, usize>,
}

type Starts<'a> = HashMap<&'a str, Vec<&'a Start>>;

pub(crate) fn check(told: &Told, ledger: &[Start], tables: &Tables) -> Report {
    let (mut report, mut logged, mut starts) =
        (Report::default(), Logged::default(), Starts::new());
    ledger.iter().for_each(|start| starts.entry(&start.nonce).or_default().push(start));
    for (session, log) in &tables.logs {
        report.every_history_is_valid(session, log, &mut logged);
    }
    report.no_write_started_twice(told, &starts, &logged, tables);
    report.none_ran_without_its_approval(told, &starts, tables);
    report.nothing_acknowledged_was_lost(told, &starts, &logged, tables);

    let work = [
        ("turns answered", told.replies.len()),
        ("direct calls answered", told.direct_calls.len()),
        ("decisions answered", told.decisions.len()),
        ("deferred results accepted", told.results.len()),
        ("handlers started", ledger.len()),
    ];
    for (name, count) in work {
        promise!(report, count > 0, "the campaign shows nothing, with no {name}");
        report.counts.insert(name, count);
    }
    report
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Report {
    fn count(&mut self, name: &'static str) {
        *self.counts.entry(name).or_default() += 1;
    }

    fn every_history_is_valid<'a>(
        &mut self,
        session: &'a str,
        log: &'a [Value],
        logged: &mut Logged<'a>,
    ) {
        let (mut open, mut answer) = (None, &Value::Null);
        // The calls that have no result, and of those the ones that wait, by what they wait for.
        let (mut calls, mut waiting) = (HashSet::new(), HashMap::new());
        for (seq, event) in (1_u64..).zip(log) {
            let (at, turn) = (format!("event {seq} of {session}"), text(&event["turnId"]));
            promise!(self, event["seq"] == seq, "{at} is numbered {}", event["seq"]);
            promise!(self, open.is_none_or(|open| open == turn), "{at} is inside another turn");
            let (mut call_id, mut result) = (text(&event["callId"]), &event["result"]);
            match text(&event["type"]) {
                "turn.started" | "turn.steered" => {
                    let is_new = logged.invocations.insert(text(&event["invocationId"]));
                    promise!(self, is_new, "{at} starts an invocation again");
                    open.replace(turn).inspect(|_| self.count("turns steered"));
                }
                "model.answer" => {
                    promise!(self, calls.is_empty(), "{at} follows a call with no result");
                    answer = &event["message"];
                    let all = answer["calls"].as_array().into_iter().flatten();
                    calls = all.map(|call| text(&call["id"])).collect();
                }
                "call.started" if event["execution"].is_object() => {
                    promise!(self, waiting.is_empty(), "{at} starts while an earlier call waits");
                    logged.started.insert(call_id);
                }
                "call.waiting" => {
                    waiting.insert(text(&event["wait"]["id"]), text(&event["wait"]["callId"]));
                    logged.waits.entry(text(&event["wait"]["id"])).or_default();
                    self.count("calls that waited");
                }
                "call.detached" => {
                    waiting.retain(|_, call| *call != call_id);
                    promise!(self, calls.remove(call_id), "{at} leaves no open call");
                }
                "call.resolved" => {
                    let id = text(&event["settlement"]["id"]);
                    *logged.waits.entry(id).or_default() += 1;
                    match waiting.remove(id) {
                        Some(call) => (call_id, result) = (call, &event["settlement"]["outcome"]),
                        None => self.count("outcomes that came after a new message"),
                    }
                }
                "turn.ended" => {
                    let is_waiting = event["finishReason"] == "waiting" && !waiting.is_empty();
                    promise!(self, is_waiting || calls.is_empty(), "{at} leaves a call open");
                    logged
                        .answers
                        .extend(event["error"].is_null().then_some(((session, turn), answer)));
                    open = None;
                }
                "turn.resumed" => self.count("turns taken over"),
                "summary" => self.count("summaries"),
                _ => {}
            }
            if result.is_object() {
                promise!(self, calls.remove(call_id), "{at} answers no open call");
                logged.done.extend((result["data"] == "done").then_some(call_id));
                if result["error"]["code"] == "OUTCOME_UNKNOWN" {
                    self.count("writes whose outcome was reported as unknown");
                }
            }
        }
        promise!(self, open.is_none(), "{session} has a turn that never ended");
    }

    fn no_write_started_twice(
        &mut self,
        told: &Told,
        starts: &Starts<'_>,
        logged: &Logged<'_>,
        tables: &Tables,
    ) {
        let stored = tables.executions.values().filter(|(_, it)| it["execution"].is_object());
        let stored: HashSet<&str> = stored.map(|(_, it)| text(&it["input"]["nonce"])).collect();
        let direct: HashSet<&str> = told.direct_calls.iter().map(|(nonce, _)| &**nonce).collect();
        for (nonce, starts) in starts {
            let Start { tool, idempotency_key, .. } = starts[0];
            if tool == "put" {
                let is_one = starts.iter().all(|it| it.idempotency_key == *idempotency_key);
                promise!(self, is_one, "{nonce} was repeated under another idempotency key");
                starts.iter().skip(1).for_each(|_| self.count("idempotent calls repeated"));
            } else {
                promise!(self, starts.len() == 1, "{tool} {nonce} started {} times", starts.len());
            }
            let is_recorded =
                stored.contains(nonce) || logged.started.contains(nonce) || direct.contains(nonce);
            promise!(self, is_recorded, "{tool} {nonce} started, and no log says so");
        }
    }

    fn none_ran_without_its_approval(&mut self, told: &Told, starts: &Starts<'_>, tables: &Tables) {
        let consumed = tables.executions.values().filter(|(status, _)| status == "consumed");
        let consumed: HashSet<&str> = consumed.map(|(_, it)| text(&it["input"]["nonce"])).collect();
        for (nonce, starts) in starts.iter().filter(|(_, starts)| starts[0].tool == "pay") {
            let consent = ((*nonce).to_owned(), starts[0].corrected);
            promise!(self, told.consents.contains(&consent), "{nonce} ran as nobody approved it");
            if starts[0].corrected {
                self.count("calls that ran with a correction");
            }
            promise!(self, consumed.contains(nonce), "{nonce} ran, and consumed no approval");
        }
    }

    fn nothing_acknowledged_was_lost(
        &mut self,
        told: &Told,
        starts: &Starts<'_>,
        logged: &Logged<'_>,
        tables: &Tables,
    ) {
        for reply in &told.replies {
            let answer = logged.answers.get(&(text(&reply["sessionId"]), text(&reply["turnId"])));
            let is_kept = match reply["waitingFor"].as_array() {
                Some(waits) => waits.iter().all(|it| logged.waits.contains_key(text(&it["id"]))),
                None => answer.is_some_and(|it| it["content"] == reply["message"]["content"]),
            };
            promise!(self, is_kept, "the log does not have {reply}");
        }

        let mut decided = HashSet::new();
        for decision in &told.decisions {
            let (id, outcome) = (text(&decision["id"]), &decision["outcome"]);
            promise!(self, decided.insert(id), "{id} was decided twice");
            let is_kept = tables.executions.get(id).is_some_and(|(status, payload)| {
                status != "pending" && (outcome.is_null() || payload["outcome"] == *outcome)
            });
            promise!(self, is_kept, "the store does not have {decision}");
        }
        for (id, data) in &told.results {
            let is_kept =
                tables.executions.get(id).is_some_and(|(_, it)| it["outcome"]["data"] == *data);
            promise!(self, is_kept, "the store does not have {data} as the result of {id}");
        }
        let asked = told.direct_calls.iter().filter_map(|(_, it)| it["approvalId"].as_str());
        for id in asked.chain(logged.waits.keys().copied()) {
            promise!(self, tables.executions.contains_key(id), "the store does not have {id}");
        }
        for (id, times) in &logged.waits {
            let is_done = tables.executions.get(*id).is_some_and(|(_, it)| it["state"] == "done");
            promise!(self, *times == usize::from(is_done), "a session heard {times} times of {id}");
        }

        let direct = told.direct_calls.iter().filter(|(_, it)| it["data"] == "done");
        let paid = tables.executions.values().filter(|(_, it)| it["outcome"]["data"] == "done");
        let paid = paid.filter_map(|(_, it)| it["input"]["nonce"].as_str());
        for nonce in
            direct.map(|(nonce, _)| &**nonce).chain(paid).chain(logged.done.iter().copied())
        {
            promise!(self, starts.contains_key(nonce), "{nonce} is said to be done, and never ran");
        }
    }
}
