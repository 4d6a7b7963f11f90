//! Serving one page over a stream and a sink.

use std::{collections::HashMap, pin::pin};

use futures::{
    FutureExt, Sink, SinkExt, Stream, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};
use harness_core::{Actor, Budget, Share, json::offload};
use serde_json::Value;
use tokio::time::{timeout, timeout_at};

use crate::{
    bridge::Bridge,
    frame::Received,
    handlers,
    mailbox::Mailbox,
    output::{CallKey, Closed, ConnectionId, Output},
    rpc_error::RpcError,
};

/// What a page has sent. Leave out pings and the like.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Incoming {
    /// A text message.
    Text(String),
    /// A binary one, which ends the connection.
    Binary,
}

impl From<String> for Incoming {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

type Answered = (CallKey, Result<Value, RpcError>);

/// Dropping it disconnects the page, and aborts its calls.
struct Connection<'a> {
    bridge: &'a Bridge,
    id: ConnectionId,
    actor: Actor,
    memory: &'a Budget,
    calls: FuturesUnordered<Abortable<BoxFuture<'static, Answered>>>,
    aborts: HashMap<CallKey, AbortHandle>,
}

impl Bridge {
    /// Serves one page of `actor` until either side ends it, and says why. The caller then closes
    /// the socket, with [`Closed::code`]. The page's calls run within this future.
    ///
    /// `prefix` is the path at which the page reaches `/plugins`, such as `/agent`, or is empty.
    /// Whatever carries the messages should bound their size, at some multiple of
    /// [`frame_bytes`](crate::Limits::frame_bytes) so that a call over that can be told so.
    pub async fn serve(
        &self,
        actor: Actor,
        prefix: &str,
        incoming: impl Stream<Item = impl Into<Incoming>>,
        outgoing: impl Sink<String>,
    ) -> Closed {
        self.serve_within(&Budget::of_bytes(usize::MAX), actor, prefix, incoming, outgoing).await
    }

    /// The same, with each frame and each call in flight counted in `memory`. A call for which the
    /// actor has no room is refused, and an event is dropped.
    pub async fn serve_within(
        &self,
        memory: &Budget,
        actor: Actor,
        prefix: &str,
        incoming: impl Stream<Item = impl Into<Incoming>>,
        outgoing: impl Sink<String>,
    ) -> Closed {
        let (id, mailbox) = self.connect(actor.clone(), prefix);
        let (calls, aborts) = Default::default();
        let mut connection = Connection { bridge: self, id, actor, memory, calls, aborts };
        tokio::select! {
            biased;
            why = mailbox.closed() => why,
            why = connection.read(incoming.map(Into::into)) => why,
            why = self.write(&mailbox, outgoing) => why,
            never = self.keep_time(id, &mailbox) => never,
        }
    }

    async fn write(&self, mailbox: &Mailbox, outgoing: impl Sink<String>) -> Closed {
        let mut outgoing = pin!(outgoing);
        loop {
            let frames = mailbox.take().await;
            let sending = async {
                for frame in frames {
                    outgoing.feed(frame).await.ok()?;
                }
                outgoing.flush().await.ok()
            };
            match timeout(self.0.limits.page_timeout, sending).await {
                Ok(Some(())) => {}
                Ok(None) => return Closed::Left,
                Err(_) => return Closed::TooSlow,
            }
        }
    }

    /// It never ends: the machine closes the mailbox.
    async fn keep_time(&self, id: ConnectionId, mailbox: &Mailbox) -> Closed {
        loop {
            let deadline = self.0.state.lock().machine.poll_deadline(id);
            let stirred = mailbox.stirred.notified();
            match deadline {
                None => stirred.await,
                Some(deadline) => match timeout_at(deadline.into(), stirred).await {
                    Ok(()) => {}
                    Err(_) => drop(self.drive(|machine, now| machine.handle_timeout(now, id))),
                },
            }
        }
    }
}

impl Connection<'_> {
    async fn read(&mut self, incoming: impl Stream<Item = Incoming>) -> Closed {
        let mut incoming = pin!(incoming);
        loop {
            // A page that never pauses must not keep this task from writing to it.
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                biased;
                Some(answered) = self.calls.next() => answered.into_iter().for_each(|it| self.answer(it)),
                message = incoming.next() => match message {
                    Some(Incoming::Text(text)) => self.receive(text).await,
                    Some(Incoming::Binary) => return Closed::BinaryFrame,
                    None => return Closed::Left,
                },
            }
        }
    }

    async fn receive(&mut self, text: String) {
        let (id, frame_bytes) = (self.id, self.bridge.0.limits.frame_bytes);
        let mut memory = self.memory.empty_share(&self.actor);
        let read = move |text: String| (Received::read(&text, frame_bytes, &mut memory), memory);
        let (received, memory) = offload(text.len(), || read(text)).await;
        let ((), work) =
            self.bridge.drive(|machine, now| machine.handle_received(now, id, received));
        let mut memory = Some(memory);
        work.into_iter().for_each(|output| self.perform(output, &mut memory));
    }

    /// A call takes its frame's `memory` with it.
    fn perform(&mut self, output: Output, memory: &mut Option<Share>) {
        let (ctx, limit) = (&self.bridge.0.ctx, self.bridge.0.limits.call_timeout);
        match output {
            Output::Call { key, plugin, method, arguments, page } => {
                let (abort, aborted) = AbortHandle::new_pair();
                self.aborts.insert(key.clone(), abort);
                let call = handlers::call(ctx, plugin, (&method, arguments), page, limit);
                let memory = memory.take();
                let call = call.map(|result| {
                    drop(memory);
                    (key, result)
                });
                self.calls.push(Abortable::new(call.boxed(), aborted));
            }
            Output::Abort(key) => self.aborts.remove(&key).iter().for_each(AbortHandle::abort),
            Output::Event { plugin, name, payload, page } => {
                handlers::tell(ctx, &plugin, (&name, payload), &page)
            }
            Output::Send { .. } | Output::Close { .. } | Output::Ended(_) => {}
        }
    }

    fn answer(&mut self, (key, result): Answered) {
        self.aborts.remove(&key);
        self.bridge.drive(|machine, now| machine.handle_result(now, &key, result));
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.bridge.drive(|machine, now| machine.close(now, self.id, Closed::Left));
    }
}
