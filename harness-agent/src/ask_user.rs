//! The tool with which a model asks its user a question. It uses only the public API.

use std::time::Duration;

use harness_core::{BoxError, Context, Plugin};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Capability, Decision, HandlerError, Later, Policy, ResultFrom, Risk, Surface};

/// The plugin that adds `user.ask`, whose input is `{question, choices?}` and whose result is
/// `{answer}`. The turn waits, and the session's next message is the answer. So is one that the user
/// gives with [`Agent::complete_as`](crate::Agent::complete_as).
///
/// It is offered only in a turn that is not [`unattended`](crate::TurnRequest::unattended).
#[derive(Clone, Debug)]
#[must_use]
pub struct AskUser {
    within: Duration,
}

#[derive(Deserialize, JsonSchema)]
struct Question {
    #[schemars(length(min = 1))]
    question: String,
    /// Answers to offer. The user may also write another.
    #[serde(default)]
    choices: Vec<String>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it is only a schema")]
struct Answer {
    answer: String,
}

impl Default for AskUser {
    fn default() -> Self {
        Self { within: Duration::from_secs(24 * 60 * 60) }
    }
}

impl AskUser {
    /// How long a question stays open. 24 hours by default.
    pub fn within(self, within: Duration) -> Self {
        Self { within }
    }
}

impl Plugin for AskUser {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let within = self.within;
        let ask = move |Question { mut question, choices }, _| async move {
            if !choices.is_empty() {
                question += &format!(" ({})", choices.join(" / "));
            }
            let later = Later::within(within).message(question).answered_by_message("answer");
            Err::<(), _>(HandlerError::later(later))
        };
        let attended = Policy::discovery("attended", |call| match call.is_attended() {
            true => Decision::Allow,
            false => Decision::Hide,
        });
        let description = "Ask the user a question, and wait for the answer. Use it only when you \
            cannot go on without knowing.";
        Capability::pure("user.ask", description, ask)
            .output::<Answer>()
            .deferred(ResultFrom::Caller)
            .risk(Risk::Low)
            .expose([Surface::Agent])
            .policy(attended)
            .register(&ctx)?;
        Ok(())
    }

    fn name(&self) -> &str {
        "user.ask"
    }
}
