use std::sync::Arc;

use harness_core::Actor;
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::output::check_outline;
use crate::{
    capability::for_answer,
    error::{Error, check_id},
    json,
    model::{Attachment, Message, RouteId, ToolDefinition},
    record::{Input, Item, Options},
    scope::Scope,
    session::TurnLog,
    settings::Settings,
};

/// Each request and its record has a copy of them, and a large response format needs under 1 MiB.
const MAX_SAMPLING_BYTES: usize = 16 << 20;

/// One input for the agent, and how to treat it.
///
/// ```
/// use harness_agent::TurnRequest;
/// use harness_core::Actor;
///
/// # use harness_agent::testing::{Script, TestAgent};
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let agent = TestAgent::builder().script([Script::text("It has shipped.")]).start().await?;
/// let request = || {
///     TurnRequest::new(Actor::user("ada"), "Where is my order?")
///         .session("support")
///         .invocation("message-17")
///         .sampling("temperature", 0.2)
/// };
/// // With an invocation id, a repeat gets the first answer, and the model is asked once.
/// assert_eq!(agent.ask(request()).await?, agent.ask(request()).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TurnRequest {
    pub(super) actor: Actor,
    pub(super) session_id: Option<String>,
    pub(super) invocation_id: Option<String>,
    pub(super) route: Option<RouteId>,
    pub(super) input: Input,
}

impl TurnRequest {
    /// What `actor` says, in a new session.
    pub fn new(actor: Actor, input: impl Into<String>) -> Self {
        Self::from_messages(actor, [Message::user(input)])
    }

    /// Several messages at once, for a caller that keeps the history itself.
    pub fn from_messages(actor: Actor, messages: impl IntoIterator<Item = Message>) -> Self {
        let messages = messages.into_iter().map(Arc::new).collect();
        let input = Input { item: Item::Prompt(messages), options: Options::default() };
        Self { actor, session_id: None, invocation_id: None, route: None, input }
    }

    /// Adds an image or a PDF to the message, or to the last of several if that is not a model's.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        if let Some(Message::User { attachments, .. } | Message::Tool { attachments, .. }) =
            self.input.item.messages_mut().last_mut().map(Arc::make_mut)
        {
            attachments.push(attachment);
        }
        self
    }

    /// Continues this session of the actor's, creating it if it is new.
    pub fn session(self, id: impl Into<String>) -> Self {
        Self { session_id: Some(id.into()), ..self }
    }

    /// Makes the request safe to repeat. The same id with the same input joins the running turn,
    /// gives its stored result, or continues it after a crash; with another it is a conflict.
    pub fn invocation(self, id: impl Into<String>) -> Self {
        Self { invocation_id: Some(id.into()), ..self }
    }

    /// Uses this model instead of the default.
    pub fn route(self, route: RouteId) -> Self {
        Self { route: Some(route), ..self }
    }

    /// Also offers the prompt sections and capabilities of `scope` and its ancestors.
    pub fn scope(mut self, scope: impl Into<Scope>) -> Self {
        self.input.options.scope = scope.into();
        self
    }

    /// System text for this turn. It follows the prompt sections and never replaces them.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.input.options.instructions = text.into();
        self
    }

    /// Passes a sampling setting to the provider under its Chat Completions name.
    pub fn sampling(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.input.options.sampling.insert(name.into(), value.into());
        self
    }

    /// Limits the turn to the capabilities with these ids or tool names, which may be none. The
    /// model is offered no others, and cannot call them. A name that is not among the actor's tools
    /// is [`Error::Invalid`], whether it is unknown or a policy hides it.
    pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.input.options.tools = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Has the job end in JSON that fits this JSON Schema, which is the reply's
    /// [`output`](crate::Reply::output). An answer that does not fit goes back to the model with its
    /// faults, [a few times](crate::Settings::output_retries). A schema that is not valid, is over
    /// 128 KiB or refers outside itself is [`Error::Invalid`].
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.input.options.output_schema = Some(Arc::new(schema));
        self
    }

    /// The same with the schema of `T`, for [`Reply::output_as`](crate::Reply::output_as).
    pub fn output_type<T: JsonSchema>(self) -> Self {
        self.output_schema(for_answer::<T>())
    }

    /// Joins the session's running turn before its next step, and gets that turn's reply. Only the
    /// message joins: that turn's options hold, and the calls of its current answer that have not
    /// started do not start. With no turn running, or too late for its last step, this is an
    /// ordinary turn.
    pub fn steer(mut self) -> Self {
        self.input.item = Item::Steer(self.input.item.messages().to_vec());
        self
    }

    /// Says that nobody could answer a question in this turn, so tools that
    /// [need someone](crate::Call::is_attended) are not offered.
    pub fn unattended(mut self) -> Self {
        self.input.options.unattended = true;
        self
    }

    /// Offers the model these tools instead of any capability. The turn ends at the first answer,
    /// whose calls are the caller's to run. With an empty list the model has no tools at all.
    pub fn caller_tools(mut self, tools: impl IntoIterator<Item = ToolDefinition>) -> Self {
        self.input.options.caller_tools = Some(tools.into_iter().map(Arc::new).collect());
        self
    }

    /// Ties the turn to its caller: dropping the [`Turn`](crate::Turn), or the death of this
    /// process, cancels it. By default a turn outlives both.
    pub fn attached(mut self) -> Self {
        self.input.options.attached = true;
        self
    }

    /// For a caller that cannot take back text it has shown, and so could not honour a `discard`:
    /// an attempt that fails after it has streamed any is not retried.
    pub fn append_only(mut self) -> Self {
        self.input.options.append_only = true;
        self
    }

    pub(super) fn check(&self, settings: &Settings) -> Result<(), Error> {
        let (limits, mut messages) =
            (settings.attachment_limits(), self.input.item.messages().iter());
        messages.try_for_each(|message| limits.check(message.attachments()))?;
        self.session_id.as_deref().map_or(Ok(()), |id| check_id("a session id", id))?;
        self.invocation_id.as_deref().map_or(Ok(()), |id| check_id("an invocation id", id))?;
        if self.input.options.sampling_weight() > MAX_SAMPLING_BYTES {
            let rule = format!("the sampling settings may take at most {MAX_SAMPLING_BYTES} bytes");
            return Err(Error::Invalid(rule + " once parsed"));
        }
        if let Some(schema) = &self.input.options.output_schema {
            check_outline(schema).map_err(Error::Invalid)?;
            if matches!(self.input.item, Item::Steer(_))
                || self.input.options.caller_tools.is_some()
            {
                let rule =
                    "a steer, or a turn with the caller's own tools, cannot have an output schema";
                return Err(Error::Invalid(rule.to_owned()));
            }
        }
        let fault = match self.input.item.messages().last().map(AsRef::as_ref) {
            None => "the input has no messages",
            Some(Message::User { content, attachments })
                if content.trim().is_empty() && attachments.is_empty() =>
            {
                "the input is empty"
            }
            _ => return Message::check_history(self.input.item.messages()).map_err(Error::Invalid),
        };
        Err(Error::Invalid(fault.to_owned()))
    }

    /// Leaves only references in its messages.
    pub(super) fn take_attachments(&mut self) -> Vec<Attachment> {
        let messages = self.input.item.messages_mut().iter_mut();
        messages.flat_map(Message::attachments_mut).map(Attachment::take).collect()
    }

    /// The start of the first thing that the user says, or else the name of its file, as one line.
    pub(super) fn title(&self) -> String {
        let said = self
            .input
            .item
            .messages()
            .iter()
            .find(|message| matches!(***message, Message::User { .. }));
        let text = said.map(|it| it.content()).filter(|text| !text.trim().is_empty());
        let text = text.or_else(|| said?.attachments().first()?.name()).unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let spaced = words.filter(|word| !word.is_empty()).flat_map(|word| [" ", word]).skip(1);
        spaced.flat_map(str::chars).take(80).collect()
    }

    /// Equal for two requests exactly if one may stand for the other.
    pub(super) fn fingerprint(&self) -> String {
        json::digest(&json!([self.session_id, self.route, self.input]))
    }
}

/// The turn that a hook or a prompt section is called for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TurnInfo {
    /// Whose turn it is.
    pub actor: Arc<Actor>,
    /// The session.
    pub session_id: Arc<str>,
    /// The turn.
    pub turn_id: Arc<str>,
    /// The model that it was asked of. A [hook](super::hooks::CHOOSE_ROUTE) can give a step another.
    pub route: RouteId,
    /// Its scope.
    pub scope: Scope,
    /// Where a plugin keeps state of its own, sends events and counts.
    pub log: TurnLog,
}
