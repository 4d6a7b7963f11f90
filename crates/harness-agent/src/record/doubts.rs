use std::{collections::HashSet, sync::Arc};

use super::{Envelope, ErrorCode, Execution};

/// The writes of a session that may or may not have happened, by capability and input hash.
#[derive(Clone, Default)]
pub(crate) struct Doubts(Arc<HashSet<(String, String)>>);

impl Doubts {
    pub(crate) fn note(&mut self, execution: Option<&Execution>, result: &Envelope) {
        use ErrorCode::{Cancelled, OutcomeUnknown, Timeout};

        // A cancellation that came before the handler is the one of these that is retryable.
        if let (Some(execution), Envelope::Error { error }) = (execution, result)
            && !execution.side_effect.is_read_only()
            && matches!(error.code, Timeout | Cancelled | OutcomeUnknown)
            && !error.retryable
        {
            let call = (execution.capability_id.clone(), execution.input_hash.clone());
            Arc::make_mut(&mut self.0).insert(call);
        }
    }

    pub(crate) fn contains(&self, capability_id: &str, input_hash: &str) -> bool {
        !self.0.is_empty() && self.0.contains(&(capability_id.to_owned(), input_hash.to_owned()))
    }
}
