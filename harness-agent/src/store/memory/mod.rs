mod clock;
mod governance;
mod holds;
mod log;
mod pruning;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::{
    clock::Clock,
    governance::Ledger,
    holds::Attachments,
    log::{Entry, Parts},
};
use super::{
    Governance,
    backend::*,
    counters,
    values::{reweigh, weight},
};

#[derive(Default)]
pub(super) struct Memory(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    sessions: BTreeMap<SessionNo, Session>,
    session_numbers: HashMap<(Owner, String), SessionNo>,
    turns: HashMap<(Owner, String), TurnRow>,
    values: HashMap<String, Namespace>,
    counters: HashMap<(String, String), i64>,
    last_session: SessionNo,
    parts: Parts,
    attachments: Attachments,
    ledger: Ledger,
    clock: Clock,
}

struct Session {
    owner: Owner,
    row: SessionRow,
    log: Vec<Arc<Entry>>,
    /// Each with the number of the entry that it follows.
    drafts: Vec<(u64, Draft)>,
    summary_seq: u64,
    inbox: VecDeque<Queued>,
    /// How many turns have ever entered the inbox.
    submitted: i64,
    lease_number: i64,
    /// On Tokio's clock, so that a test which pauses it can make a lease lapse.
    holder: Option<(String, Instant)>,
}

#[derive(Default)]
struct Namespace {
    keys: HashMap<String, Versioned>,
    weight: u64,
}

struct Queued {
    turn: NewTurn,
    origin: Option<String>,
    /// The turn that it steers.
    joins: Option<String>,
    running: bool,
    cancelled: bool,
}

impl Queued {
    fn is_note(&self) -> bool {
        self.turn.kind == TurnKind::Note
    }
}

impl Session {
    fn acquire(&mut self, host: &Host) -> Option<SessionLease> {
        if !self.is_held_by(host) {
            if self.is_leased() {
                return None;
            }
            self.release();
            self.lease_number += 1;
        }
        self.extend(host);
        Some(SessionLease { session: self.row.no, number: self.lease_number })
    }

    fn extend(&mut self, host: &Host) {
        self.holder = Some((host.id.to_string(), Instant::now() + host.lease));
    }

    fn release(&mut self) {
        let Some((holder, _)) = self.holder.take() else { return };
        for queued in &mut self.inbox {
            queued.cancelled |= queued.origin.as_ref() == Some(&holder);
        }
    }

    fn flags(&self, turn_id: &str) -> Flags {
        let steers = |it: &Queued| !it.running && it.joins.as_deref() == Some(turn_id);
        let cancelled = self.inbox.iter().any(|it| it.cancelled && it.turn.turn_id == turn_id);
        let noted = self.inbox.iter().any(|it| !it.running && it.is_note());
        Flags { cancelled, steered: self.inbox.iter().any(steers), noted }
    }

    fn page(&self, after_seq: u64, limit: usize) -> impl Iterator<Item = &Arc<Entry>> {
        self.log.iter().skip(after_seq as usize).take(limit)
    }

    fn is_held_by(&self, host: &Host) -> bool {
        self.holder.as_ref().is_some_and(|(holder, _)| **holder == *host.id)
    }

    fn is_under(&self, lease: SessionLease) -> bool {
        self.lease_number == lease.number && self.holder.is_some()
    }

    fn is_leased(&self) -> bool {
        self.holder.as_ref().is_some_and(|(_, until)| *until > Instant::now())
    }
}

impl Tables {
    fn submit(&mut self, host: &Host, turn: NewTurn, max_queued: usize) -> Submitted {
        let key = (turn.owner.clone(), turn.invocation_id.clone());
        if let Some(known) = self.turns.get(&key) {
            return Submitted::Known(known.clone());
        }
        let session = self.open(&turn.owner, &turn.session_id, &turn.title);
        let is_note = |turn: &NewTurn| turn.kind == TurnKind::Note;
        if session.inbox.iter().filter(|it| is_note(&it.turn) == is_note(&turn)).count()
            > max_queued
        {
            return Submitted::QueueFull;
        }
        let row = TurnRow {
            session: session.row.no,
            session_id: turn.session_id.clone(),
            turn_id: turn.turn_id.clone(),
            fingerprint: turn.fingerprint.clone(),
            after_seq: session.row.last_seq,
            outcome: None,
        };
        let is_idle = session.holder.is_none() && session.inbox.is_empty();
        let (lease, summary_seq) = (session.acquire(host), session.summary_seq);
        let origin = turn.attached.then(|| host.id.to_string());
        let head = session.inbox.front().filter(|_| turn.kind == TurnKind::Steer);
        let (joins, running) =
            (head.map(|it| it.turn.turn_id.clone()), is_idle || turn.kind == TurnKind::Notice);
        session.submitted += 1;
        let ticket = turn.ticket.clone();
        session.inbox.push_back(Queued { turn, origin, joins, running, cancelled: false });
        self.turns.insert(key, row.clone());
        if let Some(ticket) = ticket {
            self.attachments.redeem(&ticket, Some(row.session), self.clock.now());
        }
        match lease {
            Some(lease) if is_idle => Submitted::Claimed { row, lease, summary_seq },
            lease => Submitted::Accepted(row, lease),
        }
    }

    fn leased(&mut self, lease: SessionLease) -> Option<&mut Session> {
        self.sessions.get_mut(&lease.session).filter(|session| session.is_under(lease))
    }

    fn open(&mut self, owner: &Owner, id: &str, title: &str) -> &mut Session {
        let no = *self.session_numbers.entry((owner.clone(), id.to_owned())).or_insert_with(|| {
            self.last_session += 1;
            self.last_session
        });
        let now = self.clock.now();
        let session = self.sessions.entry(no).or_insert_with(|| Session {
            owner: owner.clone(),
            row: SessionRow {
                title: title.to_owned(),
                no,
                id: id.to_owned(),
                created_at: now,
                updated_at: now,
                last_seq: 0,
            },
            log: Vec::new(),
            drafts: Vec::new(),
            summary_seq: 0,
            inbox: VecDeque::new(),
            submitted: 0,
            lease_number: 0,
            holder: None,
        });
        session.row.updated_at = now;
        session
    }

    fn delete(&mut self, session: SessionNo) {
        if let Some(deleted) = self.sessions.remove(&session) {
            self.session_numbers.remove(&(deleted.owner, deleted.row.id));
            deleted.log.into_iter().for_each(|entry| self.parts.release(entry));
            self.turns.retain(|_, turn| turn.session != session);
            self.attachments.let_lapse(session);
            self.ledger.forget_session(session, self.clock.now());
        }
    }

    fn end_turn(&mut self, session: SessionNo, turn_id: &str, outcome: String) -> Option<()> {
        let inbox = &mut self.sessions.get_mut(&session)?.inbox;
        let turn = inbox.remove(inbox.iter().position(|q| q.turn.turn_id == turn_id)?)?.turn;
        self.turns.get_mut(&(turn.owner, turn.invocation_id))?.outcome = Some(outcome);
        Some(())
    }
}

#[async_trait]
impl Backend for Memory {
    async fn submit(&self, host: &Host, turn: NewTurn, max_queued: usize) -> Stored<Submitted> {
        Ok(self.0.lock().submit(host, turn, max_queued))
    }

    async fn turn(&self, owner: &Owner, invocation_id: &str) -> Stored<Option<TurnRow>> {
        Ok(self.0.lock().turns.get(&(owner.clone(), invocation_id.to_owned())).cloned())
    }

    async fn cancel(
        &self,
        owner: &Owner,
        invocation_id: &str,
        outcome: String,
    ) -> Stored<Option<TurnRow>> {
        let mut tables = self.0.lock();
        let key = (owner.clone(), invocation_id.to_owned());
        let Some(row) = tables.turns.get(&key).cloned() else { return Ok(None) };
        let inbox = tables.sessions.get_mut(&row.session).into_iter().flat_map(|s| &mut s.inbox);
        let mut inbox = Vec::from_iter(inbox);
        match inbox.iter().find(|queued| queued.turn.turn_id == row.turn_id) {
            Some(queued) if queued.running => {
                let ids = [Some(row.turn_id), queued.joins.clone()];
                inbox.retain(|it| ids.iter().flatten().any(|id| *id == it.turn.turn_id));
                inbox.into_iter().for_each(|queued| queued.cancelled = true);
            }
            _ => drop(tables.end_turn(row.session, &row.turn_id, outcome)),
        }
        Ok(tables.turns.get(&key).cloned())
    }

    async fn flagged_turns(&self) -> Stored<Vec<(SessionNo, String, Flags)>> {
        let flagged = |session: &Session| {
            let turn_id = &session.inbox.front().filter(|head| head.running)?.turn.turn_id;
            let flags = Some(session.flags(turn_id)).filter(|flags| *flags != Flags::default())?;
            Some((session.row.no, turn_id.clone(), flags))
        };
        Ok(self.0.lock().sessions.values().filter_map(flagged).collect())
    }

    async fn take_joiners(&self, session: SessionNo, turn_id: &str) -> Stored<Vec<Joiner>> {
        let mut tables = self.0.lock();
        let inbox = tables.sessions.get_mut(&session).into_iter().flat_map(|it| &mut it.inbox);
        let take = |queued: &mut Queued| {
            queued.running = true;
            let NewTurn { turn_id, invocation_id, request, .. } = queued.turn.clone();
            Joiner { turn_id, invocation_id, request }
        };
        Ok(inbox
            .filter(|it| it.is_note() || it.joins.as_deref() == Some(turn_id))
            .map(take)
            .collect())
    }

    async fn acquire(&self, host: &Host, session: SessionNo) -> Stored<Option<SessionLease>> {
        Ok(self.0.lock().sessions.get_mut(&session).and_then(|session| session.acquire(host)))
    }

    async fn renew(&self, host: &Host, mut sessions: Vec<SessionNo>) -> Stored<Vec<SessionNo>> {
        let mut tables = self.0.lock();
        sessions.retain(|no| {
            let held = tables.sessions.get_mut(no).filter(|session| session.is_held_by(host));
            held.map(|session| session.extend(host)).is_some()
        });
        Ok(sessions)
    }

    async fn extend(&self, host: &Host, lease: SessionLease) -> Stored<bool> {
        Ok(self.0.lock().leased(lease).map(|session| session.extend(host)).is_some())
    }

    async fn release(&self, lease: SessionLease) -> Stored<()> {
        if let Some(session) = self.0.lock().leased(lease) {
            session.release();
        }
        Ok(())
    }

    async fn leave(&self, lease: SessionLease) -> Stored<()> {
        if let Some(session) = self.0.lock().leased(lease) {
            session.holder = None;
        }
        Ok(())
    }

    async fn orphans(&self, limit: usize) -> Stored<Vec<SessionNo>> {
        let tables = self.0.lock();
        let orphans = tables.sessions.values().filter(|s| !s.inbox.is_empty() && !s.is_leased());
        Ok(orphans.map(|session| session.row.no).take(limit).collect())
    }

    async fn next(&self, host: &Host, lease: SessionLease) -> Stored<Option<Work>> {
        let mut tables = self.0.lock();
        let Some(session) = tables.leased(lease) else { return Ok(None) };
        let Some(head) = session.inbox.front_mut() else {
            session.holder = None;
            return Ok(None);
        };
        if let Some(origin) = head.origin.clone().filter(|o| **o != *host.id && !head.cancelled) {
            session.holder = Some((origin, Instant::now() + host.lease));
            session.lease_number += 1;
            return Ok(None);
        }
        head.running = true;
        Ok(Some(Work {
            turn_id: head.turn.turn_id.clone(),
            invocation_id: head.turn.invocation_id.clone(),
            request: head.turn.request.clone(),
            cancelled: head.cancelled,
            last_seq: session.row.last_seq,
            summary_seq: session.summary_seq,
        }))
    }

    async fn append(&self, host: &Host, append: Append) -> Stored<Appended> {
        let mut tables = self.0.lock();
        let now = tables.clock.now();
        let Tables { sessions, parts, .. } = &mut *tables;
        let is_next =
            |it: &&mut Session| it.is_under(append.lease) && it.row.last_seq == append.after_seq;
        let session = sessions.get_mut(&append.lease.session).filter(is_next);
        let Some(session) = session else { return Ok(Appended::Fenced) };
        let flags = session.flags(&append.turn_id);
        if flags.cancelled && append.unless_cancelled {
            return Ok(Appended::Fenced);
        }
        session.extend(host);
        match append.drafts {
            Drafts::Keep => {}
            Drafts::Add(draft) => {
                let draft = (append.after_seq, draft);
                if session.drafts.last() != Some(&draft) {
                    session.drafts.push(draft);
                }
            }
            Drafts::Remove => session.drafts = Vec::new(),
        }
        session.log.extend(append.entries.into_iter().map(|line| parts.keep(line)));
        session.row.last_seq = session.log.len() as u64;
        session.row.updated_at = now;
        session.summary_seq = append.summary_seq.unwrap_or(session.summary_seq);
        for (turn_id, outcome) in append.outcomes {
            tables.end_turn(append.lease.session, &turn_id, outcome);
        }
        for update in counters::merged(&append.counters) {
            let sum =
                tables.counters.entry((update.namespace.to_string(), update.key)).or_default();
            *sum = sum.saturating_add(update.add);
        }
        tables.ledger.add_audit(append.audit, now);
        match tables.leased(append.lease) {
            Some(session) if append.frees_lease && session.inbox.is_empty() => {
                session.holder = None;
                Ok(Appended::Freed)
            }
            _ => Ok(Appended::Stored(flags)),
        }
    }

    async fn read(
        &self,
        session: SessionNo,
        after_seq: u64,
        limit: usize,
    ) -> Stored<Option<Vec<String>>> {
        let Tables { sessions, parts, .. } = &*self.0.lock();
        let page = sessions.get(&session).map(|session| session.page(after_seq, limit));
        Ok(page.map(|page| page.map(|entry| parts.text(entry)).collect()))
    }

    async fn follow(
        &self,
        session: SessionNo,
        after_seq: u64,
        after_chunks: usize,
        limit: usize,
    ) -> Stored<Option<Ahead>> {
        Ok(self.0.lock().sessions.get(&session).map(|session| {
            let drafts = session.drafts.iter();
            let new = drafts.filter(|(seq, it)| *seq == after_seq && it.through > after_chunks);
            let drafts = new.map(|(_, draft)| draft.clone()).collect();
            Ahead { sizes: session.page(after_seq, limit).map(|it| it.bytes).collect(), drafts }
        }))
    }

    async fn log_end(&self, session: SessionNo) -> Stored<Option<LogEnd>> {
        Ok(self.0.lock().sessions.get(&session).map(|session| {
            let notes = session.inbox.iter().filter(|it| it.is_note());
            let notes = notes.map(|note| note.turn.request.clone()).collect();
            LogEnd { last_seq: session.row.last_seq, summary_seq: session.summary_seq, notes }
        }))
    }

    async fn marks(&self, host: &Host, sessions: Vec<SessionNo>) -> Stored<Vec<(SessionNo, Mark)>> {
        let due = self.due_executions(usize::MAX).await?;
        let tables = self.0.lock();
        let mark = |session: &Session| Mark {
            last_seq: session.row.last_seq,
            drafted: session.drafts.last().map_or(0, |(_, draft)| draft.through),
            lease_number: session.lease_number,
            inbox: (session.inbox.len(), session.submitted),
            is_due: (!session.inbox.is_empty() && !session.is_leased())
                || due.iter().any(|execution| execution.session == Some(session.row.no)),
            is_held: session.is_held_by(host),
        };
        Ok(sessions
            .into_iter()
            .filter_map(|no| Some((no, mark(tables.sessions.get(&no)?))))
            .collect())
    }

    async fn session(&self, owner: &Owner, id: &str) -> Stored<Option<SessionRow>> {
        let tables = self.0.lock();
        let no = tables.session_numbers.get(&(owner.clone(), id.to_owned()));
        Ok(no.map(|no| tables.sessions[no].row.clone()))
    }

    async fn sessions(
        &self,
        owner: &Owner,
        before: SessionNo,
        limit: usize,
    ) -> Stored<Vec<SessionRow>> {
        let tables = self.0.lock();
        let owned = tables.sessions.range(..before).rev().filter(|(_, s)| s.owner == *owner);
        Ok(owned.map(|(_, session)| session.row.clone()).take(limit).collect())
    }

    async fn fork(&self, session: SessionNo, prefix: Prefix, new_id: String) -> Stored<bool> {
        let mut tables = self.0.lock();
        let Some(source) = tables.sessions.get(&session) else { return Ok(false) };
        let mut log = Vec::from_iter(source.page(0, prefix.last_seq as usize).cloned());
        let (owner, title) = (source.owner.clone(), source.row.title.clone());
        log.extend(prefix.then.into_iter().map(|text| tables.parts.keep(text.into())));
        let fork = tables.open(&owner, &new_id, &title);
        (fork.row.last_seq, fork.log) = (log.len() as u64, log);
        fork.summary_seq = prefix.summary_seq;
        let fork = fork.row.no;
        tables.attachments.copy(session, fork, &prefix.attachments);
        Ok(true)
    }

    async fn delete(&self, session: SessionNo) -> Stored<()> {
        self.0.lock().delete(session);
        Ok(())
    }

    async fn get(&self, namespace: &str, key: &str) -> Stored<Option<Versioned>> {
        Ok(self.0.lock().values.get(namespace).and_then(|it| it.keys.get(key)).cloned())
    }

    async fn change(&self, change: ValueChange) -> Stored<bool> {
        let ValueChange { namespace, key, edit, quota } = change;
        let mut tables = self.0.lock();
        let namespace = tables.values.entry(namespace.to_string()).or_default();
        let current = namespace.keys.get(&key);
        let (version, held) = (current.map_or(0, |it| it.version), current.map(|it| &*it.value));
        let is_as_expected = match &edit {
            Edit::Set { version: expected, .. } => version == *expected,
            Edit::Replace { old, .. } => held == Some(old.as_str()),
            Edit::Remove => held.is_some(),
        };
        if is_as_expected {
            let weights = (weight(&key, held), weight(&key, edit.value()));
            namespace.weight = reweigh(namespace.weight, weights, quota.unwrap_or(u64::MAX))?;
            match edit.value().map(str::to_owned) {
                Some(value) => {
                    namespace.keys.insert(key, Versioned { version: version + 1, value })
                }
                None => namespace.keys.remove(&key),
            };
        }
        Ok(is_as_expected)
    }

    async fn versions(&self, namespace: &str) -> Stored<Vec<(String, i64)>> {
        let tables = self.0.lock();
        let keys = tables.values.get(namespace).into_iter().flat_map(|it| &it.keys);
        Ok(keys.map(|(key, value)| (key.clone(), value.version)).collect())
    }

    async fn counter(&self, namespace: &str, key: &str) -> Stored<i64> {
        let key = (namespace.to_owned(), key.to_owned());
        Ok(self.0.lock().counters.get(&key).copied().unwrap_or(0))
    }

    async fn remove_counter(&self, namespace: &str, key: &str) -> Stored<()> {
        self.0.lock().counters.remove(&(namespace.to_owned(), key.to_owned()));
        Ok(())
    }

    #[cfg(feature = "testing")]
    fn advance_clock(&self, by: std::time::Duration) -> bool {
        self.0.lock().clock.ahead += by;
        true
    }

    #[cfg(test)]
    async fn log_bytes(&self) -> Stored<usize> {
        let Tables { sessions, parts, .. } = &*self.0.lock();
        Ok(parts.bytes_with(sessions.values().flat_map(|session| &session.log)))
    }

    async fn close(&self) {}
}
