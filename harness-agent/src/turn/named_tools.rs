//! Checks the names to which a request limits its turn.

use std::sync::Arc;

use super::{engine::Engine, request::TurnRequest};
use crate::{
    audit,
    capability::{Call, Filter},
    error::{Error, new_id},
    record::Surface,
    store::Owner,
    text::clip,
};

impl Engine {
    /// A misspelt name would leave the model without its tool, in silence.
    pub(super) async fn check_named_tools(&self, request: &TurnRequest) -> Result<(), Error> {
        let Some(names) = request.input.options.tools.as_ref().filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        let Err(refusal) = Box::pin(self.find_all(names, request)).await else { return Ok(()) };
        // A repeat must still get its result after a tool has gone.
        let Some(id) = &request.invocation_id else { return Err(refusal) };
        let known = self.store.backend.turn(&Owner::of(&request.actor), id).await?;
        known.map(drop).ok_or(refusal)
    }

    /// It looks only at what the actor is offered, so a hidden tool is refused like an unknown one.
    async fn find_all(&self, names: &[String], request: &TurnRequest) -> Result<(), Error> {
        let options = &request.input.options;
        let call = Call::new(Arc::new(request.actor.clone()), Surface::Agent, self.halt.clone());
        let session_id = Some(request.session_id.clone().unwrap_or_else(new_id).into());
        let call = Call { session_id, is_attended: !options.unattended, ..call };
        let filter = Filter::default().scope(options.scope.clone());
        let (offered, listing) = self.pipeline.offer(call, &filter).await?;

        let Some(name) = names.iter().find(|name| !offered.iter().any(|it| it.is_named(name)))
        else {
            return Ok(());
        };
        audit::record(&self.pipeline.ctx, listing);
        let name = clip(name, 200, "…");
        Err(Error::Invalid(format!("`tools` names {name:?}, which is none of your tools")))
    }
}
