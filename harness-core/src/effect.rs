use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;

use crate::{
    dispatch_leases::DispatchLeases,
    error::{Error, Fault, discard},
    graph::Undo,
    lease::Owner,
    runtime::Runtime,
};

/// A handle on something registered. Dropping it changes nothing: the effect then lasts until its
/// plugin unloads.
pub struct Effect {
    runtime: Arc<Runtime>,
    parts: Vec<(Arc<Owner>, u64)>,
}

impl Effect {
    pub(crate) fn new(runtime: Arc<Runtime>, owner: Arc<Owner>, id: u64) -> Self {
        Self { runtime, parts: vec![(owner, id)] }
    }

    /// One handle for two effects of the same kernel.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self
    }

    /// Undoes the effect now, unless its plugin's unload has done or is doing so.
    ///
    /// A registration is out of sight when this returns. Await the result to wait for a cleanup,
    /// or for a service's dependents to unload. Unlike an unload, it does not wait for leases.
    pub fn undo(self) -> Undoing {
        let Self { runtime, parts } = self;
        let taken: Vec<_> = runtime.update(|graph| {
            let taken = parts.into_iter().rev().filter_map(|(owner, id)| {
                // The token keeps an unload from overtaking this cleanup.
                Some((graph.take_effect(&owner, id)?, owner.users.token(), owner))
            });
            taken.collect()
        });
        let has_dependents = taken.iter().any(|(undo, ..)| {
            let provision = undo.registration().and_then(|each| each.as_provision());
            provision.is_some_and(|provision| !provision.dependents.is_empty())
        });
        let limit = runtime.timeouts.cleanup;
        let task = runtime.spawn(async move {
            let mut faults = Vec::new();
            for (undo, _undoing, owner) in taken {
                match undo {
                    Undo::Run(cleanup) => faults.extend(cleanup.run(&owner, limit).await.err()),
                    Undo::Withdraw(registration) => {
                        if let Some(provision) = registration.as_provision() {
                            provision.dependents.close();
                            provision.dependents.wait().await;
                        }
                        discard(registration);
                    }
                }
            }
            faults
        });
        let faults = async { task.await.unwrap_or_default() };
        if has_dependents { Undoing::after_drain(faults) } else { Undoing(Box::pin(faults)) }
    }
}

impl fmt::Debug for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Effect").finish_non_exhaustive()
    }
}

/// An undo, disposal or drain that is under way, and finishes whether or not this is awaited.
/// It fails with [`Error::Cleanup`], which lists every cleanup that failed.
pub struct Undoing(BoxFuture<'static, Vec<Fault>>);

impl Undoing {
    /// For work that waits for some plugin's calls, of which the awaiting code may be one.
    pub(crate) fn after_drain(faults: impl Future<Output = Vec<Fault>> + Send + 'static) -> Self {
        Self(Box::pin(async {
            let _suspension = DispatchLeases::suspend();
            faults.await
        }))
    }
}

impl Future for Undoing {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let faults = std::task::ready!(self.0.as_mut().poll(cx));
        Poll::Ready(if faults.is_empty() { Ok(()) } else { Err(Error::Cleanup(faults)) })
    }
}

impl fmt::Debug for Undoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Undoing").finish_non_exhaustive()
    }
}
