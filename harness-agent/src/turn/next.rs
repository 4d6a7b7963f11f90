//! What a turn does next. It follows from the history, which is why a turn that is taken over goes
//! on through the very same code.

use crate::{
    model::{Answer, AssistantMessage, FinishReason},
    record::{Envelope, Outcome, TurnError, WaitKind},
    session::History,
};

/// A turn that has killed this many hosts is not handed to another.
const MAX_TAKEOVERS: u32 = 3;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one, and it is used at once")]
pub(super) enum Action {
    /// Log the steers and the notes that have come.
    Join,
    RunCalls,
    Step,
    End(Outcome),
}

/// What bears on the next action, and is not in the log.
#[derive(Clone, Copy)]
pub(super) struct Circumstances<'a> {
    pub(super) max_steps: u32,
    /// Whether the calls of an answer are the caller's to run.
    pub(super) has_caller_tools: bool,
    pub(super) is_cancelled: bool,
    pub(super) has_joiners: bool,
    /// Why a hook has stopped the turn, if one has.
    pub(super) stopped: Option<&'a TurnError>,
}

pub(super) fn next(history: &History, now: Circumstances<'_>) -> Action {
    let turn = &history.turn;
    let is_final = |it: &&Answer| it.message.calls.is_empty() || now.has_caller_tools;
    let fail = |error: TurnError| Action::End(error.into());
    if turn.takeovers > MAX_TAKEOVERS {
        fail(TurnError::Abandoned { takeovers: MAX_TAKEOVERS })
    } else if let Some(stopped) = now.stopped {
        fail(stopped.clone())
    } else if let Some(Err(faults)) = &turn.output {
        fail(TurnError::OutputInvalid { faults: faults.clone() })
    } else if let Some(answer) = turn.answer.as_ref().filter(is_final) {
        Action::End(Outcome::Completed {
            steps: turn.steps,
            answer: Answer { message: AssistantMessage::default(), usage: turn.usage, ..*answer },
            message_seq: Some(turn.answer_seq),
            output_seq: turn.output.clone().and_then(Result::ok),
            waiting_for: Vec::new(),
            route: turn.route.clone(),
            omissions: turn.omissions.clone(),
        })
    } else if now.is_cancelled {
        fail(TurnError::Cancelled)
    } else if let Some(waiting) = waiting(history) {
        Action::End(waiting)
    } else if turn.steps >= now.max_steps {
        fail(TurnError::StepLimit { limit: now.max_steps })
    } else if now.has_joiners {
        Action::Join
    } else if history.conversation.open_calls().next().is_some() {
        Action::RunCalls
    } else {
        Action::Step
    }
}

/// The outcome of a turn that ends with calls open, if any waits.
pub(super) fn waiting(History { turn, conversation, .. }: &History) -> Option<Outcome> {
    let (first, (wait, meanwhile)) =
        conversation.open_calls().find_map(|it| Some((it, it.waits.as_ref()?)))?;
    let mut message = AssistantMessage::default();
    if let Some(answer) = &turn.answer {
        message.content.clone_from(&answer.message.content);
        message.reasoning.clone_from(&answer.message.reasoning);
    }
    if message.content.trim().is_empty() {
        message.content = match (wait.kind, meanwhile) {
            (WaitKind::Result, Envelope::Deferred { message, .. }) => message.clone(),
            _ => format!("The call of {} is waiting for approval.", first.call.name),
        };
    }
    let answer = Answer { message, finish_reason: FinishReason::Waiting, usage: turn.usage };
    let waiting_for = conversation.waits().cloned().collect();
    let (steps, route) = (turn.steps, turn.route.clone());
    Some(Outcome::Completed {
        steps,
        answer,
        message_seq: None,
        output_seq: None,
        waiting_for,
        route,
        omissions: turn.omissions.clone(),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        model::{Message, ToolCall, Usage},
        record::{CallError, Entry, LogEvent, Wait},
    };

    fn event(word: &str) -> LogEvent {
        let call = ToolCall::new("c", "tool", "{}");
        let answer = |calls| {
            let message = AssistantMessage { content: "Well.".into(), calls, ..Default::default() };
            LogEvent::Answer(Answer::new(message, FinishReason::Stop, Usage::default()))
        };
        match word {
            "start" => LogEvent::TurnStarted { invocation_id: "i".into() },
            "input" => LogEvent::Input {
                invocation_id: "i".into(),
                messages: vec![Arc::new(Message::user("Hi."))],
                is_answer: false,
            },
            "answer" => answer(Vec::new()),
            "call" => answer(vec![call]),
            "result" => LogEvent::call_result(&call, CallError::not_found().into(), None),
            "wait" => LogEvent::CallWaiting {
                wait: Wait {
                    kind: WaitKind::Approval,
                    id: "w".into(),
                    call_id: call.id,
                    waited_through: false,
                },
                meanwhile: CallError::not_found().into(),
            },
            "fits" => LogEvent::OutputAccepted { output: 1.into() },
            "again" => LogEvent::OutputRejected { faults: Vec::new(), retrying: true },
            "unfit" => LogEvent::OutputRejected { faults: Vec::new(), retrying: false },
            "suspend" => LogEvent::TurnSuspended,
            "resume" => LogEvent::TurnResumed,
            other => panic!("{other}"),
        }
    }

    fn decide(log: &str, circumstances: &str) -> String {
        let mut history = History::default();
        for (word, seq) in format!("start input {log}").split_whitespace().zip(1..) {
            history.apply(&Entry::new(seq, "t".into(), event(word)));
        }
        let stop = TurnError::Stopped { code: "STOPPED".into(), message: String::new() };
        let now = Circumstances {
            max_steps: 2,
            has_caller_tools: circumstances.contains("caller"),
            is_cancelled: circumstances.contains("cancelled"),
            has_joiners: circumstances.contains("joiners"),
            stopped: circumstances.contains("stopped").then_some(&stop),
        };
        match next(&history, now) {
            Action::End(Outcome::Unanswered { error }) => error.code().to_owned(),
            Action::End(outcome) => format!("End({:?})", outcome.finish_reason().unwrap()),
            action => format!("{action:?}"),
        }
    }

    #[test]
    fn the_next_action_follows_from_the_log() {
        let table = [
            ("", "", "Step"),
            ("", "joiners", "Join"),
            ("", "joiners cancelled", "CANCELLED"),
            ("answer", "", "End(Stop)"),
            ("answer", "cancelled joiners", "End(Stop)"),
            ("answer", "stopped", "STOPPED"),
            ("answer again", "", "Step"),
            ("answer again", "joiners", "Join"),
            ("answer again answer fits", "", "End(Stop)"),
            ("answer again answer unfit", "", "OUTPUT_INVALID"),
            ("call", "", "RunCalls"),
            ("call", "joiners", "Join"),
            ("call", "caller", "End(ToolCalls)"),
            ("call result", "", "Step"),
            ("call wait", "joiners", "End(Waiting)"),
            ("call wait", "cancelled", "CANCELLED"),
            ("call wait", "stopped", "STOPPED"),
            ("call result call", "", "STEP_LIMIT"),
            ("call result answer", "", "End(Stop)"),
            ("resume resume resume", "", "Step"),
            ("resume resume resume suspend resume", "", "Step"),
            ("resume resume resume resume", "", "TURN_ABANDONED"),
        ];
        for (log, circumstances, action) in table {
            assert_eq!(decide(log, circumstances), action, "after [{log}], with [{circumstances}]");
        }
    }
}
