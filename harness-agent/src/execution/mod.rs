//! Making a call happen at most once, whatever crashes, and letting it wait.
//!
//! Every call goes through the one [`driver`], which stores its start before its handler and its
//! result before its caller hears it. A call that must outlive its caller is also [`stored`] as an
//! execution of its own: one that needs approval, has an idempotency key, or may be deferred.
//!
//! ```text
//! pending ---> ready ---> running ---> deferred
//!    |           |           |            |
//!    +-----------+-----------+------------+---> done
//! ```
//!
//! Each arrow is a compare-and-set, so of any number of hosts and people exactly one takes it.
//! `ready` and `running` are held under a lease, and the two waits end at a deadline. Both go by the
//! store's clock, and when one passes, any host goes on from the stored state.

mod approval;
mod deferred;
mod direct;
mod driver;
mod memory;
mod notice;
mod resume;
mod stored;

use std::{collections::HashSet, sync::Arc};

use harness_core::Budget;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::{approval::APPROVAL_REQUESTED, direct::CallRequest};
pub(crate) use self::{
    approval::check_decision,
    driver::{Finished, Ledger, drive},
    stored::{Execution, Origin},
};
use crate::{
    capability::Pipeline,
    session::Feeds,
    store::{Host, SessionLease, Store},
};

/// What one host's executions share.
pub(crate) struct Executor {
    pub(crate) pipeline: Pipeline,
    pub(crate) store: Store,
    pub(crate) host: Host,
    pub(crate) feeds: Feeds,
    /// The memory for all work in progress.
    pub(crate) in_flight: Budget,
    /// Stops running work, and leaves it for another host.
    pub(crate) halt: CancellationToken,
    /// Is handed the lease of a session whose inbox has just got news.
    pub(crate) work_on: Box<dyn Fn(SessionLease) + Send + Sync>,
    /// The executions that this host is running, which it need not take over from itself.
    pub(crate) running: Arc<Mutex<HashSet<i64>>>,
}
