//! From an authorized call to its end.

use std::sync::Arc;

use harness_core::{Actor, Share};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Pipeline,
    authorize::{Authorized, Validated},
    run,
    trail::Denied,
};
use crate::{
    audit::Records,
    capability::{catalog::Target, handler::Attached, info::CapabilityInfo, later::Later},
    json,
    model::Attachment,
    record::{AuditKind, CallError, Envelope, Payload, Start, Terms},
};

/// How a handler's run ended.
pub(crate) enum Ended {
    Result(Envelope),
    Deferred(Later),
}

impl Authorized {
    pub(crate) fn info(&self) -> &CapabilityInfo {
        &self.call.capability.info
    }

    pub(crate) fn actor(&self) -> &Arc<Actor> {
        &self.request.call.actor
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.request.call.is_cancelled()
    }

    /// Stops this call, and no other. It must not have been started.
    pub(crate) fn cancellation(&mut self) -> CancellationToken {
        let own = self.request.call.cancel.child_token();
        (self.request.call.cancel, self.call.attempt.call.cancel) = (own.clone(), own.clone());
        own
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.request.grant.is_some()
    }

    /// What an approver has put in place of the caller's input.
    pub(crate) fn corrected_input(&self) -> Option<&Value> {
        let is_corrected = self.request.grant.as_ref().is_some_and(|grant| grant.is_corrected);
        is_corrected.then(|| self.call.attempt.input())
    }

    pub(crate) fn to_store(&self) -> (Terms, Payload) {
        self.call.to_store(&self.request, &self.trail)
    }

    pub(crate) fn start(&self) -> Start {
        Start {
            id: self.request.call.execution_id.to_string(),
            capability_id: self.info().id.clone(),
            side_effect: self.info().side_effect,
            repeatable: self.info().is_repeatable(),
            input_hash: self.call.input_hash.to_string(),
        }
    }

    /// Adds the records that are to be committed with its start.
    pub(crate) fn audit_start(&mut self, records: &mut Records) {
        self.trail.record(AuditKind::Started);
        records.append(&mut self.trail.records);
    }

    /// Ends it before its handler, for a reason of its caller's.
    pub(crate) fn deny(self: Box<Self>, error: CallError, reason: &'static str) -> Denied {
        self.trail.deny(error.because(reason))
    }

    /// Lets go of it with no further record: it was only a trial, or another host will end it.
    pub(crate) fn abandon(mut self: Box<Self>) {
        self.trail.close(None);
    }
}

impl Pipeline {
    /// Gives the end, and the records to commit with it. `memory` grows to hold the output.
    pub(crate) async fn execute(
        &self,
        authorized: Box<Authorized>,
        memory: &mut Share,
    ) -> (Ended, Records) {
        let Authorized { request, mut trail, call, middleware } = *authorized;
        let Validated { capability, mut attempt, handler, .. } = call;
        let attached = Arc::new(Attached::new(self.settings.attachment_limits()));
        attempt.call.attached = Some(Arc::clone(&attached));

        // 8. Run the middleware and the handler.
        trail.enter_handler();
        let span = trail.span.clone();
        let ran =
            run::run(&capability, middleware, attempt, handler, &mut trail).instrument(span).await;

        // 9. Validate the output, redact it, and record the end.
        let attachments = attached.take();
        let result = match ran {
            Ok(run::Output::Later(later)) => {
                trail.record(AuditKind::Deferred);
                trail.close(None);
                return (Ended::Deferred(later), trail.records.take());
            }
            Ok(run::Output::Now(output)) => {
                let (registered, limit) =
                    (Arc::clone(&*capability), self.settings.tool_result_bytes);
                let weight = json::weight(&output);
                // What was taken for the input has room for an output as large.
                match run::hold_output(
                    memory,
                    weight.saturating_sub(request.weight()) + Attachment::total_size(&attachments),
                    &capability.info,
                ) {
                    Ok(()) => {
                        json::offload(weight, move || run::release(&registered, output, limit))
                            .await
                            .map_err(|fault| run::invalid_output(&capability.info, &fault))
                    }
                    Err(error) => Err(error),
                }
            }
            Err(error) => Err(error),
        };
        trail.end(result.as_ref().err().map(|error| error.code));
        let result = result.map_or_else(Envelope::from, |data| Envelope::Ok { data, attachments });
        (Ended::Result(result), trail.records.take())
    }

    /// The capability of a stored execution as it is now, and a check of an output for it.
    pub(crate) fn output_check(
        &self,
        terms: &Terms,
    ) -> Option<(CapabilityInfo, impl Fn(Value) -> Result<Value, String> + use<>)> {
        let snapshot = self.ctx.snapshot();
        let found = Target::Id(terms.capability_id.to_string()).find(&snapshot, &terms.scope)?;
        let (capability, limit) = (Arc::clone(found), self.settings.tool_result_bytes);
        Some((CapabilityInfo::clone(&capability.info), move |it| {
            run::release(&capability, it, limit)
        }))
    }
}
