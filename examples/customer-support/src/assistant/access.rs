//! From the shop's users to Harness's actors, and back.

use futures::{FutureExt, future::BoxFuture};
use harness_host::prelude::*;

use crate::shop::{self, Database, Desk, Job};

pub(super) const STAFF: &str = "staff";
pub(super) const REFUND: &str = "refund";
pub(super) const MANAGER: &str = "manager";

/// Only the reads are offered to MCP clients.
pub(super) const WITH_MCP: [Surface; 3] = [Surface::Agent, Surface::Direct, Surface::Mcp];
pub(super) const WITHOUT_MCP: [Surface; 2] = [Surface::Agent, Surface::Direct];

/// The desk's user as Harness knows them. Their organisation is the tenant.
pub fn actor(Desk { user, .. }: &Desk) -> Actor {
    let roles: &[&str] = match user.job {
        Job::Courier => &[roles::CHAT],
        Job::Trainee => &[roles::CHAT, STAFF],
        Job::Agent => &[roles::CHAT, STAFF, REFUND],
        Job::Manager => &[roles::CHAT, STAFF, REFUND, MANAGER],
        Job::Operator => &[roles::CHAT, roles::ADMIN, roles::PLUGINS],
    };
    Actor::user(&user.id).with_tenant(&user.organisation_id).with_roles(roles.iter().copied())
}

/// Looks the user up before every call, since an approved one may run long after it was asked for.
pub(super) fn hook(database: Database) -> ContextHook {
    ContextHook::new(move |call| {
        let database = database.clone();
        async move {
            let desk = database.desk(call.actor().id()).await.map_err(|error| {
                tracing::error!("could not look a user up: {error}");
                // Any other error would use an approval up.
                HandlerError::transient("The shop's database is not answering.")
            })?;
            let desk = desk
                .filter(|desk| call.actor().tenant() == Some(&desk.user.organisation_id))
                .ok_or_else(|| HandlerError::forbidden("This account is closed."))?;
            let current = actor(&desk);
            Ok(CallContext::new(desk).with_actor(current))
        }
    })
}

/// Makes a handler of `work`. Its only way to the data is the caller's [`Desk`], so no input can
/// name another organisation.
pub(super) fn at_desk<I, O, Fut>(
    work: fn(Desk, I, Call) -> Fut,
) -> impl Fn(I, Call) -> BoxFuture<'static, Result<O, HandlerError>>
where
    Fut: Future<Output = Result<O, shop::Error>> + Send + 'static,
{
    move |input, call| {
        let working = call.context::<Desk>().cloned().map(|desk| work(desk, input, call));
        async {
            working.ok_or("the context hook is not mounted")?.await.map_err(|error| match error {
                shop::Error::Refused(reason) => HandlerError::public(reason),
                shop::Error::Database(private) => private.into(),
            })
        }
        .boxed()
    }
}
