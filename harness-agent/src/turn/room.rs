//! What a worker holds of its host's limits: a place among the running turns, and memory.

use harness_core::{Actor, Share};

use super::engine::Engine;
use crate::{error::Error, json, record::Input, session::History};

pub(super) struct Room {
    place: Share,
    memory: Share,
    /// What `memory` was last asked to be.
    bytes: usize,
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
        Ok(Self { place, memory, bytes })
    }

    pub(super) fn empty(engine: &Engine, actor: &Actor) -> Self {
        let (place, memory) =
            (engine.places.empty_share(actor), engine.in_flight.empty_share(actor));
        Self { place, memory, bytes: 0 }
    }

    /// What a history costs a running turn, whose request to the model is a second copy of it.
    pub(super) fn cost_of(history: &History) -> usize {
        2 * history.bytes()
    }

    /// Has a place and at least `bytes`, if they are free.
    pub(super) fn grow(&mut self, bytes: usize) -> Result<(), NoRoom> {
        let bytes = self.bytes.max(bytes);
        self.place.resize(1).and_then(|()| self.memory.resize(bytes)).map_err(|_| NoRoom(bytes))?;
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

    /// Counts what a running turn has come to hold. It cannot stop for that, but new work can.
    pub(super) fn cover(&mut self, history: &History) {
        self.bytes = self.bytes.max(Self::cost_of(history));
        self.memory.force(self.bytes);
    }

    pub(super) fn free_memory(&mut self) {
        self.bytes = 0;
        self.memory.force(0);
    }

    pub(super) fn into_memory(self) -> Share {
        self.memory
    }
}
