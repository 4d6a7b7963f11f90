use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures::future::join_all;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{
    context::Context,
    effect::Effect,
    error::{BoxError, Cause, Error},
    event::{
        Callback, Emit, Listener, Listeners, Next, Observer, Parallel, Responder, Serial,
        Waterfall, Wrapper,
    },
    lease::DispatchLeases,
};

/// # Events
///
/// Listeners run in the order in which their plugins were mounted, then in the order of
/// registration; a replacement keeps its predecessor's place. A dispatch runs on a snapshot and
/// holds no lock, so a listener may emit, register or dispose.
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
        let (callbacks, leases) = self.callbacks::<Responder<P, ()>>(event.name);
        let payload = Arc::new(payload);
        let calls = callbacks.iter().map(|each| each.run(|call| call(Arc::clone(&payload))));
        let outcomes = DispatchLeases::hold(leases, join_all(calls)).await;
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
        let (callbacks, leases) = self.callbacks::<Responder<P, Option<R>>>(event.name);
        let payload = Arc::new(payload);
        DispatchLeases::hold(leases, async {
            for callback in callbacks {
                match callback.run(|call| call(Arc::clone(&payload))).await {
                    Ok(None) => {}
                    Ok(answer) => return Ok(answer),
                    Err(fault) => return Err(Error::Listener(vec![fault])),
                }
            }
            Ok(None)
        })
        .await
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
        let (callbacks, leases) = self.callbacks::<Wrapper<P, R>>(event.name);
        let next = Next { listeners: callbacks.into_iter(), last: Box::new(|p| Box::pin(last(p))) };
        DispatchLeases::hold(leases, next.run(payload)).await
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

    /// The callbacks apart from their leases, which an asynchronous dispatch may have to give up.
    fn callbacks<F>(&self, event: &'static str) -> (Vec<Callback<F>>, Vec<TaskTrackerToken>)
    where
        F: ?Sized + Send + Sync + 'static,
    {
        let listeners = self.listeners::<F>(event);
        let callbacks = listeners.iter().flat_map(|table| table.values()).map(|l| &l.callback);
        callbacks.map(|callback| (callback.clone(), callback.owner.calls.token())).unzip()
    }
}
