use std::{collections::BTreeSet, sync::Arc};

use harness_core::Share;
use serde_json::Value;

use crate::{
    capability::{catalog::Target, handler::Call},
    record::{Correction, Doubts, Forwarding, Start, Terms},
    scope::Scope,
};

/// A call on its way into the pipeline.
pub(crate) struct Request {
    pub(crate) target: Target,
    /// Text that did not parse is carried this far, so that only a visible capability reports it.
    pub(crate) input: Result<Arc<Value>, String>,
    pub(crate) call: Call,
    pub(crate) forwarding: Forwarding,
    /// The writes of its session that may or may not have happened.
    pub(crate) doubts: Option<Doubts>,
    pub(crate) grant: Option<Grant>,
    /// An earlier start of this same execution, which has no result.
    pub(crate) repeats: Option<Start>,
    /// The memory for its input, unless its caller holds that.
    pub(crate) memory: Option<Share>,
}

/// What an approver has allowed.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(super) approval_id: Arc<str>,
    pub(super) types: BTreeSet<String>,
    pub(super) revision: Option<Arc<str>>,
    pub(super) preview_hash: Option<Arc<str>>,
    pub(super) is_corrected: bool,
}

impl Request {
    pub(crate) fn new(
        target: Target,
        scope: Scope,
        input: Result<Arc<Value>, String>,
        call: Call,
    ) -> Self {
        let (call, forwarding) = (Call { scope, ..call }, Forwarding::default());
        let (doubts, grant, repeats, memory) = Default::default();
        Self { target, input, call, forwarding, doubts, grant, repeats, memory }
    }

    pub(crate) fn weight(&self) -> usize {
        self.input.as_deref().map_or(0, crate::json::weight)
    }

    /// Makes it the call that the approval `id` has allowed on these `terms`.
    pub(crate) fn approved(self, id: &str, terms: &Terms, correction: Option<&Correction>) -> Self {
        let Terms { types, revision, preview_hash, capability_id, .. } = terms.clone();
        let (approval_id, is_corrected) = (id.into(), correction.is_some());
        Self {
            target: Target::Id(capability_id.to_string()),
            input: correction.map_or(self.input, |it| Ok(Arc::clone(&it.input))),
            grant: Some(Grant { approval_id, types, revision, preview_hash, is_corrected }),
            ..self
        }
    }

    /// Makes it another try at an execution that has no result, if that has started.
    pub(crate) fn repeating(mut self, first: Option<Start>) -> Self {
        if let Some(first) = &first {
            self.call.execution_id = first.id.as_str().into();
        }
        Self { repeats: first, ..self }
    }
}
