use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Envelope, Execution};

/// The writes of a session that may or may not have happened, by capability and input hash.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Doubts(Arc<BTreeSet<(String, String)>>);

impl Doubts {
    pub(crate) fn note(&mut self, execution: Option<&Execution>, result: &Envelope) {
        if let (Some(execution), Envelope::Error { error }) = (execution, result)
            && !execution.side_effect.is_read_only()
            && error.leaves_doubt()
        {
            let call = (execution.capability_id.clone(), execution.input_hash.clone());
            Arc::make_mut(&mut self.0).insert(call);
        }
    }

    pub(crate) fn contains(&self, capability_id: &str, input_hash: &str) -> bool {
        !self.0.is_empty() && self.0.contains(&(capability_id.to_owned(), input_hash.to_owned()))
    }
}
