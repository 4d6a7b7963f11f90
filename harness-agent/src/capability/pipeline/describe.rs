//! What an actor is offered. It is a convenience: the pipeline checks each call all the same.

use std::{ops::Deref, sync::Arc};

use serde::Serialize;
use tokio::time::timeout;
use wildmatch::WildMatch;

use super::{Pipeline, trail::audit_record};
use crate::{
    audit,
    capability::{
        catalog, context, decision::Ruling, handler::Call, info::CapabilityInfo, policy::Attempt,
    },
    guards::consistently,
    model::ToolDefinition,
    record::{AuditKind, AuditRecord, CallError, Phase},
    scope::Scope,
};

/// Selects capabilities. The default selects all that are global.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    ids: Option<Vec<WildMatch>>,
    tags: Option<Vec<String>>,
    scope: Scope,
    front: Option<String>,
}

impl Filter {
    /// Only those whose id fits one of these, in which `*` stands for any run of characters.
    pub fn ids(self, globs: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { ids: Some(globs.into_iter().map(|g| WildMatch::new(g.as_ref())).collect()), ..self }
    }

    /// Only those that have one of these tags.
    pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tags: Some(tags.into_iter().map(Into::into).collect()), ..self }
    }

    /// Lists them as they are seen from `scope`.
    pub fn scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Lists those that are [behind](crate::Capability::behind) this front, and no others.
    pub fn behind(self, front: impl Into<String>) -> Self {
        Self { front: Some(front.into()), ..self }
    }

    /// Whether the ids and tags select this capability.
    pub fn matches(&self, capability: &CapabilityInfo) -> bool {
        self.ids.as_ref().is_none_or(|globs| globs.iter().any(|glob| glob.matches(&capability.id)))
            && self
                .tags
                .as_ref()
                .is_none_or(|tags| tags.iter().any(|t| capability.tags.contains(t)))
    }

    pub(crate) fn seen_from(&self) -> &Scope {
        &self.scope
    }
}

/// A capability as one actor is offered it. It dereferences to its [`CapabilityInfo`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    #[serde(flatten)]
    info: Arc<CapabilityInfo>,
    requires_approval: bool,
    #[serde(skip)]
    pub(crate) definition: Arc<ToolDefinition>,
}

impl Listing {
    /// Whether every call needs approval. If not, a policy may still demand it for some inputs.
    pub fn requires_approval(&self) -> bool {
        self.requires_approval
    }
}

impl Deref for Listing {
    type Target = CapabilityInfo;

    fn deref(&self) -> &CapabilityInfo {
        &self.info
    }
}

impl Pipeline {
    /// In order of tool name.
    pub(crate) async fn describe(
        &self,
        call: Call,
        filter: &Filter,
    ) -> Result<Vec<Listing>, CallError> {
        let (listings, record) = self.offer(call, filter).await?;
        audit::record(&self.ctx, record);
        Ok(listings)
    }

    /// Like [`describe`](Self::describe), and leaves the record of a success to the caller, who
    /// knows whether the listing is news.
    pub(crate) async fn offer(
        &self,
        mut call: Call,
        filter: &Filter,
    ) -> Result<(Vec<Listing>, AuditRecord), CallError> {
        let limit = self.settings.hook_timeout;
        let listed = async {
            context::build(&self.ctx, &mut call, limit).await?;
            timeout(limit, self.list(&call, filter))
                .await
                .map_err(|_| CallError::policy_failed())?
        };
        let listed = listed.await;
        let count = listed.as_ref().map_or(0, Vec::len) as u64;
        let record =
            AuditRecord { count: Some(count), ..audit_record(AuditKind::Discovered, &call) };
        match listed {
            Ok(listings) => Ok((listings, record)),
            Err(error) => {
                audit::record(&self.ctx, AuditRecord { code: Some(error.code), ..record });
                Err(error)
            }
        }
    }

    async fn list(&self, call: &Call, filter: &Filter) -> Result<Vec<Listing>, CallError> {
        let (snapshot, policies) =
            consistently(&self.ctx, |snapshot| Some((snapshot.clone(), self.policies(snapshot)?)));
        let mut policies = policies.map_err(|denial| denial.error)?;
        policies.retain(|policy| policy.runs_in(Phase::Discovery));
        let exposed = catalog::visible(&snapshot, &filter.scope, call.surface);
        let candidates: Vec<_> =
            exposed.filter(|it| it.front == filter.front && filter.matches(&it.info)).collect();
        let Some(first) = candidates.first() else { return Ok(Vec::new()) };

        let (call, capability) = (call.clone(), Arc::clone(&first.info));
        let mut attempt = Attempt { call, capability, input: None, phase: Phase::Discovery };
        let mut listings = Vec::with_capacity(candidates.len());
        for candidate in candidates {
            attempt.capability = Arc::clone(&candidate.info);
            let mut ruling = Ruling::Allow;
            for policy in &policies {
                let decided = policy.judge(&attempt, false).await.unwrap_or_default();
                ruling = ruling.and(decided, Phase::Discovery);
            }
            for policy in candidate.policies.iter().filter(|own| own.runs_in(Phase::Discovery)) {
                let decided = policy.judge(&attempt, false).await.unwrap_or_default();
                ruling = ruling.and(decided, Phase::Discovery);
            }
            let requires_approval = match ruling {
                Ruling::Allow => candidate.info.approval.is_some(),
                Ruling::Approval(_) => !candidate.ignores_demands,
                Ruling::Hide | Ruling::Failed | Ruling::Deny(_) => continue,
            };
            let (info, definition) =
                (Arc::clone(&candidate.info), Arc::clone(&candidate.definition));
            listings.push(Listing { info, requires_approval, definition });
        }
        Ok(listings)
    }
}
