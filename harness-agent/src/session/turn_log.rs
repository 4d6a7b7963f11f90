//! What plugins add to a running turn's commits.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;

use super::state::{SessionState, States, entry_of, storable};
use crate::{error::Error, record::LogEvent, store::CounterUpdate};

/// For one commit.
const MAX_ADDITIONS: usize = 1000;

/// A plugin's way into the log of a running turn. Hooks have it in
/// [`TurnInfo::log`](crate::TurnInfo::log), and handlers in [`Call::log`](crate::Call::log).
///
/// What is added here is stored in the transaction that logs the request, the answer or the result
/// that the hook or handler was run for, so a crash keeps both or neither. The exception is
/// `POST_EXECUTE` after a side effect, whose result waits for no hook and is stored first.
/// One transaction takes 1,000 additions, and a turn that has ended takes none.
///
/// ```
/// use harness_agent::hooks::POST_STEP;
///
/// let meter = harness_core::plugin("meter", |ctx| async move {
///     ctx.on_parallel(&POST_STEP, |step| async move {
///         let tokens = i64::try_from(step.answer.usage.output)?;
///         step.turn.log.count("output tokens", step.turn.actor.id(), tokens)?;
///         step.turn.log.emit("meter.used", &tokens)?;
///         Ok(())
///     })?;
///     Ok(())
/// });
/// ```
#[derive(Clone)]
pub struct TurnLog(Arc<Shared>);

struct Shared {
    states: States,
    /// `None` once the turn has ended.
    additions: Mutex<Option<Additions>>,
}

#[derive(Default)]
pub(super) struct Additions {
    pub(super) events: Vec<LogEvent>,
    pub(super) counts: Vec<CounterUpdate>,
}

impl TurnLog {
    pub(super) fn new(states: States) -> Self {
        Self(Arc::new(Shared { states, additions: Mutex::new(Some(Additions::default())) }))
    }

    /// The session's state, with all that has been appended so far.
    pub fn state<S: SessionState>(&self) -> Result<S, Error> {
        let additions = self.0.additions.lock();
        self.0.states.get(additions.iter().flat_map(|it| &it.events))
    }

    /// Appends an entry to the state `S`. No model or client sees it.
    pub fn append<S: SessionState>(&self, entry: &S::Entry) -> Result<(), Error> {
        let entry = entry_of::<S>(entry)?;
        self.0.states.learn::<S>();
        self.add(|additions| additions.events.push(entry))
    }

    /// Sends an [`EventKind::Plugin`](crate::EventKind::Plugin) to those who follow the session,
    /// once it is stored. As JSON, `data` has at most 1 MiB.
    pub fn emit(&self, name: &str, data: &impl Serialize) -> Result<(), Error> {
        let event = LogEvent::PluginEvent { name: name.to_owned(), data: storable(name, data)? };
        self.add(|additions| additions.events.push(event))
    }

    /// Adds `amount` to one of the [`Counters`](crate::Counters) that all sessions share.
    pub fn count(&self, namespace: &str, key: &str, amount: i64) -> Result<(), Error> {
        let update =
            CounterUpdate { namespace: namespace.into(), key: key.to_owned(), add: amount };
        self.add(|additions| additions.counts.push(update))
    }

    fn add(&self, add: impl FnOnce(&mut Additions)) -> Result<(), Error> {
        let why = match &mut *self.0.additions.lock() {
            None => "the turn has ended, and takes no more; use `Session::append`".to_owned(),
            Some(it) if it.events.len() + it.counts.len() >= MAX_ADDITIONS => {
                format!("plugins have added {MAX_ADDITIONS} things to one commit; add fewer")
            }
            Some(additions) => {
                add(additions);
                return Ok(());
            }
        };
        Err(Error::Invalid(why))
    }

    /// Drops what has been added since the last entry, and takes no more.
    pub(crate) fn discard(&self) {
        self.drain(true, drop);
    }

    /// Hands over what has been added. Nobody reads a state meanwhile, or they would miss it.
    pub(super) fn drain(&self, is_last: bool, record: impl FnOnce(Additions)) {
        let mut additions = self.0.additions.lock();
        let taken = if is_last { additions.take() } else { additions.as_mut().map(std::mem::take) };
        record(taken.unwrap_or_default());
    }
}

impl fmt::Debug for TurnLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TurnLog").finish_non_exhaustive()
    }
}
