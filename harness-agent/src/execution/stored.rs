//! One stored execution as it was read, and the moves from there.

use std::{sync::Arc, time::Duration};

use harness_core::Share;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Executor;
use crate::{
    audit::Records,
    capability::{Call, Progress, Request, Target, audit_record},
    json,
    record::{
        ActorRef, Approval, ApprovalStatus, AuditKind, AuditRecord, CallError, Envelope, ErrorCode,
        Input, Item, Job, LogEvent, Payload, Queued, Review, Settlement, State, Surface, Terms,
        Wait, WaitKind,
    },
    store::{
        Created, Due, ExecutionRow, Lookup, Moved, NewExecution, NewTurn, Owner, SessionLease,
        StoreError, Stored, Transition,
    },
};

pub(crate) struct Execution {
    pub(super) executor: Arc<Executor>,
    pub(super) row: ExecutionRow,
    pub(super) terms: Terms,
    pub(super) payload: Payload,
    /// The memory for its payload, unless its caller holds that.
    pub(super) memory: Option<Share>,
}

/// Where a call comes from, as far as its execution must remember.
#[derive(Clone)]
pub(crate) enum Origin {
    Turn { lease: SessionLease, job: Job },
    Keyed { key: String, request_hash: String },
    Direct,
}

impl Origin {
    /// Names one call of one turn.
    pub(crate) fn call_key(turn_id: &str, call_id: &str) -> String {
        format!("{turn_id} {call_id}")
    }

    pub(super) fn key(owner: &Owner, key: &str) -> String {
        json::digest(&serde_json::json!([owner, key]))
    }
}

impl ExecutionRow {
    pub(super) fn read_terms(&self) -> Stored<Terms> {
        self.decode(&self.terms)
    }

    fn decode<T: DeserializeOwned>(&self, text: &str) -> Stored<T> {
        // Without the parser's message, which is logged and could quote the input.
        json::decode(text)
            .map_err(|_| StoreError::Unreadable(format!("execution `{}` is damaged", self.id)))
    }
}

impl Executor {
    pub(crate) async fn find(self: &Arc<Self>, by: Lookup<'_>) -> Stored<Option<Execution>> {
        self.store.backend.execution(by).await?.map(|row| self.open(row)).transpose()
    }

    pub(crate) fn open(self: &Arc<Self>, row: ExecutionRow) -> Stored<Execution> {
        let terms = row.read_terms()?;
        let payload = row.payload.as_deref().map(|text| row.decode(text)).transpose()?;
        let (executor, payload) = (Arc::clone(self), payload.unwrap_or_default());
        Ok(Execution { executor, row, terms, payload, memory: None })
    }

    /// Stores an execution under `id`, with its records, unless one already stands for it.
    pub(super) async fn create(
        &self,
        (id, due_in): (String, Duration),
        (mut terms, mut payload): (Terms, Payload),
        origin: Origin,
        audit: &mut Records,
    ) -> Stored<Created> {
        let (owner, needs_approval) = (Owner::of(&terms.actor), payload.state == State::Pending);
        let (mut session, mut call_key, mut key) = (None, None, None);
        match origin {
            Origin::Turn { lease, job } => {
                call_key = job.call_id.as_ref().map(|id| Origin::call_key(&job.turn_id, id));
                (session, payload.job, payload.is_awaited) =
                    (Some(lease), Some(job), needs_approval);
            }
            Origin::Keyed { key: given, request_hash } => {
                key = Some(Origin::key(&owner, &given));
                (terms.idempotency_key, terms.request_hash) = (Some(given), Some(request_hash));
            }
            Origin::Direct => {}
        }
        let created = self.store.backend.create_execution(NewExecution {
            id,
            execution_id: terms.execution_id.to_string(),
            needs_approval,
            types: terms.types.clone(),
            owner,
            session,
            call_key,
            key,
            fingerprint: terms.fingerprint(),
            due_in,
            terms: json::encode(&terms),
            payload: json::encode(&payload),
            audit: audit.rows(&self.store),
        });
        let created = created.await?;
        if matches!(created, Created::New(_)) {
            audit.committed_to(&self.store);
        }
        Ok(created)
    }
}

impl Execution {
    pub(crate) fn is_done(&self) -> bool {
        self.payload.state == State::Done
    }

    /// The invocation in which its job went on.
    pub(crate) fn continuation(&self) -> Option<&str> {
        self.payload.continuation.as_deref()
    }

    /// The job that made the call, if it was made in a turn.
    pub(crate) fn job(&self) -> Option<&Job> {
        self.payload.job.as_ref()
    }

    /// How many steps its job had taken.
    pub(crate) fn steps(&self) -> u32 {
        self.payload.job.as_ref().map_or(0, |job| job.steps)
    }

    /// Whether its turn must hear of its end through the inbox.
    pub(crate) fn is_awaited(&self) -> bool {
        self.payload.is_awaited
    }

    pub(crate) fn approval(&self) -> Option<Approval> {
        let Self { row, terms, payload, .. } = self;
        let (status, period) = (row.effective_status()?, (row.created_at, row.expires_at));
        let mut approval = payload.approval(&row.id, terms, status, period);
        approval.outcome = match payload.state {
            State::Deferred => Some(self.deferred()),
            State::Done => approval.outcome,
            _ => None,
        };
        if status == ApprovalStatus::Expired {
            approval.outcome.get_or_insert_with(|| CallError::expired().into());
        }
        Some(approval)
    }

    /// The same without a copy of the input, which may be large.
    pub(super) fn into_approval(mut self) -> Option<Approval> {
        let input = Arc::unwrap_or_clone(std::mem::take(&mut self.payload.input));
        let approval = self.approval()?;
        let is_redacted = self.payload.redacted_input.is_some();
        Some(if is_redacted { approval } else { Approval { input, ..approval } })
    }

    pub(crate) fn wait(&self, call_id: &str) -> Wait {
        let kind = if self.row.status.is_some() { WaitKind::Approval } else { WaitKind::Result };
        let waited_through = self.payload.deferral.as_ref().is_some_and(|it| it.is_waited_through);
        Wait { kind, id: self.row.id.clone(), call_id: call_id.to_owned(), waited_through }
    }

    /// What its caller is told. For an approval that is the same for good, and the outcome is read
    /// from the approval.
    pub(crate) fn envelope(&self) -> Envelope {
        if self.terms.types.is_empty() {
            return self.result();
        }
        let message = format!(
            "The call has not run: it waits for approval. {} Do not repeat it; its outcome will follow.",
            self.payload.reasons.join(" ")
        );
        Envelope::ApprovalRequired { approval_id: self.row.id.clone(), message }
    }

    /// What its call reads as for a turn that hears of the outcome through its inbox.
    pub(crate) fn meanwhile(&self) -> Envelope {
        if self.terms.types.is_empty() { self.deferred() } else { self.envelope() }
    }

    /// Its outcome, or that there is none yet.
    pub(crate) fn result(&self) -> Envelope {
        match &self.payload.outcome {
            _ if !self.is_done() => self.deferred(),
            Some(outcome) => outcome.clone(),
            None => self.deleted().into(),
        }
    }

    /// Its start was erased with its session, so only its capability can show that it was a read.
    fn deleted(&self) -> CallError {
        let error = CallError::new(ErrorCode::Cancelled, "The call's session has been deleted.");
        let has_started = self.row.status.is_none_or(|it| it == ApprovalStatus::Consumed);
        let capability = self.executor.pipeline.output_check(&self.terms);
        let is_read = capability.is_some_and(|(info, _)| info.side_effect.is_read_only());
        if has_started && !is_read { error.in_doubt() } else { error }
    }

    pub(crate) fn surface(&self) -> Surface {
        self.terms.surface
    }

    fn deferred(&self) -> Envelope {
        let message =
            self.payload.deferral.as_ref().map(|it| &*it.message).filter(|it| !it.is_empty());
        let capability = &self.terms.capability_id;
        let message =
            message.map_or_else(|| format!("The result of {capability} will follow."), Into::into);
        Envelope::Deferred { execution_id: self.terms.execution_id.to_string(), message }
    }

    pub(crate) fn review(&self) -> Option<Review> {
        let Payload { approver, comment, correction, .. } = &self.payload;
        Some(Review {
            approval_id: self.row.id.clone(),
            status: self.row.effective_status()?,
            approver: approver.as_deref().map(ActorRef::of),
            comment: comment.clone(),
            corrected_input: correction.as_ref().map(|it| Value::clone(&it.input)),
        })
    }

    pub(crate) fn settlement(&self) -> Settlement {
        Settlement {
            id: self.row.id.clone(),
            call_id: self.payload.job.as_ref().and_then(|job| job.call_id.clone()),
            capability_id: self.terms.capability_id.to_string(),
            outcome: self.result(),
            start: self.payload.start.clone(),
            review: self.review(),
            was_deferred: self.payload.deferral.is_some() || self.payload.result_hash.is_some(),
        }
    }

    /// The call as it was asked for, with its approver.
    pub(super) fn call(&self) -> Call {
        let Terms { actor, surface, session_id, execution_id, .. } = self.terms.clone();
        let (call, job) =
            (Call::new(actor, surface, self.executor.halt.child_token()), &self.payload.job);
        let progress = job.as_ref().zip(self.row.session).and_then(|(job, session)| {
            let call_id = job.call_id.as_deref()?;
            Some(self.executor.feeds.open(session).reporter(&job.turn_id, call_id))
        });
        let (approver, progress) = (self.payload.approver.clone(), progress.map(Progress));
        let is_attended = job.as_ref().is_some_and(|job| !job.options.unattended);
        Call { session_id, execution_id, approver, is_attended, progress, ..call }
    }

    /// The request with which any host goes on.
    pub(super) fn request(&self) -> Request {
        let Self { row, terms, payload, .. } = self;
        let (target, input) =
            (Target::Id(terms.capability_id.to_string()), Arc::clone(&payload.input));
        let request = Request::new(target, terms.scope.clone(), Ok(input), self.call());
        let request = Request { forwarding: payload.forwarding.clone(), ..request };
        let request = request.repeating(payload.start.clone());
        match row.status {
            Some(_) => request.approved(&row.id, terms, payload.correction.as_ref()),
            None => request,
        }
    }

    /// A record of a move that the pipeline does not see.
    pub(super) fn audit(&self, kind: AuditKind, reason: Option<&'static str>) -> Records {
        let mut records = Records::new(&self.executor.pipeline.ctx);
        records.push(self.audit_record(kind, reason));
        records
    }

    pub(super) fn audit_record(
        &self,
        kind: AuditKind,
        reason: Option<&'static str>,
    ) -> AuditRecord {
        let Self { row, terms, payload, .. } = self;
        let input_hash = payload.correction.as_ref().map_or(&terms.input_hash, |it| &it.input_hash);
        AuditRecord {
            capability_id: Some(Arc::clone(&terms.capability_id)),
            input_hash: Some(Arc::clone(input_hash)),
            revision: terms.revision.clone(),
            approval_id: row.status.map(|_| row.id.as_str().into()),
            code: payload.outcome.as_ref().and_then(Envelope::code),
            reason: reason.map(Into::into),
            ..audit_record(kind, &self.call())
        }
    }

    /// Ends it with an error that the pipeline has not given. False if it has moved since it was read.
    pub(super) async fn fail(&mut self, error: CallError, reason: &'static str) -> Stored<bool> {
        let kind = match error.code {
            ErrorCode::Cancelled => AuditKind::Cancelled,
            _ if self.payload.start.is_some() => AuditKind::Failed,
            _ => AuditKind::Denied,
        };
        (self.payload.state, self.payload.outcome) = (State::Done, Some(error.into()));
        let audit = self.audit(kind, Some(reason));
        self.save_or_retract(Due::Never, audit).await
    }

    /// Like [`save`](Self::save), for records that are true only if it succeeds.
    pub(super) async fn save_or_retract(&mut self, due: Due, mut audit: Records) -> Stored<bool> {
        let saved = self.save(due, &mut audit).await;
        audit.retract(|_| saved != Ok(true));
        saved
    }

    /// Stores the payload as it is now, and tells its session what that has to hear. False if someone
    /// else has moved it since it was read, or it has expired on the way. This copy is then stale.
    pub(super) async fn save(&mut self, due: Due, audit: &mut Records) -> Stored<bool> {
        let (was, state) = (self.row.status, self.payload.state);
        let status = was.map(|_| self.status());
        let is_new = status != was;
        (self.row.status, self.row.lapsed) = (status, false);
        let follow_up = match state {
            State::Ready if is_new => {
                let decided =
                    self.review().map(|it| LogEvent::ApprovalDecided { review: it.into() });
                decided.and_then(|event| self.notice(Item::Note(event.into())))
            }
            State::Done if self.payload.is_awaited && self.payload.continuation.is_none() => {
                let notice = self.notice(self.resolution());
                self.payload.continuation = notice.as_ref().map(|it| it.invocation_id.clone());
                notice
            }
            _ => None,
        };
        // A lease or a deadline that is set anew is not the last holder's to extend.
        let lease_number = self.row.lease_number + i64::from(matches!(due, Due::In(_)));
        let Executor { store, host, work_on, feeds, .. } = &*self.executor;
        let moved = store.backend.move_execution(
            host,
            Transition {
                no: self.row.no,
                version: self.row.version,
                // It can be decided, and then started, only until it expires.
                unless_lapsed: is_new
                    && (status == Some(ApprovalStatus::Rejected) || state != State::Done),
                status,
                lease_number,
                due,
                payload: Some(json::encode(&self.payload)),
                follow_up,
                audit: audit.rows(store),
            },
        );
        let Moved::Done(lease) = moved.await? else { return Ok(false) };
        audit.committed_to(store);
        (self.row.version, self.row.lease_number) = (self.row.version + 1, lease_number);
        lease.into_iter().for_each(work_on);
        self.row.session.and_then(|session| feeds.get(session)).inspect(|feed| feed.wake());
        Ok(true)
    }

    /// False if it is gone.
    pub(super) async fn reload(&mut self) -> Stored<bool> {
        let found = self.executor.find(Lookup::Id(&self.row.id)).await?;
        Ok(found.map(|found| *self = Self { memory: self.memory.take(), ..found }).is_some())
    }

    fn status(&self) -> ApprovalStatus {
        let has_started = self.payload.start.is_some();
        match (self.payload.state, self.payload.outcome.as_ref().and_then(Envelope::code)) {
            (State::Pending, _) => ApprovalStatus::Pending,
            (State::Ready, _) => ApprovalStatus::Approved,
            (_, Some(ErrorCode::ApprovalRejected)) if !has_started => ApprovalStatus::Rejected,
            (_, Some(ErrorCode::ApprovalExpired | ErrorCode::Cancelled)) if !has_started => {
                ApprovalStatus::Expired
            }
            _ => ApprovalStatus::Consumed,
        }
    }

    fn resolution(&self) -> Item {
        let Payload { approver, deferral, result_hash, .. } = &self.payload;
        let has_acted = match deferral {
            // A caller that is still there must be answered, whatever happened.
            Some(deferral) => result_hash.is_some() || deferral.is_waited_through,
            None => approver.is_some() || self.row.status.is_none(),
        };
        Item::Resolution {
            settlement: Box::new(self.settlement()),
            starts_turn: has_acted && !self.payload.is_withdrawn,
            steps: self.steps(),
        }
    }

    /// The inbox's row for `item`, if the call was made in a turn.
    fn notice(&self, item: Item) -> Option<NewTurn> {
        let (job, session_id) = (self.payload.job.clone()?, self.terms.session_id.as_deref()?);
        let actor = Arc::unwrap_or_clone(Arc::clone(&self.terms.actor));
        Some(NewTurn::notice(&Queued {
            accepted_by: Arc::clone(&self.executor.host.id),
            actor,
            session_id: session_id.to_owned(),
            route: job.route,
            input: Input { item, options: job.options },
        }))
    }
}
