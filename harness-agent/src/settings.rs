use std::time::Duration;

use crate::{
    error::Error,
    model::{Attachment, RouteId},
};

/// The agent's limits and timings. Start from the default and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The route of a turn that names none. Without one, such a turn needs there to be only one.
    pub default_route: Option<RouteId>,
    /// Model requests in one turn, not counting retries. 32 by default.
    pub max_steps: u32,
    /// How many times in one job a [typed answer](crate::TurnRequest::output_schema) that does not
    /// fit goes back to the model. 2 by default.
    pub output_retries: u32,
    /// Whether the default [`Compaction`](crate::Compaction) applies while none is mounted. On by
    /// default. Without any, a conversation ends once it outgrows its model's context.
    pub compaction: bool,
    /// How long a session stays with a host that has stopped renewing it. 10 s by default.
    pub lease: Duration,
    /// How long one dispatch of a hook may take. 30 s by default.
    pub hook_timeout: Duration,
    /// How long running turns get to finish at shutdown. 10 s by default.
    pub shutdown_grace: Duration,
    /// Turns that may wait behind a session's running one. 32 by default.
    pub queued_turns: usize,
    /// Approvals that one actor may have waiting. 256 by default.
    pub pending_approvals: usize,
    /// Turns that may run on this host at once, [shared fairly](harness_core::Budget). 4096 by default.
    pub running_turns: usize,
    /// Memory for the inputs that are being read or worked on and the histories of running turns,
    /// [shared fairly](harness_core::Budget). 256 MiB by default.
    pub in_flight_bytes: usize,
    /// Memory for the arrays, objects and keys of one parsed request, or of a model's arguments.
    /// 80 MiB by default.
    pub json_tree_bytes: usize,
    /// The largest output of a capability, as JSON. 4 MiB by default.
    pub tool_result_bytes: usize,
    /// How much of one tool result the model sees. The log keeps it whole. 64 KiB by default.
    pub model_tool_result_bytes: usize,
    /// The largest image or PDF. One message, and one request to a model, holds at most 20, with
    /// three times these bytes in all. 5 MiB by default.
    pub attachment_bytes: usize,
    /// Names of policies without which every call gets `POLICY_FAILED`.
    pub required_policies: Vec<String>,
    /// Whether a handler runs only once every audit sink has stored its start. Off by default.
    pub strict_audit: bool,
    /// Whether spans carry the actor's id. Off by default.
    pub trace_actor_ids: bool,
    /// Memory for the histories of sessions between turns. 64 MiB by default.
    pub history_cache_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_route: None,
            max_steps: 32,
            output_retries: 2,
            compaction: true,
            lease: Duration::from_secs(10),
            hook_timeout: Duration::from_secs(30),
            shutdown_grace: Duration::from_secs(10),
            queued_turns: 32,
            pending_approvals: 256,
            running_turns: 4096,
            in_flight_bytes: 256 << 20,
            json_tree_bytes: harness_core::json::TREE_BYTES,
            tool_result_bytes: 4 << 20,
            model_tool_result_bytes: 64 << 10,
            attachment_bytes: 5 << 20,
            required_policies: Vec::new(),
            strict_audit: false,
            trace_actor_ids: false,
            history_cache_bytes: 64 << 20,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let (shortest, longest) = (Duration::from_millis(100), Duration::from_secs(86_400));
        let rules = [
            (self.max_steps > 0, "`max_steps` must be at least 1"),
            (self.running_turns > 0, "`running_turns` must be at least 1"),
            (self.in_flight_bytes > 0, "`in_flight_bytes` must be at least 1"),
            ((shortest..=longest).contains(&self.lease), "the lease must be from 0.1 s to a day"),
        ];
        rules.into_iter().try_for_each(|(holds, fault)| holds.then_some(()).ok_or(fault))
    }

    pub(crate) fn attachment_limits(&self) -> AttachmentLimits {
        let bytes = self.attachment_bytes;
        // Beyond 20 images Anthropic takes only small ones, and Gemini takes about 20 MB of Base64.
        AttachmentLimits { bytes, count: 20, total_bytes: bytes.saturating_mul(3) }
    }
}

/// What one message, or one request to a model, may carry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttachmentLimits {
    pub(crate) bytes: usize,
    pub(crate) count: usize,
    pub(crate) total_bytes: usize,
}

impl AttachmentLimits {
    /// For those of one message, as they come from outside.
    pub(crate) fn check(self, all: &[Attachment]) -> Result<(), Error> {
        let Self { bytes, count, total_bytes } = self;
        let fault = if let Some(large) = all.iter().find(|it| it.size() > bytes) {
            format!("{large} is over the limit of {bytes} bytes (`attachment_bytes`)")
        } else if all.len() > count {
            format!("a message may have at most {count} attachments")
        } else if Attachment::total_size(all) > total_bytes {
            format!(
                "a message's attachments may have {total_bytes} bytes in all (three times `attachment_bytes`)"
            )
        } else if let Some(reference) = all.iter().find(|it| !it.has_data()) {
            return Err(Error::Invalid(format!("{reference} is only a reference; give its data")));
        } else {
            return Ok(());
        };
        Err(Error::AttachmentTooLarge(fault))
    }
}
