//! Counting the memory of calls and stored executions, before it is spent.

use std::sync::Arc;

use harness_core::{Actor, Share};

use super::{Executor, stored::Execution};
use crate::{
    capability::{Request, Verdict},
    error::Error,
    json,
    record::{CallError, Terms},
    store::{ExecutionRow, Lookup, Stored},
};

/// Work that is under way is not refused a call of up to this cost. New work gives way instead.
const ORDINARY_COST: usize = 512 << 10;

impl Executor {
    /// Authorizes a call that a model or a handler makes, if there is memory for its input.
    pub(crate) async fn admit(&self, mut request: Request) -> Verdict {
        let mut memory = self.in_flight.empty_share(&request.call.actor);
        let cost = json::cost(request.weight());
        // A refusal would leave in doubt a call that could be run again.
        if cost <= ORDINARY_COST || request.repeats.is_some() {
            memory.force(cost);
        } else if let Err(refusal) = memory.resize(cost) {
            let error = CallError::overloaded(refusal);
            return Verdict::Denied(self.pipeline.deny(&request, error, "overloaded"));
        }
        request.memory = Some(memory);
        self.pipeline.authorize(request).await
    }

    /// A row of a list, which may have left its payload out. `None` if it has gone since.
    pub(crate) async fn with_payload(&self, row: ExecutionRow) -> Stored<Option<ExecutionRow>> {
        match row.payload {
            Some(_) => Ok(Some(row)),
            None => self.store.backend.execution(Lookup::Id(&row.id)).await,
        }
    }

    /// Finds an execution whose terms `is_visible`, and opens it as [`open_for`](Self::open_for) does.
    /// `more_weight` is that of what the reader brings to it.
    pub(super) async fn find_for(
        self: &Arc<Self>,
        reader: Option<&Actor>,
        by: Lookup<'_>,
        more_weight: usize,
        is_visible: impl Fn(&Terms) -> bool,
    ) -> Result<Option<Execution>, Error> {
        let while_reading = self.take_for(reader, more_weight)?;
        let found = self.store.backend.execution(by).await?;
        drop(while_reading);
        match found {
            Some(row) if is_visible(&row.read_terms()?) => {
                let weight = row.weight() + more_weight;
                self.open_for(reader, row, weight).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Opens `row`, and holds the memory for `weight` until it is dropped. A `reader` may be refused
    /// that. The host's own work never is, and counts against whoever made the call.
    pub(super) async fn open_for(
        self: &Arc<Self>,
        reader: Option<&Actor>,
        row: ExecutionRow,
        weight: usize,
    ) -> Result<Execution, Error> {
        let (executor, taken) = (Arc::clone(self), self.take_for(reader, weight)?);
        if let Some(memory) = &taken {
            memory.pace().await;
        }
        let open = move || {
            let mut execution = executor.open(row)?;
            execution.memory = Some(taken.unwrap_or_else(|| {
                let mut memory = executor.in_flight.empty_share(&execution.terms.actor);
                memory.force(json::cost(weight));
                memory
            }));
            Ok(execution)
        };
        json::offload(weight, open).await
    }

    fn take_for(&self, reader: Option<&Actor>, weight: usize) -> Result<Option<Share>, Error> {
        let taken = reader.map(|reader| self.in_flight.take(reader, json::cost(weight)));
        taken.transpose().map_err(Error::overloaded)
    }
}

impl ExecutionRow {
    /// About the memory that it takes once it is opened.
    pub(super) fn weight(&self) -> usize {
        self.payload.as_deref().map_or(0, json::weigh_stored)
    }
}
