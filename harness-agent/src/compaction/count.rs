//! Some servers drop part of a request that does not fit, and answer as if they had read it all.
//! Only their count of its tokens gives that away.

use std::sync::Arc;

use super::request_bytes;
use crate::{
    model::{Message, ModelError, ModelErrorKind, ModelRequest},
    session::Gauge,
};

/// A count that has never reached this is a test's or a stand-in, since no window is so small.
const LEAST_COUNT: u64 = 256;
/// The smallest window that servers default to. One that dropped a long message counts far less.
const LEAST_WINDOW: u64 = 2048;
/// Of the conversations recorded from real providers, the wordiest has 6.4.
const MOST_BYTES_PER_TOKEN: f64 = 6.5;

/// A request, and how many tokens the provider says that it has read of it.
pub(crate) struct Count<'a> {
    pub(crate) request: &'a ModelRequest,
    pub(crate) tokens: u64,
    /// An earlier request, of which this one is the continuation.
    pub(crate) earlier: Option<Gauge>,
}

impl Count<'_> {
    /// Whether it is worth finding out the window for a [`check`](Self::check).
    pub(crate) fn is_suspect(&self) -> bool {
        self.is_round() || self.is_below(least_tokens)
    }

    /// An overflow, if the provider cannot have read the whole request. It takes two signs, since
    /// a false alarm costs the conversation some of its detail.
    pub(crate) fn check(&self, window: Option<u64>) -> Result<(), ModelError> {
        let may_not_fit = window.is_some_and(|it| request_bytes(self.request) as u64 / 3 > it);
        let by_bytes = |text: &str| (text.len() as f64 / MOST_BYTES_PER_TOKEN) as u64;
        let is_low = match self.is_round() {
            _ if may_not_fit && window.is_some_and(|it| self.fills(it)) => true,
            true => self.is_below(by_bytes) || self.is_below(least_tokens),
            false => self.is_below(least_tokens) && (may_not_fit || self.is_below(by_bytes)),
        };
        if !is_low {
            return Ok(());
        }
        let message = format!(
            "the request does not fit the model's context: the provider read only {} tokens of it",
            self.tokens
        );
        let mut error = ModelError::new(ModelErrorKind::ContextOverflow, message);
        // A server may keep only half of its window, so a count corrects only one that is far off.
        let seen = self.highest().max(LEAST_WINDOW);
        error.window_tokens = window.is_none_or(|window| window / 4 > seen).then_some(seen);
        Err(error)
    }

    /// Windows are powers of two, and a server that cuts by the token lands on one.
    fn is_round(&self) -> bool {
        self.tokens >= LEAST_COUNT
            && self.tokens.saturating_add(4).ilog2() > (self.tokens - 5).ilog2()
    }

    /// A request that fits leaves room for an answer, so one that fills the window was cut to it.
    fn fills(&self, window: u64) -> bool {
        (window.saturating_sub(4)..=window).contains(&self.tokens)
    }

    /// Whether the new messages should have taken the count past a usual window, and it stays below.
    fn stops_short(&self) -> bool {
        let Some(earlier) = self.earlier else { return false };
        let new = self.request.messages.iter().skip(earlier.messages);
        let added = new.map(|it| lasting(it).len() as u64).sum::<u64>() / 3;
        let window = self.highest().max(LEAST_WINDOW).checked_next_power_of_two();
        window.is_some_and(|window| earlier.tokens.saturating_add(added) > window)
    }

    fn highest(&self) -> u64 {
        self.tokens.max(self.earlier.map_or(0, |earlier| earlier.tokens))
    }

    /// Whether the count is lower than it would be if each text had only `least` tokens. Tools are
    /// left out, since providers rewrite them or, with `tool_choice`, do not read them.
    fn is_below(&self, least: impl Fn(&str) -> u64) -> bool {
        if self.tokens == 0 || self.highest() < LEAST_COUNT {
            return false;
        }
        let ModelRequest { prompt, messages, .. } = self.request;
        let sum = |messages: &[Arc<Message>]| messages.iter().map(|it| least(lasting(it))).sum();
        let is_comparable = |it: &Gauge| it.tokens > 0 && !messages.iter().any(|it| has_items(it));
        let known = self.earlier.filter(is_comparable).and_then(|earlier| {
            let (old, new) = messages.split_at_checked(earlier.messages)?;
            Some((earlier.tokens.saturating_sub(forgettable(old, new)), sum(new)))
        });
        let (counted, added): (u64, u64) =
            known.unwrap_or_else(|| (0, least(prompt) + sum(messages)));
        // A gateway may send the next request to a server with another template.
        let slack = if self.is_round() || self.stops_short() { 16 } else { (counted / 10).max(64) };
        self.tokens.saturating_add(slack) < counted.saturating_add(added)
    }
}

/// No tokeniser in use joins two words, or a word and more than one character before it. Nor does
/// one have tokens of 16 letters on average, or of three ideographs.
fn least_tokens(text: &str) -> u64 {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || *byte == b'\'';
    // In UTF-8, the scripts of East Asia start at this byte.
    let weight = |byte: &u8| if *byte >= 0xE3 { 4 } else { 1 };
    let tokens = |run: &[u8]| match in_word(&run[0]) {
        true => (run.iter().map(weight).sum::<u64>() / 16).max(1),
        false => u64::from(run.len() > 1),
    };
    let runs = text.as_bytes().chunk_by(|a, b| in_word(a) == in_word(b));
    // Plain English comes very close to this bound, so it gets a margin.
    runs.map(tokens).sum::<u64>() * 9 / 10
}

/// The text that every template keeps. They drop reasoning, and some also what comes with a call.
fn lasting(message: &Message) -> &str {
    match message {
        Message::Assistant(said) if !said.calls.is_empty() => "",
        Message::Assistant(said) => said.content.rsplit("</think>").next().unwrap_or_default(),
        _ => message.content(),
    }
}

/// A provider counts its own items as it likes. It may stop reading hidden reasoning at any step, and
/// it counts a request once for each tool that it has run itself.
fn has_items(message: &Message) -> bool {
    let Message::Assistant(said) = message else { return false };
    said.native.as_ref().is_some_and(|native| !native.items.is_empty())
}

/// The most tokens of `old` that a provider may stop reading because `new` begins another turn.
fn forgettable(old: &[Arc<Message>], new: &[Arc<Message>]) -> u64 {
    let is_input = |message: &Arc<Message>| matches!(**message, Message::User { .. });
    if !new.iter().any(is_input) {
        return 0;
    }
    let bytes = |message: &Arc<Message>| {
        let Message::Assistant(said) = &**message else { return 0 };
        let opaque = said.calls.iter().flat_map(|call| &call.extra).chain(&said.reasoning_details);
        let opaque: usize = opaque.map(|value| value.to_string().len()).sum();
        said.content.len() - lasting(message).len() + said.reasoning.len() + opaque
    };
    old.iter().rev().take_while(|message| !is_input(message)).map(bytes).sum::<usize>() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{AssistantMessage, ToolCall};

    const PROSE: &str = "The parcel left the depot on Monday, and should be with you soon. ";

    /// A first request of 1,300 tokens, then `step` and `added`, and the count of all that.
    fn is_overflow(step: AssistantMessage, added: Message, tokens: u64) -> bool {
        let messages = [Message::user("Read it."), Message::Assistant(step), added];
        let request =
            ModelRequest { messages: messages.map(Arc::new).into(), ..Default::default() };
        let earlier = Some(Gauge { messages: 2, tokens: 1300 });
        Count { request: &request, tokens, earlier }.check(None).is_err()
    }

    fn after_reading(text: &str, tokens: u64) -> bool {
        is_overflow(AssistantMessage::default(), Message::tool("a", text), tokens)
    }

    #[test]
    fn a_count_that_has_not_kept_up_is_an_overflow() {
        let file = PROSE.repeat(24_000 / PROSE.len());
        assert!([300, 2050, 3900, 4096].into_iter().all(|tokens| after_reading(&file, tokens)));
        assert!(after_reading(&"x".repeat(24_000), 4095));
        assert!(after_reading(&"包裹已于周一离开仓库".repeat(800), 3000));
        assert!(!after_reading(&file, 1300 + 24_000 * 10 / 64));
    }

    fn count(texts: &[&str], earlier: Option<u64>, tokens: u64, window: Option<u64>) -> bool {
        let messages = texts.iter().map(|text| Arc::new(Message::user(*text))).collect();
        let request = ModelRequest { messages, ..Default::default() };
        let earlier = earlier.map(|tokens| Gauge { messages: 1, tokens });
        let count = Count { request: &request, tokens, earlier };
        count.is_suspect() && count.check(window).is_err()
    }

    #[test]
    fn a_count_that_fills_the_known_window_is_an_overflow() {
        let input = PROSE.repeat(20_000 / PROSE.len());
        assert!(count(&[&input], None, 4096, Some(4096)));
        assert!(!count(&[&input], None, 4096, Some(8192)));
    }

    #[test]
    fn a_small_shortfall_counts_only_where_a_window_usually_ends() {
        let turns = ["First.", &PROSE.repeat(20)];
        assert!(count(&turns, Some(4000), 4010, None));
        assert!(!count(&turns, Some(3000), 3010, None));
        assert!(!count(&turns, Some(3750), 4050, None));
    }

    #[test]
    fn text_that_is_cheap_in_tokens_is_no_overflow() {
        let indented = format!("{}<a>\n", " ".repeat(60)).repeat(400);
        assert!(!after_reading(&indented, 1300 + 400 * 4));
        assert!(!after_reading(&"достопримечательность ".repeat(600), 1300 + 600 * 3));
    }

    #[test]
    fn a_provider_that_does_not_count_is_not_accused() {
        assert!(!after_reading(&PROSE.repeat(400), 0));
    }

    #[test]
    fn a_providers_items_may_leave_the_count_at_any_step() {
        let native = serde_json::json!({ "origin": "o", "items": [{ "signature": "s" }] });
        let step = AssistantMessage {
            native: serde_json::from_value(native).unwrap(),
            ..Default::default()
        };
        assert!(!is_overflow(step, Message::tool("a", "Noon."), 400));
    }

    #[test]
    fn reasoning_may_leave_the_count_with_its_turn() {
        let calls = vec![ToolCall::new("a", "now", "{}")];
        let step = AssistantMessage { reasoning: PROSE.repeat(60), calls, ..Default::default() };
        assert!(!is_overflow(step.clone(), Message::user("Thanks."), 400));
        assert!(is_overflow(step, Message::tool("a", "Noon."), 400));
    }
}
