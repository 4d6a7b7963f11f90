//! Who acts when there are no tokens, and who decides approvals.

use harness_host::{HarnessBuilder, prelude::*};

use crate::config::{Config, Rights};

/// The one user of a host that has no `[[token]]`, and of the terminal.
pub(crate) fn operator() -> Actor {
    Actor::user("operator").with_roles([
        roles::CHAT,
        roles::APPROVE,
        roles::WORKSPACE,
        roles::ADMIN,
    ])
}

/// The operator is alone, and so decides every approval.
pub(crate) fn operators_rights() -> ApprovalType {
    ApprovalType::fallback().allow_requester(true)
}

/// Who decides approvals that are stored.
pub(crate) fn with_rights(builder: HarnessBuilder, config: &Config) -> HarnessBuilder {
    if config.token.is_empty() {
        // Of a table, only `allow_edits` means anything to one who is alone.
        let editable = config.approval.iter().filter(|(_, rights)| rights.allow_edits);
        let editable = editable
            .map(|(name, _)| ApprovalType::new(name).allow_requester(true).allow_edits(true));
        return editable.fold(builder.plugin(operators_rights()), HarnessBuilder::plugin);
    }
    let builder = builder.plugin(current_actors(config));
    config.approval.iter().fold(
        builder,
        |builder, (name, Rights { roles, allow_requester, allow_edits })| {
            let rights = ApprovalType::new(name).roles(roles);
            builder.plugin(rights.allow_requester(*allow_requester).allow_edits(*allow_edits))
        },
    )
}

/// A stored approval or turn goes on as the actor that the file has now, not as it was then.
fn current_actors(config: &Config) -> ContextHook {
    // The operator has no token, but asks for approvals through `harness mcp`.
    let known: Vec<Actor> =
        config.token.iter().map(|it| it.actor.clone()).chain([operator()]).collect();
    ContextHook::new(move |call| {
        let stored = call.actor();
        let mut same =
            known.iter().filter(|it| (it.id(), it.tenant()) == (stored.id(), stored.tenant()));
        // Of several tokens for one actor, there is no telling which a changed one has become.
        let current = known
            .iter()
            .find(|it| *it == stored)
            .or_else(|| same.next().filter(|_| same.next().is_none()));
        let context = current.map(|actor| CallContext::new(()).with_actor(actor.clone()));
        std::future::ready(
            context.ok_or_else(|| HandlerError::unauthenticated("The actor's token is gone.")),
        )
    })
}
