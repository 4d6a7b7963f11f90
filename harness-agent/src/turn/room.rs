//! What a worker holds of its host's limits: a place among the running turns, and memory.

use std::sync::Arc;

use harness_core::{Actor, Share};
use tokio::sync::OwnedMutexGuard;

use super::engine::Engine;
use crate::{error::Error, json, record::Input, session::History, settings::Settings};

pub(super) struct Room {
    place: Share,
    memory: Share,
    /// What `memory` was last asked to be.
    bytes: usize,
    overdraft: Option<OwnedMutexGuard<()>>,
}

/// A turn has been accepted, and must wait for a place or for so many bytes.
pub(super) struct NoRoom(pub(super) usize);

impl Room {
    /// For a new turn, which can still be refused.
    pub(super) fn take(engine: &Engine, actor: &Actor, input: &Input) -> Result<Self, Error> {
        engine.check_open()?;
        let place = engine.places.take(actor, 1).map_err(|it| Error::Busy { limit: it.limit })?;
        let bytes = json::cost(input.weight());
        let memory = engine.in_flight.take(actor, bytes).map_err(Error::overloaded)?;
        Ok(Self { place, memory, bytes, overdraft: None })
    }

    pub(super) fn empty(engine: &Engine, actor: &Actor) -> Self {
        let (place, memory) =
            (engine.places.empty_share(actor), engine.in_flight.empty_share(actor));
        Self { place, memory, bytes: 0, overdraft: None }
    }

    /// What a history costs a running turn, whose request to the model is a second copy of it, and
    /// has the bytes of its newest attachments.
    pub(super) fn cost_of(history: &History, settings: &Settings) -> usize {
        let sent =
            history.conversation.attachment_bytes.min(settings.attachment_limits().total_bytes);
        2 * history.bytes() + json::cost(sent)
    }

    /// Has a place and at least `bytes`, if they are free.
    pub(super) fn grow(&mut self, bytes: usize) -> Result<(), NoRoom> {
        let bytes = self.bytes.max(bytes);
        match self.overdraft {
            Some(_) => self.memory.force(bytes),
            None => self
                .place
                .resize(1)
                .and_then(|()| self.memory.resize(bytes))
                .map_err(|_| NoRoom(bytes))?,
        }
        self.bytes = bytes;
        Ok(())
    }

    pub(super) async fn wait(&mut self, NoRoom(bytes): NoRoom) {
        self.free_memory();
        if self.place.resize(1).is_err() {
            self.place.wait_for(1).await;
        }
        self.memory.wait_for(bytes).await;
        self.bytes = bytes;
    }

    /// Lets a cancelled turn end without waiting for room. One at a time does that on a host.
    pub(super) async fn overdraw(&mut self, engine: &Engine) {
        self.overdraft = Some(Arc::clone(&engine.overdraft).lock_owned().await);
    }

    /// Counts what a running turn has come to hold. It cannot stop for that, but new work can.
    pub(super) fn cover(&mut self, history: &History, settings: &Settings) {
        self.bytes = self.bytes.max(Self::cost_of(history, settings));
        self.memory.force(self.bytes);
    }

    pub(super) fn free_memory(&mut self) {
        (self.bytes, self.overdraft) = (0, None);
        self.memory.force(0);
    }

    pub(super) fn into_memory(self) -> Share {
        self.memory
    }
}
