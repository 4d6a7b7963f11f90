use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures::future::join_all;

use crate::{
    context::Context,
    dispatch_leases::DispatchLeases,
    effect::Effect,
    error::{BoxError, Cause, Error},
    event::{
        Call, Callback, Emit, Listener, Listeners, Next, Observer, Parallel, Responder, Serial,
        Waterfall, Wrapper,
    },
};

/// # Events
///
/// Listeners run in the order of the plugin tree (a parent, then its children, oldest first),
/// then in the order of registration; a replacement keeps its predecessor's place. A dispatch runs
/// on a snapshot and holds no lock, so a listener may emit, register or dispose.
///
/// A plugin's cleanups wait for the dispatches that include it, up to the drain deadline and except
/// while one of their listeners itself awaits an unload. A listener whose plugin was cleaned up in
/// either way is not started, and fails with [`Cause::Cancelled`].
impl Context {
    /// Observes an [`Emit`] event.
    pub fn on<P: 'static>(
        &self,
        event: &Emit<P>,
        listener: impl Fn(&P) + Send + Sync + 'static,
    ) -> Result<Effect, Error> {
        self.listen::<Observer<P>>(event.name, Arc::new(listener))
    }

    /// Calls each observer. One that panics is logged, and the rest still run.
    pub fn emit<P: 'static>(&self, event: &Emit<P>, payload: &P) {
        let Some(listeners) = self.listeners::<Observer<P>>(event.name) else { return };
        for callback in listeners.values().map(|listener| &listener.callback) {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (callback.function)(payload))) {
                tracing::error!("listener failed: {}", callback.fault(Cause::from_panic(&*panic)));
            }
        }
    }

    /// Listens to a [`Parallel`] event.
    pub fn on_parallel<P, F, Fut>(&self, event: &Parallel<P>, listener: F) -> Result<Effect, Error>
    where
        P: 'static,
        F: Fn(Arc<P>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.listen::<Responder<P, ()>>(event.name, Arc::new(move |p| Box::pin(listener(p))))
    }

    /// Starts all listeners and awaits them all. The error lists each that failed.
    pub async fn parallel<P: 'static>(&self, event: &Parallel<P>, payload: P) -> Result<(), Error> {
        let (calls, leases) = self.calls::<Responder<P, ()>>(event.name);
        let payload = Arc::new(payload);
        let calls = calls.iter().map(|each| each.run(|call| call(Arc::clone(&payload))));
        let outcomes = leases.hold(join_all(calls)).await;
        let faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        if faults.is_empty() { Ok(()) } else { Err(Error::Listener(faults)) }
    }

    /// Listens to a [`Serial`] event. Answering `None` passes it to the next listener.
    pub fn on_serial<P, R, F, Fut>(
        &self,
        event: &Serial<P, R>,
        listener: F,
    ) -> Result<Effect, Error>
    where
        P: 'static,
        R: 'static,
        F: Fn(Arc<P>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Option<R>, BoxError>> + Send + 'static,
    {
        self.listen::<Responder<P, Option<R>>>(event.name, Arc::new(move |p| Box::pin(listener(p))))
    }

    /// Awaits the listeners in order, and stops at the first answer or failure.
    pub async fn serial<P: 'static, R: 'static>(
        &self,
        event: &Serial<P, R>,
        payload: P,
    ) -> Result<Option<R>, Error> {
        let (calls, leases) = self.calls::<Responder<P, Option<R>>>(event.name);
        let payload = Arc::new(payload);
        let dispatch = async {
            for each in calls {
                match each.run(|call| call(Arc::clone(&payload))).await {
                    Ok(None) => {}
                    Ok(answer) => return Ok(answer),
                    Err(fault) => return Err(Error::Listener(vec![fault])),
                }
            }
            Ok(None)
        };
        leases.hold(dispatch).await
    }

    /// Listens to a [`Waterfall`] event, wrapping the listeners after it.
    pub fn on_waterfall<P, R, F, Fut>(
        &self,
        event: &Waterfall<P, R>,
        listener: F,
    ) -> Result<Effect, Error>
    where
        P: 'static,
        R: 'static,
        F: Fn(P, Next<P, R>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, BoxError>> + Send + 'static,
    {
        let wrapper: Arc<Wrapper<P, R>> = Arc::new(move |p, next| Box::pin(listener(p, next)));
        self.listen(event.name, wrapper)
    }

    /// Passes `payload` through the listeners to `last`, and the result back out through them.
    pub async fn waterfall<P, R, F, Fut>(
        &self,
        event: &Waterfall<P, R>,
        payload: P,
        last: F,
    ) -> Result<R, Error>
    where
        P: Send + 'static,
        R: Send + 'static,
        F: FnOnce(P) -> Fut + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
    {
        let (calls, leases) = self.calls::<Wrapper<P, R>>(event.name);
        let next = Next { listeners: calls.into_iter(), last: Box::new(|p| Box::pin(last(p))) };
        leases.hold(next.run(payload)).await
    }

    fn listen<F>(&self, event: &'static str, function: Arc<F>) -> Result<Effect, Error>
    where
        F: ?Sized + Send + Sync + 'static,
    {
        let id = self.0.runtime.next_id();
        let callback = Callback { event, owner: Arc::clone(&self.0.owner), function };
        self.add(id, Arc::new(Listener::new(id, callback)))
    }

    fn listeners<F>(&self, event: &'static str) -> Option<Arc<Listeners<F>>>
    where
        F: ?Sized + Send + Sync + 'static,
    {
        self.0.runtime.read().live.listeners.share(event)
    }

    /// The listeners apart from their table, whose leases a dispatch could not suspend.
    fn calls<F>(&self, event: &'static str) -> (Vec<Call<F>>, Arc<DispatchLeases>)
    where
        F: ?Sized + Send + Sync + 'static,
    {
        let table = self.listeners::<F>(event);
        let callbacks = || table.iter().flat_map(|table| table.values()).map(|each| &each.callback);
        let leases = DispatchLeases::new(callbacks().map(|callback| &callback.owner));
        let call = |(index, callback)| Call { callback, leases: Arc::clone(&leases), index };
        (callbacks().cloned().enumerate().map(call).collect(), leases)
    }
}
