//! One timer for many open responses, so that an idle one needs none of its own.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use harness_core::Context;
use parking_lot::Mutex;
use tokio::time::sleep;

/// What a [`Patrol`] looks after.
pub(super) trait Patrolled: Sized + Send + Sync + 'static {
    /// The name of the patrol's task.
    const LABEL: &str;

    fn visit(all: Vec<Arc<Self>>) -> impl Future<Output = ()> + Send;
}

/// Visits its members once in each period, until they are dropped. It has a task only while it has
/// members.
pub(super) struct Patrol<T> {
    kernel: Context,
    period: Duration,
    members: Arc<Mutex<Vec<Weak<T>>>>,
}

impl<T: Patrolled> Patrol<T> {
    pub(super) fn new(kernel: &Context, period: Duration) -> Self {
        Self { kernel: kernel.clone(), period, members: Arc::default() }
    }

    pub(super) fn add(&self, member: T) -> Arc<T> {
        let (member, mut members) = (Arc::new(member), self.members.lock());
        members.push(Arc::downgrade(&member));
        // Spawning fails only after shutdown.
        if members.len() == 1 && self.kernel.spawn(T::LABEL, self.rounds()).is_err() {
            members.clear();
        }
        member
    }

    fn rounds(&self) -> impl Future<Output = ()> + use<T> {
        let (members, period) = (Arc::clone(&self.members), self.period);
        async move {
            loop {
                sleep(period).await;
                let mut alive = Vec::new();
                members.lock().retain(|it| it.upgrade().map(|it| alive.push(it)).is_some());
                if alive.is_empty() {
                    return;
                }
                T::visit(alive).await;
            }
        }
    }
}
