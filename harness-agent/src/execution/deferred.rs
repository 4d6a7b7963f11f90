//! Ending a wait from outside: with a result, at its deadline, or by withdrawing it.

use std::sync::Arc;

use harness_core::Actor;
use serde_json::{Value, json};

use super::{Executor, stored::Execution};
use crate::{
    audit::Records,
    capability::ResultFrom,
    error::{Error, check_id},
    json,
    model::{Attachment, Message},
    record::{AuditKind, AuditRecord, CallError, Envelope, ErrorCode, State, Terms},
    store::{Due, Lookup, Owner, SessionNo, Stored},
    text::clip,
};

const MAX_ERROR_BYTES: usize = 16 << 10;

impl Executor {
    /// With a `caller`, any execution but its own does not exist.
    pub(crate) async fn execution(
        self: &Arc<Self>,
        caller: Option<&Actor>,
        id: &str,
    ) -> Result<Execution, Error> {
        self.execution_to_complete(caller, id, 0).await
    }

    async fn execution_to_complete(
        self: &Arc<Self>,
        caller: Option<&Actor>,
        id: &str,
        result_weight: usize,
    ) -> Result<Execution, Error> {
        check_id("an execution's id", id)?;
        let is_own = |it: &Terms| caller.is_none_or(|who| Owner::of(who) == Owner::of(&it.actor));
        let found = self.find_for(caller, Lookup::ExecutionId(id), result_weight, is_own).await?;
        found.ok_or_else(|| Error::not_found("execution", id))
    }

    /// Gives a deferred call its result. Without a `caller`, it is the application that does.
    pub(crate) async fn complete(
        self: &Arc<Self>,
        caller: Option<&Actor>,
        id: &str,
        result: Result<Value, String>,
        attachments: Vec<Attachment>,
    ) -> Result<(), Error> {
        self.pipeline.settings.attachment_limits().check(&attachments)?;
        let weight = result.as_ref().map_or_else(String::len, json::weight)
            + Attachment::total_size(&attachments);
        loop {
            let mut execution = self.execution_to_complete(caller, id, weight).await?;
            if execution.complete(caller.is_some(), &result, &attachments).await? {
                return Ok(());
            }
        }
    }

    /// A fork's log names the waits of its original too, and those are not its to end.
    async fn wait(self: &Arc<Self>, session: SessionNo, id: &str) -> Stored<Option<Execution>> {
        Ok(self.find(Lookup::Id(id)).await?.filter(|it| it.row.session == Some(session)))
    }

    /// Takes `message` as the result of the wait `id`, if that asked for the session's next message.
    /// The turn of `invocation` then logs it, so no other is queued.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        (session, id): (SessionNo, &str),
        message: &Message,
        invocation: &str,
    ) -> Stored<Option<Execution>> {
        loop {
            let Some(mut execution) = self.wait(session, id).await? else { return Ok(None) };
            let field = execution.payload.deferral.as_ref().and_then(|it| it.message_field.clone());
            let Some(field) = field.filter(|_| !execution.is_done()) else {
                // The host that first took this message may have died before it could log that.
                return Ok(Some(execution).filter(|it| it.continuation() == Some(invocation)));
            };
            execution.payload.continuation = Some(invocation.to_owned());
            let result = Ok(json!({ field: message.content() }));
            match execution.complete(false, &result, message.attachments()).await {
                Ok(true) => return Ok(Some(execution)),
                Ok(false) => {}
                Err(Error::Store(error)) => return Err(error),
                Err(_) => return Ok(None),
            }
        }
    }

    /// Ends the wait `id`, unless it has ended. Gives the invocation in which its job went on, if it had.
    pub(crate) async fn withdraw(
        self: &Arc<Self>,
        session: SessionNo,
        id: &str,
    ) -> Stored<Option<String>> {
        while let Some(mut execution) = self.wait(session, id).await? {
            if execution.is_done() {
                return Ok(execution
                    .payload
                    .continuation
                    .filter(|_| !execution.payload.is_withdrawn));
            }
            (execution.payload.is_withdrawn, execution.payload.is_awaited) = (true, true);
            if execution.stop(CallError::cancelled(), "withdrawn").await? {
                break;
            }
        }
        Ok(None)
    }

    /// Has its turn hear of the end through the inbox, since that turn cannot watch it any longer.
    pub(crate) async fn await_from_inbox(&self, execution: &mut Execution) -> Stored<()> {
        while !execution.is_done() && !execution.payload.is_awaited {
            execution.payload.is_awaited = true;
            if !execution.save(Due::Unchanged, &mut Records::new(&self.pipeline.ctx)).await?
                && !execution.reload().await?
            {
                break;
            }
        }
        Ok(())
    }
}

impl Execution {
    /// False if it has moved since it was read.
    async fn complete(
        &mut self,
        is_by_caller: bool,
        result: &Result<Value, String>,
        attachments: &[Attachment],
    ) -> Result<bool, Error> {
        let id = self.terms.execution_id.to_string();
        let mut hash = json::digest_in_order(&result.as_ref().map(json::Sorted));
        for attachment in attachments {
            hash = json::digest_in_order(&(hash, attachment.hash(), attachment.name()));
        }
        let gone = || CallError::not_found().with_retryable(true);
        let (info, check) = self.executor.pipeline.output_check(&self.terms).ok_or_else(gone)?;
        if is_by_caller && info.deferred != Some(ResultFrom::Caller) {
            let message = "Only the application can give this call its result.";
            return Err(CallError::new(ErrorCode::Forbidden, message).into());
        } else if self.payload.result_hash.as_ref() == Some(&hash) {
            return Ok(true);
        }
        let is_open = match self.payload.state {
            State::Running => info.deferred.is_some() && self.payload.outcome.is_none(),
            State::Deferred => !self.row.is_due,
            _ => false,
        };
        if !is_open {
            return Err(Error::NotWaiting { id });
        }
        let mut outcome = match result {
            Ok(data) => Envelope::Ok {
                data: check(data.clone()).map_err(|fault| {
                    CallError::new(ErrorCode::OutputInvalid, format!("The result {fault}."))
                })?,
                attachments: attachments.to_vec(),
            },
            Err(message) => {
                CallError::new(ErrorCode::ExecutionFailed, clip(message, MAX_ERROR_BYTES, "…"))
                    .into()
            }
        };
        if let Some(session) = self.row.session {
            let holder = (self.terms.actor.tenant(), session);
            self.executor.store.keep(holder, outcome.attachments_mut()).await?;
        }
        (self.payload.outcome, self.payload.result_hash) = (Some(outcome), Some(hash));
        if self.payload.state == State::Running {
            // The handler's host ends it, once the handler has returned.
            let mut nothing = Records::new(&self.executor.pipeline.ctx);
            return Ok(self.save(Due::Unchanged, &mut nothing).await?);
        }
        self.payload.state = State::Done;
        Ok(self.save_or_retract(Due::Never, self.audit_of_result()).await?)
    }

    pub(super) fn audit_of_result(&self) -> Records {
        let has_failed = self.payload.outcome.as_ref().and_then(Envelope::code).is_some();
        self.audit(if has_failed { AuditKind::Failed } else { AuditKind::Completed }, None)
    }

    pub(crate) async fn expire(&mut self) -> Stored<bool> {
        if self.payload.start.is_none() {
            return self.fail(CallError::expired(), "approval_expired").await;
        }
        let error = CallError::new(ErrorCode::Timeout, "The call's result did not come in time.");
        self.stop(error, "result_expired").await
    }

    /// Ends it wherever it stands.
    async fn stop(&mut self, error: CallError, reason: &'static str) -> Stored<bool> {
        if self.payload.outcome.is_some() {
            self.payload.state = State::Done;
            return self.save_or_retract(Due::Never, self.audit_of_result()).await;
        }
        let error = self.error_if_stopped(error);
        self.fail(error, reason).await
    }

    fn error_if_stopped(&self, error: CallError) -> CallError {
        match &self.payload.start {
            None => CallError::not_started(),
            Some(start) if start.side_effect.is_read_only() => error,
            Some(_) => error.in_doubt(),
        }
    }

    /// The record that closes its audit trail when its session is deleted.
    pub(crate) fn deletion_record(mut self) -> AuditRecord {
        let (kind, error) = match self.payload.start {
            None => (AuditKind::Denied, CallError::expired()),
            Some(_) => (AuditKind::Cancelled, CallError::cancelled()),
        };
        self.payload.outcome = Some(error.into());
        self.audit_record(kind, Some("session_deleted"))
    }
}
