//! What the model asks with `user.ask`, as a prompt.

use harness_core::json::check_outline;
use serde::Deserialize;

use crate::terminal::{note, spelled_out, summary, without_padding};

pub(super) const TOOL_NAME: &str = "user_ask";

#[derive(Deserialize)]
pub(super) struct Question {
    question: String,
    #[serde(default)]
    choices: Vec<String>,
}

impl Question {
    pub(super) fn of_call(name: &str, arguments: &str) -> Option<Self> {
        check_outline(arguments.as_bytes(), usize::MAX).ok().filter(|()| name == TOOL_NAME)?;
        serde_json::from_str(arguments).ok()
    }

    /// Every line is marked, so that a model cannot pass its words off as a request for approval.
    pub(super) fn show(&self) {
        for line in without_padding(&spelled_out(&self.question)).lines() {
            note(format_args!("? {line}"));
        }
        for (number, choice) in (1..).zip(&self.choices) {
            note(format_args!("  {number}. {}", summary(choice)));
        }
    }

    pub(super) fn prompt(&self) -> &'static str {
        if self.choices.is_empty() { "Your answer: " } else { "A number, or your own answer: " }
    }

    /// A number stands for that choice, unless it is itself one of them.
    pub(super) fn answer<'a>(&'a self, typed: &'a str) -> &'a str {
        let numbered = || self.choices.get(typed.parse::<usize>().ok()?.checked_sub(1)?);
        let choice = self.choices.iter().find(|choice| *choice == typed).or_else(numbered);
        choice.filter(|choice| !choice.trim().is_empty()).map_or(typed, String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_picks_a_choice_unless_it_is_one_or_there_is_no_such_choice() {
        let arguments = r#"{"question": "How many?", "choices": ["2", "10", "all"]}"#;
        let question = Question::of_call(TOOL_NAME, arguments).unwrap();
        let answers = ["1", "2", "3", "4", "0", "a few"].map(|typed| question.answer(typed));
        assert_eq!(answers, ["2", "2", "all", "4", "0", "a few"]);
    }
}
