//! The rules that each session's log must keep. It is read as JSON, so that this shares no mistake
//! with the code that folds it. The model gives each call its nonce as its id.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    check::{Report, promise, text},
    model::is_read,
};

#[derive(Default)]
pub(super) struct Logged<'a> {
    /// The text of each answer, with its turn.
    answers: HashSet<(&'a str, &'a str)>,
    waits: HashSet<&'a str>,
    pub(super) invocations: HashSet<&'a str>,
    pub(super) started: HashSet<&'a str>,
    pub(super) done: HashSet<&'a str>,
    pub(super) not_started: HashSet<&'a str>,
}

/// The calls of the latest answer.
#[derive(Default)]
struct Calls<'a> {
    /// The tool of each that has no result.
    open: HashMap<&'a str, &'a str>,
    /// The call that waits for each id.
    waiting: HashMap<&'a str, &'a str>,
    has_waited: bool,
    may_write: bool,
    may_read: bool,
}

impl<'a> Logged<'a> {
    pub(super) fn has(&self, reply: &Value) -> bool {
        match reply["waitingFor"].as_array() {
            Some(waits) => waits.iter().all(|wait| self.waits.contains(text(&wait["id"]))),
            None => {
                self.answers.contains(&(text(&reply["turnId"]), text(&reply["message"]["content"])))
            }
        }
    }

    pub(super) fn read(&mut self, log: &'a [Value], report: &mut Report) {
        let mut turn: Option<&Value> = None;
        let mut calls = Calls::default();
        let (mut unresolved, mut resolved) = (HashSet::new(), HashSet::new());
        for (seq, event) in (1_u64..).zip(log) {
            let (kind, call_id) = (text(&event["type"]), text(&event["callId"]));
            report.story.push(kind.to_owned());
            promise!(report, event["seq"] == seq, "event {seq} has the wrong number: {event}");
            promise!(
                report,
                turn.is_none_or(|it| *it == event["turnId"]),
                "inside another turn: {event}"
            );
            match kind {
                "turn.started" | "turn.steered" => {
                    let is_new = self.invocations.insert(text(&event["invocationId"]));
                    promise!(report, is_new, "an invocation starts again: {event}");
                    turn.replace(&event["turnId"]).inspect(|_| report.count("turns steered"));
                }
                "turn.resumed" => report.count("turns taken over"),
                "turn.ended" => {
                    let is_waiting =
                        event["finishReason"] == "waiting" && !calls.waiting.is_empty();
                    promise!(
                        report,
                        is_waiting || calls.open.is_empty(),
                        "it leaves a call with no result: {event}"
                    );
                    turn = None;
                }
                "model.request" => {
                    promise!(report, calls.open.is_empty(), "a call has no result before {event}")
                }
                "model.answer" => {
                    let all = event["message"]["calls"].as_array().into_iter().flatten();
                    let open = all.map(|call| (text(&call["id"]), text(&call["name"]))).collect();
                    calls = Calls { open, may_write: true, may_read: true, ..Calls::default() };
                    self.answers
                        .insert((text(&event["turnId"]), text(&event["message"]["content"])));
                }
                "call.started" if event["execution"].is_object() => {
                    calls.begin(call_id, report);
                    self.started.insert(call_id);
                }
                "approval.requested" => calls.begin(call_id, report),
                "call.waiting" => {
                    let id = text(&event["wait"]["id"]);
                    calls.waiting.insert(id, text(&event["wait"]["callId"]));
                    self.waits.insert(id);
                    unresolved.insert(id);
                }
                "call.detached" => {
                    calls.waiting.retain(|_, call| *call != call_id);
                    promise!(
                        report,
                        calls.open.remove(call_id).is_some(),
                        "no such open call: {event}"
                    );
                    (calls.may_read, calls.may_write) = (false, false);
                }
                "call.result" => self.end(&mut calls, call_id, &event["result"], report),
                "call.resolved" => {
                    let (ended, id) = (&event["settlement"], text(&event["settlement"]["id"]));
                    promise!(report, resolved.insert(id), "a session hears twice of {id}");
                    unresolved.remove(id);
                    let Some(call_id) = calls.waiting.remove(id) else {
                        report.count("outcomes that came late");
                        continue;
                    };
                    self.end(&mut calls, call_id, &ended["outcome"], report);
                    let review = &ended["review"];
                    let is_as_asked = review.is_object() && review["correctedInput"].is_null();
                    calls.may_read &= is_as_asked && ended["outcome"]["status"] == "ok";
                    (calls.may_write, calls.has_waited) = (calls.may_write && calls.may_read, true);
                }
                _ => {}
            }
        }
        promise!(report, turn.is_none(), "turn {turn:?} never ended");
        promise!(report, calls.open.is_empty(), "{:?} never got a result", calls.open);
        promise!(report, unresolved.is_empty(), "a session never heard of {unresolved:?}");
    }

    fn end(
        &mut self,
        calls: &mut Calls<'a>,
        call_id: &'a str,
        result: &Value,
        report: &mut Report,
    ) {
        let tool = calls.open.remove(call_id);
        promise!(report, tool.is_some(), "{call_id} is no open call, and gets {result}");
        let error = &result["error"];
        calls.may_write &= error.is_null() || tool.is_some_and(is_read);
        if result["data"] == "done" {
            self.done.insert(call_id);
        } else if error["code"] == "OUTCOME_UNKNOWN" {
            report.count("writes reported as unknown");
        } else if error["code"] == "NOT_STARTED" {
            report.count("calls stopped by an earlier one");
        }
        // Only the handler's own word, or a doubt, can stand for a write that ran and failed.
        if error.is_object() && error["inDoubt"] != true && error["message"] != "No." {
            self.not_started.insert(call_id);
        }
    }
}

impl Calls<'_> {
    fn begin(&self, call_id: &str, report: &mut Report) {
        let is_read = self.open.get(call_id).copied().is_some_and(is_read);
        promise!(report, self.waiting.is_empty(), "{call_id} starts while an earlier call waits");
        let may_start = if is_read { self.may_read } else { self.may_write };
        promise!(report, may_start, "{call_id} starts after a call that should have stopped it");
        if self.has_waited {
            report.count("calls that ran after a wait");
        }
    }
}
