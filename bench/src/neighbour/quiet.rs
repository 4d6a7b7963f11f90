//! The second tenant. It has a thread of its own, so the loud one's client does not delay it.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use harness_host::prelude::BoxError;
use tokio::{
    runtime,
    sync::{Mutex, MutexGuard},
    time::{sleep, timeout},
};

use crate::{binary::User, task::median};

const WARM_UP: Duration = Duration::from_millis(500);
const QUIET_TIME: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(30);

/// The tenant holds the lock during each of its rounds.
pub(super) struct Quiet(Arc<Mutex<Record>>);

#[derive(Default)]
pub(super) struct Record {
    turns: Vec<Duration>,
    errors: Vec<String>,
    is_stopped: bool,
}

impl Quiet {
    pub(super) fn start(user: User) -> Result<Self, BoxError> {
        let shared = Arc::new(Mutex::new(Record::default()));
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let record = Arc::clone(&shared);
        let rounds = async move {
            loop {
                let mut record = record.lock().await;
                if record.is_stopped {
                    break;
                }
                match timeout(PATIENCE, round(&user)).await.unwrap_or_else(|it| Err(it.into())) {
                    Ok(turn) => record.turns.push(turn),
                    Err(error) => record.errors.push(error.to_string()),
                }
            }
        };
        thread::spawn(move || runtime.block_on(rounds));
        Ok(Self(shared))
    }

    /// On the host as it is now.
    pub(super) async fn median_turn(&self) -> Result<Duration, BoxError> {
        sleep(WARM_UP).await;
        self.restart_timing().await;
        sleep(QUIET_TIME).await;
        self.0.lock().await.take_median()
    }

    /// Forgets its times so far, but not its errors.
    pub(super) async fn restart_timing(&self) {
        self.0.lock().await.turns.clear();
    }

    /// It does nothing until this is dropped.
    pub(super) async fn pause(&self) -> MutexGuard<'_, Record> {
        self.0.lock().await
    }

    /// Its median turn, and all the errors that it ever got.
    pub(super) async fn stop(&self) -> Result<(Duration, Vec<String>), BoxError> {
        let mut record = self.0.lock().await;
        record.is_stopped = true;
        Ok((record.take_median()?, record.errors.split_off(0)))
    }
}

impl Record {
    fn take_median(&mut self) -> Result<Duration, BoxError> {
        match self.turns.split_off(0) {
            turns if turns.is_empty() => {
                Err(format!("no turn ended: {:?}", self.errors.last()).into())
            }
            turns => Ok(median(turns)),
        }
    }
}

/// A turn, which is timed, a stream of its events, and a write that stays in flight for 10 ms.
async fn round(user: &User) -> Result<Duration, BoxError> {
    let start = Instant::now();
    let session = user.short_turn(None).await?;
    let turn = start.elapsed();
    let events = user.get(&format!("/api/v1/sessions/{session}/events")).send().await?;
    events.error_for_status()?.chunk().await?.ok_or("no events")?;
    User::success(user.call("p0.save", "{}")).await?;
    Ok(turn)
}
