use std::sync::Arc;

use serde::Serialize;

/// Which plugin, at which revision, a fiber belongs to.
///
/// Whoever mounts a plugin assigns it with [`Mount::identity`](crate::Mount::identity). The plugin
/// and all its children read it and cannot change it, and everything they register carries it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct PluginIdentity {
    id: Arc<str>,
    revision: Arc<str>,
}

impl PluginIdentity {
    /// An identity to assign.
    pub fn new(id: impl Into<Arc<str>>, revision: impl Into<Arc<str>>) -> Self {
        Self { id: id.into(), revision: revision.into() }
    }

    /// The plugin's id, the same in every revision.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What tells this code from other versions of the plugin.
    pub fn revision(&self) -> &str {
        &self.revision
    }
}
