use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use jiff::Timestamp;

use super::Memory;
use crate::store::*;

#[derive(Default)]
pub(super) struct Attachments {
    /// By tenant and hash.
    keys: HashMap<(Option<String>, String), String>,
    holds: Vec<Hold>,
    bytes: HashMap<String, Vec<u8>>,
}

#[derive(Clone)]
struct Hold {
    key: String,
    hash: String,
    holder: Holder,
}

#[derive(Clone, PartialEq)]
enum Holder {
    Ticket(String, Timestamp),
    Session(SessionNo),
    Nobody,
}

impl Hold {
    fn has_lapsed(&self, now: Timestamp) -> bool {
        match self.holder {
            Holder::Ticket(_, expires_at) => expires_at <= now,
            Holder::Session(_) => false,
            Holder::Nobody => true,
        }
    }
}

impl Attachments {
    pub(super) fn redeem(&mut self, ticket: &str, session: Option<SessionNo>, now: Timestamp) {
        for hold in &mut self.holds {
            if matches!(&hold.holder, Holder::Ticket(it, until) if it == ticket && *until > now) {
                hold.holder = session.map_or(Holder::Nobody, Holder::Session);
            }
        }
    }

    pub(super) fn let_lapse(&mut self, session: SessionNo) {
        let held = self.holds.iter_mut().filter(|it| it.holder == Holder::Session(session));
        held.for_each(|hold| hold.holder = Holder::Nobody);
    }

    pub(super) fn copy(&mut self, from: SessionNo, to: SessionNo, hashes: &BTreeSet<String>) {
        let is_wanted =
            |it: &&Hold| it.holder == Holder::Session(from) && hashes.contains(&it.hash);
        let copy = |hold: &Hold| Hold { holder: Holder::Session(to), ..hold.clone() };
        let copies = Vec::from_iter(self.holds.iter().filter(is_wanted).map(copy));
        self.holds.extend(copies);
    }
}

#[async_trait]
impl Holds for Memory {
    async fn reserve(&self, new: Reservation) -> Stored<Vec<(String, String)>> {
        let mut tables = self.0.lock();
        let until = tables.clock.now().checked_add(new.lapses_in).unwrap_or(Timestamp::MAX);
        let (Attachments { keys, holds, .. }, mut unwritten) =
            (&mut tables.attachments, Vec::new());
        for (hash, fresh) in new.keys {
            let key = keys.entry((new.tenant.clone(), hash.clone())).or_insert(fresh).clone();
            if !holds.iter().any(|it| it.key == key && matches!(it.holder, Holder::Session(_))) {
                unwritten.push((hash.clone(), key.clone()));
            }
            holds.push(Hold { key, hash, holder: Holder::Ticket(new.ticket.clone(), until) });
        }
        Ok(unwritten)
    }

    async fn redeem(&self, ticket: String, session: Option<SessionNo>) -> Stored<bool> {
        let mut tables = self.0.lock();
        let (session, now) =
            (session.filter(|no| tables.sessions.contains_key(no)), tables.clock.now());
        tables.attachments.redeem(&ticket, session, now);
        Ok(session.is_some())
    }

    async fn held(&self, session: SessionNo, hash: &str) -> Stored<Option<String>> {
        let is_it = |it: &&Hold| it.holder == Holder::Session(session) && it.hash == hash;
        Ok(self.0.lock().attachments.holds.iter().find(is_it).map(|hold| hold.key.clone()))
    }

    async fn lapsed(&self, limit: usize) -> Stored<Vec<String>> {
        let tables = self.0.lock();
        let now = tables.clock.now();
        let lapsed = tables.attachments.holds.iter().filter(|hold| hold.has_lapsed(now));
        Ok(lapsed.take(limit).map(|hold| hold.key.clone()).collect())
    }

    async fn retire(&self, key: String) -> Stored<bool> {
        let mut tables = self.0.lock();
        let (now, Attachments { keys, holds, .. }) = (tables.clock.now(), &mut tables.attachments);
        let is_unheld = holds.iter().all(|hold| hold.key != key || hold.has_lapsed(now));
        match is_unheld {
            true => keys.retain(|_, it| *it != key),
            false => holds.retain(|hold| hold.key != key || !hold.has_lapsed(now)),
        }
        Ok(is_unheld)
    }

    async fn forget(&self, key: String) -> Stored<()> {
        self.0.lock().attachments.holds.retain(|hold| hold.key != key);
        Ok(())
    }

    async fn put_bytes(&self, key: &str, data: &[u8]) -> Stored<()> {
        self.0.lock().attachments.bytes.insert(key.to_owned(), data.to_vec());
        Ok(())
    }

    async fn bytes(&self, key: &str) -> Stored<Option<Vec<u8>>> {
        Ok(self.0.lock().attachments.bytes.get(key).cloned())
    }

    async fn delete_bytes(&self, key: &str) -> Stored<()> {
        self.0.lock().attachments.bytes.remove(key);
        Ok(())
    }
}
