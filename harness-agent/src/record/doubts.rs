use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Envelope, Start};

/// The writes of a session that may or may not have happened, by capability and input hash.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Doubts(Arc<BTreeSet<(String, String)>>);

impl Doubts {
    pub(crate) fn note(&mut self, start: Option<&Start>, result: &Envelope) {
        if let Some(start) =
            start.filter(|it| !it.side_effect.is_read_only() && result.is_in_doubt())
        {
            let call = (start.capability_id.clone(), start.input_hash.clone());
            Arc::make_mut(&mut self.0).insert(call);
        }
    }

    pub(crate) fn contains(&self, capability_id: &str, input_hash: &str) -> bool {
        !self.0.is_empty() && self.0.contains(&(capability_id.to_owned(), input_hash.to_owned()))
    }
}
