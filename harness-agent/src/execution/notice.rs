//! The inbox's row for what no caller has asked for under an id: a resolution, or a note.

use crate::{
    error::new_id,
    json,
    record::Queued,
    store::{NewTurn, Owner, TurnKind},
};

impl NewTurn {
    pub(crate) fn notice(queued: &Queued) -> Self {
        let is_note = queued.input.item.note().is_some();
        Self {
            owner: Owner::of(&queued.actor),
            session_id: queued.session_id.clone(),
            title: String::new(),
            invocation_id: new_id(),
            turn_id: new_id(),
            fingerprint: String::new(),
            attached: false,
            ticket: None,
            kind: if is_note { TurnKind::Note } else { TurnKind::Notice },
            request: json::encode(queued),
        }
    }
}
