use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{catalog::Target, forward::Forwarded, handler::Call};
use crate::{
    record::{Doubts, Execution},
    scope::Scope,
};

/// A call on its way into the pipeline.
pub(crate) struct Request {
    pub(crate) target: Target,
    pub(crate) scope: Scope,
    /// Text that did not parse is carried this far, so that only a visible capability reports it.
    pub(crate) input: Result<Arc<Value>, String>,
    pub(crate) call: Call,
    /// The writes of its session that may or may not have happened.
    pub(crate) doubts: Option<Doubts>,
    pub(crate) grant: Option<Grant>,
    /// An earlier start of this same execution, which has no result.
    pub(crate) repeats: Option<Execution>,
    pub(crate) forwarded: Option<Forwarded>,
}

/// What an approver has allowed.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) approval_id: Arc<str>,
    pub(crate) types: BTreeSet<String>,
    pub(crate) revision: Option<Arc<str>>,
    pub(crate) preview_hash: Option<Arc<str>>,
}

impl Request {
    pub(crate) fn new(
        target: Target,
        scope: Scope,
        input: Result<Arc<Value>, String>,
        mut call: Call,
    ) -> Self {
        call.scope = scope.clone();
        Self {
            target,
            scope,
            input,
            call,
            doubts: None,
            grant: None,
            repeats: None,
            forwarded: None,
        }
    }

    /// Makes it another try at an execution that started and has no result.
    pub(crate) fn repeating(mut self, first: Execution) -> Self {
        self.call.execution_id = first.id.as_str().into();
        Self { repeats: Some(first), ..self }
    }

    pub(crate) fn parse(arguments: &str) -> Result<Arc<Value>, String> {
        crate::json::parse_foreign(arguments.as_bytes())
            .map_err(|error| format!("not valid JSON: {error}"))
    }

    /// Whether an earlier start may have had its effect, which no refusal may hide.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.repeats.as_ref().is_some_and(|first| !first.side_effect.is_read_only())
    }
}
