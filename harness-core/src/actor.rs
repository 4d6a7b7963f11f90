use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Who is acting. An actor comes from authentication, never from a model.
///
/// ```
/// let ada = harness_core::Actor::user("ada").with_tenant("acme").with_roles(["chat"]);
/// assert!(ada.has_role("chat"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Actor {
    id: String,
    #[serde(default)]
    kind: ActorKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(default)]
    roles: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<String, Value>,
}

/// What sort of party an [`Actor`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ActorKind {
    /// A person.
    #[default]
    User,
    /// A program acting for itself.
    Service,
    /// A visitor whom the application admits without knowing who they are.
    Anonymous,
}

impl Actor {
    /// An actor with no tenant, roles or attributes.
    pub fn new(kind: ActorKind, id: impl Into<String>) -> Self {
        let id = id.into();
        Self { id, kind, tenant: None, roles: BTreeSet::new(), attributes: BTreeMap::new() }
    }

    /// A person.
    pub fn user(id: impl Into<String>) -> Self {
        Self::new(ActorKind::User, id)
    }

    /// Places the actor in a tenant. Having none is a tenant of its own.
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Sets its roles, in place of any that it had.
    #[must_use]
    pub fn with_roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roles = roles.into_iter().map(Into::into).collect();
        self
    }

    /// Sets an attribute that the application's own code can read back.
    #[must_use]
    pub fn with_attribute(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.attributes.insert(name.into(), value.into());
        self
    }

    /// The id, which with the tenant identifies the actor.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What sort of party this is.
    pub fn kind(&self) -> ActorKind {
        self.kind
    }

    /// The tenant, if it has one.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The roles, in alphabetical order.
    pub fn roles(&self) -> impl Iterator<Item = &str> {
        self.roles.iter().map(String::as_str)
    }

    /// Whether it has this role.
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.contains(role)
    }

    /// One attribute.
    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.get(name)
    }
}
