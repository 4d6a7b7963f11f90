//! How a session hears what became of its approval.

use std::sync::Arc;

use super::request::{Input, Queued};
use crate::{
    error::new_id,
    json,
    record::{Notice, Terms},
    store::{Host, NewTurn, Owner},
};

/// The inbox entry that carries `notice`, if the approval was asked for in a session.
pub(crate) fn follow_up(host: &Host, terms: &Terms, notice: Notice) -> Option<NewTurn> {
    let (session_id, route) = (terms.session_id.as_deref()?.to_owned(), terms.route.clone()?);
    let input = Input { notice: Some(notice), scope: terms.scope.clone(), ..Input::default() };
    let actor = Arc::unwrap_or_clone(Arc::clone(&terms.actor));
    Some(NewTurn {
        owner: Owner::of(&actor),
        session_id: session_id.clone(),
        title: String::new(),
        invocation_id: new_id(),
        turn_id: new_id(),
        fingerprint: String::new(),
        attached: false,
        request: json::encode(&Queued {
            accepted_by: Arc::clone(&host.id),
            actor,
            session_id,
            route,
            input,
        }),
    })
}
