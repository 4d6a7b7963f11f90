//! Event keys, one type for each mode, and the listeners behind them.

use std::{collections::BTreeMap, fmt, marker::PhantomData, sync::Arc, vec};

use futures::future::BoxFuture;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{
    dispatch_leases::DispatchLeases,
    error::{BoxError, Cause, Error, Fault},
    layer::{Layer, Registration},
    lease::{Owner, Rank},
};

macro_rules! event_key {
    ($(#[$doc:meta])* $mode:ident<$($type:ident),+>) => {
        $(#[$doc])*
        pub struct $mode<$($type),+> {
            pub(crate) name: &'static str,
            types: PhantomData<fn($($type),+)>,
        }

        impl<$($type),+> $mode<$($type),+> {
            /// The name, the mode and the types together identify the event.
            pub const fn new(name: &'static str) -> Self {
                Self { name, types: PhantomData }
            }
        }

        impl<$($type),+> fmt::Debug for $mode<$($type),+> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($mode)).field(&self.name).finish()
            }
        }
    };
}

event_key! {
    /// An event whose synchronous observers are called in order.
    ///
    /// The key fixes the mode, so dispatching it in another does not compile:
    ///
    /// ```compile_fail,E0308
    /// const TICK: harness_core::Emit<u32> = harness_core::Emit::new("tick");
    /// async fn tick(ctx: harness_core::Context) {
    ///     ctx.parallel(&TICK, 1).await;
    /// }
    /// ```
    Emit<P>
}
event_key! {
    /// An event whose listeners all start at once, and are all awaited.
    Parallel<P>
}
event_key! {
    /// An event whose listeners are awaited in order, until one answers with an `R`.
    Serial<P, R>
}
event_key! {
    /// An event whose listeners each wrap the [`Next`] one, turning a `P` into an `R`.
    ///
    /// ```
    /// use harness_core::{Kernel, Waterfall};
    ///
    /// const PRICE: Waterfall<u32, u32> = Waterfall::new("price");
    ///
    /// # #[tokio::main] async fn main() -> Result<(), harness_core::Error> {
    /// let kernel = Kernel::new();
    /// kernel.on_waterfall(&PRICE, |count, next| async move { Ok(next.run(count).await? - 5) })?;
    /// assert_eq!(kernel.waterfall(&PRICE, 3, |count| async move { count * 10 }).await?, 25);
    /// # Ok(()) }
    /// ```
    Waterfall<P, R>
}

type Reply<T> = BoxFuture<'static, Result<T, BoxError>>;
pub(crate) type Observer<P> = dyn Fn(&P) + Send + Sync;
pub(crate) type Responder<P, R> = dyn Fn(Arc<P>) -> Reply<R> + Send + Sync;
pub(crate) type Wrapper<P, R> = dyn Fn(P, Next<P, R>) -> Reply<R> + Send + Sync;

/// The owner's rank, then the order of registration.
type Position = (Rank, u64);
pub(crate) type Listeners<F> = BTreeMap<Position, Arc<Listener<F>>>;

pub(crate) struct Listener<F: ?Sized> {
    position: Position,
    pub(crate) callback: Callback<F>,
    /// Makes holding a table a lease on all its listeners, so `emit` pays nothing for each.
    _call: TaskTrackerToken,
}

impl<F: ?Sized> Listener<F> {
    pub(crate) fn new(id: u64, callback: Callback<F>) -> Self {
        let owner = &callback.owner;
        Self { position: (Arc::clone(&owner.rank), id), _call: owner.calls.token(), callback }
    }
}

impl<F: ?Sized + Send + Sync + 'static> Registration for Arc<Listener<F>> {
    fn label(&self) -> String {
        format!("listener `{}`", self.callback.event)
    }

    fn holder<'a>(&self, _: &'a Layer) -> Option<&'a Arc<Owner>> {
        None
    }

    fn publish(&self, layer: &mut Layer) {
        layer.listeners.edit(self.callback.event, |listeners: &mut Listeners<F>| {
            listeners.insert(self.position.clone(), Arc::clone(self));
        });
    }

    fn withdraw(&self, layer: &mut Layer) {
        layer.listeners.edit(self.callback.event, |listeners: &mut Listeners<F>| {
            listeners.remove(&self.position);
        });
    }
}

pub(crate) struct Callback<F: ?Sized> {
    pub(crate) event: &'static str,
    pub(crate) owner: Arc<Owner>,
    pub(crate) function: Arc<F>,
}

impl<F: ?Sized> Callback<F> {
    pub(crate) fn fault(&self, cause: Cause) -> Fault {
        Fault { fiber: self.owner.name.to_string(), label: self.event.to_owned(), cause }
    }
}

impl<F: ?Sized> Clone for Callback<F> {
    fn clone(&self) -> Self {
        let (owner, function) = (Arc::clone(&self.owner), Arc::clone(&self.function));
        Self { event: self.event, owner, function }
    }
}

/// One listener's part in one asynchronous dispatch.
pub(crate) struct Call<F: ?Sized> {
    pub(crate) callback: Callback<F>,
    pub(crate) leases: Arc<DispatchLeases>,
    pub(crate) index: usize,
}

impl<F: ?Sized> Call<F> {
    /// Runs the listener until it ends, panics or passes its plugin's drain deadline.
    pub(crate) async fn run<T>(&self, call: impl FnOnce(&F) -> Reply<T>) -> Result<T, Fault> {
        let Self { callback, leases, index } = self;
        // A failure rather than a skip: the listener might have refused what is being asked.
        if !leases.admits(*index) {
            return Err(callback.fault(Cause::Cancelled));
        }
        let outcome = tokio::select! {
            biased;
            outcome = Cause::catch(async { call(&callback.function).await }) => outcome,
            () = callback.owner.overdue.cancelled() => Err(Cause::Cancelled),
        };
        outcome.map_err(|cause| callback.fault(cause))
    }
}

/// The rest of a [`Waterfall`]. A listener that drops it unused replaces all that follows.
pub struct Next<P, R> {
    pub(crate) listeners: vec::IntoIter<Call<Wrapper<P, R>>>,
    pub(crate) last: Box<dyn FnOnce(P) -> BoxFuture<'static, R> + Send>,
}

impl<P: Send + 'static, R: Send + 'static> Next<P, R> {
    /// Runs the remaining listeners, then the caller's last step.
    pub async fn run(mut self, payload: P) -> Result<R, Error> {
        let Some(listener) = self.listeners.next() else {
            return Ok((self.last)(payload).await);
        };
        listener.run(|wrap| wrap(payload, self)).await.map_err(|fault| {
            // A failure further in passes through unchanged, so that it names the real culprit.
            if let Cause::Error(error) = &fault.cause
                && let Some(inner @ Error::Listener(_)) = error.downcast_ref()
            {
                return inner.clone();
            }
            Error::Listener(vec![fault])
        })
    }
}

impl<P, R> fmt::Debug for Next<P, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("listeners", &self.listeners.len()).finish_non_exhaustive()
    }
}
