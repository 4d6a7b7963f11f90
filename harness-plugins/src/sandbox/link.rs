//! Calling into a guest.

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures::future::{BoxFuture, OptionFuture};
use harness_agent::Call;
use harness_core::json::offload;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    room::{Room, TooLarge},
    runtime::Death,
    wire::{CallGuest, Refusal, Thrown, ToGuest, decode, encode},
};

/// How many messages may wait for a guest before it is given no more calls.
const MAX_BACKLOG: u64 = 8192;
/// Of the events that wait for a guest, past which it is told of no more.
const MAX_EVENT_BYTES: usize = 4 << 20;

pub(crate) type Performing = BoxFuture<'static, Result<Value, Refusal>>;

/// Does what a guest asks, or refuses.
pub(crate) trait Host: Send + Sync {
    /// Called in the order of the requests. The futures then overlap, and are dropped when the
    /// guest cancels them or ends.
    fn perform(self: Arc<Self>, op: &str, args: &RawValue) -> Result<Performing, Refusal>;

    /// Is offered each request first. What it does is never under way, so no burst is too long.
    fn perform_at_once(&self, _op: &str, _args: &RawValue) -> Option<Result<(), Refusal>> {
        None
    }
}

/// Why a call into a guest gave no value.
#[derive(Debug)]
pub(crate) enum Failure {
    Threw(Thrown),
    /// The guest ended with the call in flight.
    Died(Death),
    /// It waits, and has no timer or request that could wake it.
    Stuck,
    /// The guest had ended, and never saw the call.
    Gone,
    /// The guest is too far behind, and never saw the call.
    Busy,
    /// The guest never saw the call, and would have no room for it at any time.
    TooLarge(TooLarge),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Threw(thrown) => thrown.fmt(f),
            Self::Died(death) => death.thrown.fmt(f),
            Self::Stuck => f.write_str("it awaits a promise that will never settle"),
            Self::Gone => f.write_str("the script is not running"),
            Self::Busy => write!(f, "the script has {MAX_BACKLOG} messages waiting"),
            Self::TooLarge(fault) => fault.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

/// One run of a guest, shared by its callers and its driver.
pub(crate) struct Link {
    outbox: mpsc::UnboundedSender<String>,
    pub(super) sent: AtomicU64,
    pub(super) handled: AtomicU64,
    /// How often the guest has said that it is still computing.
    pub(super) heartbeats: AtomicU64,
    pub(super) stirred: Notify,
    room: Room,
    next_id: AtomicU64,
    events: Mutex<Events>,
    /// `None` once the guest has ended.
    open: Mutex<Option<Open>>,
}

#[derive(Default)]
struct Events {
    /// Each one's number among the messages, and its length.
    waiting: VecDeque<(u64, usize)>,
    bytes: usize,
}

#[derive(Default)]
struct Open {
    host: Option<Arc<dyn Host>>,
    calls: HashMap<u64, Waiter>,
    /// The call that is all the guest has to do.
    only_call: Option<u64>,
}

type Answer = Result<Box<RawValue>, Failure>;

struct Waiter {
    answer: oneshot::Sender<Answer>,
    on_behalf_of: Option<Call>,
    ended: Option<(CancellationToken, DropGuard)>,
}

/// Tells the guest when nobody waits for a call any more.
struct InFlight<'a>(&'a Link, u64);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if self.0.take(self.1).is_some() {
            self.0.send(&ToGuest::Abort { id: self.1 });
        }
    }
}

impl Link {
    pub(super) fn new(outbox: mpsc::UnboundedSender<String>, heap_bytes: usize) -> Self {
        let [sent, handled, heartbeats, next_id] = Default::default();
        let open = Mutex::new(Some(Open::default()));
        Self {
            outbox,
            sent,
            handled,
            heartbeats,
            stirred: Notify::new(),
            room: Room::new(heap_bytes),
            next_id,
            events: Mutex::default(),
            open,
        }
    }

    /// Until this, all the guest's requests are refused.
    pub(crate) fn serve(&self, host: Arc<dyn Host>) {
        if let Some(open) = &mut *self.open.lock() {
            open.host = Some(host);
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.open.lock().is_some()
    }

    /// Runs the guest's handler `to`. A `call` lends the handler its identity and its cancellation.
    pub(crate) async fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        to: &str,
        args: &(impl Serialize + Sync),
        call: Option<&Call>,
    ) -> Result<T, Failure> {
        self.exchange(self.next_id.fetch_add(1, Relaxed), to, args, call).await
    }

    /// Like [`call`](Self::call) while nothing else calls in, which lets it fail at once if the
    /// guest comes to wait for nothing.
    pub(crate) async fn call_alone<T: DeserializeOwned + Send + 'static>(
        &self,
        to: &str,
        args: &(impl Serialize + Sync),
    ) -> Result<T, Failure> {
        let id = self.next_id.fetch_add(1, Relaxed);
        self.open.lock().as_mut().ok_or(Failure::Gone)?.only_call = Some(id);
        self.exchange(id, to, args, None).await
    }

    async fn exchange<T: DeserializeOwned + Send + 'static>(
        &self,
        id: u64,
        to: &str,
        args: &(impl Serialize + Sync),
        call: Option<&Call>,
    ) -> Result<T, Failure> {
        let line = encode(&CallGuest { id: Some(id), to, args });
        let bytes = self.room.measure(&line).map_err(Failure::TooLarge)?;
        let _reserved = tokio::select! {
            biased;
            reserved = self.room.reserve(bytes) => reserved,
            Some(()) = OptionFuture::from(call.map(Call::cancelled)) => return Err(Failure::Gone),
        };
        if self.backlog() >= MAX_BACKLOG {
            return Err(Failure::Busy);
        }
        let (answer, mut answered) = oneshot::channel();
        {
            // Sent under the lock, so that a waiter is never seen with nothing on its way.
            let mut open = self.open.lock();
            let waiter = Waiter { answer, on_behalf_of: call.cloned(), ended: None };
            open.as_mut().ok_or(Failure::Gone)?.calls.insert(id, waiter);
            self.send_line(line);
        }
        let _in_flight = InFlight(self, id);
        let answer = match call {
            None => answered.await,
            Some(call) => tokio::select! {
                biased;
                answer = &mut answered => answer,
                () = call.cancelled() => {
                    self.send(&ToGuest::Abort { id });
                    answered.await
                }
            },
        };
        let value = answer.unwrap_or_else(|_| Err(Failure::Died(Death::stopped())))?;
        let unreadable = |fault| Thrown::new(format!("its result cannot be used: {fault}"));
        let decoded = offload(value.get().len(), move || decode(&value)).await;
        decoded.map_err(|fault| Failure::Threw(unreadable(fault)))
    }

    /// Runs a handler and waits for nothing. False if the guest is too far behind, or has no room.
    pub(crate) fn tell(&self, to: &str, args: &impl Serialize) -> bool {
        // The other half is kept for calls, which another script's events must not crowd out.
        let line = encode(&CallGuest { id: None, to, args });
        if self.room.measure(&line).is_err() {
            return false;
        }
        let (mut events, handled) = (self.events.lock(), self.handled.load(Relaxed));
        while let Some((_, bytes)) = events.waiting.pop_front_if(|(number, _)| *number <= handled) {
            events.bytes -= bytes;
        }
        let has_room = self.backlog() < MAX_BACKLOG / 2 && events.bytes < MAX_EVENT_BYTES;
        if has_room {
            events.bytes += line.len();
            events.waiting.push_back((self.sent.load(Relaxed) + 1, line.len()));
            self.send_line(line);
        }
        has_room
    }

    /// The call that the guest knows by `id`, and its end, if that is still to come.
    pub(crate) fn caller(&self, id: u64) -> Option<(Call, CancellationToken)> {
        let mut open = self.open.lock();
        let waiter = open.as_mut()?.calls.get_mut(&id)?;
        let (ended, _) = waiter.ended.get_or_insert_with(|| {
            let token = CancellationToken::new();
            (token.clone(), token.drop_guard())
        });
        Some((waiter.on_behalf_of.clone()?, ended.clone()))
    }

    pub(super) fn host(&self) -> Option<Arc<dyn Host>> {
        self.open.lock().as_ref()?.host.clone()
    }

    pub(super) fn backlog(&self) -> u64 {
        let handled = self.handled.load(Relaxed);
        self.sent.load(Relaxed).saturating_sub(handled)
    }

    pub(super) fn send(&self, message: &ToGuest) {
        self.send_line(encode(message));
    }

    pub(super) fn send_line(&self, line: String) {
        self.sent.fetch_add(1, Relaxed);
        self.outbox.send(line).ok();
        self.stirred.notify_one();
    }

    pub(super) fn answer(&self, id: u64, answer: Answer) {
        if let Some(waiter) = self.take(id) {
            waiter.answer.send(answer).ok();
        }
    }

    /// For when the guest has no timer and no request under way.
    pub(super) fn fail_if_stuck(&self) {
        let stuck = self.open.lock().as_mut().and_then(|open| {
            let id = open.only_call.filter(|id| open.calls.contains_key(id))?;
            (self.backlog() == 0).then(|| open.calls.remove(&id))?
        });
        if let Some(waiter) = stuck {
            waiter.answer.send(Err(Failure::Stuck)).ok();
        }
    }

    /// Fails the calls in flight, and says whether there were any.
    pub(super) fn close(&self, death: &Death) -> bool {
        let calls = self.open.lock().take().map(|open| (open.calls, open.host));
        let (calls, _host) = calls.unwrap_or_default();
        let had_calls = !calls.is_empty();
        for waiter in calls.into_values() {
            waiter.answer.send(Err(Failure::Died(death.clone()))).ok();
        }
        had_calls
    }

    fn take(&self, id: u64) -> Option<Waiter> {
        self.open.lock().as_mut()?.calls.remove(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_bounded_by_their_bytes_until_the_guest_catches_up() {
        let (link, mebibyte) =
            (Link::new(mpsc::unbounded_channel().0, 64 << 20), "x".repeat(1 << 20));
        let told = || (0..10).filter(|_| link.tell("event", &mebibyte)).count();
        assert_eq!(told(), 4);
        link.handled.store(2, Relaxed);
        assert_eq!(told(), 2);
    }
}
