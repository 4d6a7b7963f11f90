use std::time::Duration;

use tokio::sync::broadcast::{Receiver, error::RecvError};

use super::{Hint, Store};

/// How often to ask the store about what another process may have written, if nothing tells.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How often if hints do, and so only a lost one needs covering.
const SLOW_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// One listener's hints.
#[derive(Debug)]
pub(crate) struct Hints(Option<Receiver<Hint>>);

impl Store {
    /// The hints from now on.
    pub(crate) fn hints(&self) -> Hints {
        Hints(self.backend.hints())
    }
}

impl Hints {
    /// It never ends if the store passes no hints. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> Hint {
        if let Some(hints) = &mut self.0 {
            match hints.recv().await {
                Ok(hint) => return hint,
                Err(RecvError::Lagged(_)) => return Hint::Anything,
                Err(RecvError::Closed) => {}
            }
        }
        std::future::pending().await
    }

    pub(crate) fn poll_interval(&self) -> Duration {
        if self.0.is_some() { SLOW_POLL_INTERVAL } else { POLL_INTERVAL }
    }
}
