use harness_core::Actor;

use crate::{
    Agent, AuditKind, AuditRecord, Error, EventId, Session, Surface, audit, error::new_id,
};

/// What an admin does with another's sessions.
#[derive(Clone, Copy, Debug)]
pub enum AdminAccess<'a> {
    /// Lists them.
    List,
    /// Reads the one with this id.
    Read(&'a str),
    /// Deletes the one with this id.
    Delete(&'a str),
}

/// Records that `admin` is about to use the sessions of `owner_id`, in its own tenant, and gives
/// the actor by which to open them. Whether it is an admin is for the caller to check.
pub fn as_admin(agent: &Agent, admin: &Actor, owner_id: &str, access: AdminAccess<'_>) -> Actor {
    let (kind, session_id) = match access {
        AdminAccess::List => (AuditKind::SessionRead, None),
        AdminAccess::Read(id) => (AuditKind::SessionRead, Some(id.into())),
        AdminAccess::Delete(id) => (AuditKind::SessionDeleted, Some(id.into())),
    };
    let record = AuditRecord::new(kind, new_id().into(), admin, Surface::Direct);
    let record = AuditRecord { session_id, owner: Some(owner_id.into()), ..record };
    audit::record(&agent.engine.pipeline.ctx, record);
    admin.tenant().into_iter().fold(Actor::user(owner_id), Actor::with_tenant)
}

/// Fails if `id` lies beyond the log as it was when `session` was opened, as an id from another
/// session may. Following from there would wait in silence.
pub fn check_event_id(session: &Session, id: EventId) -> Result<(), Error> {
    let unknown = || Error::Invalid(format!("this session has no event `{id}`"));
    (id.seq <= session.row.last_seq).then_some(()).ok_or_else(unknown)
}
