//! The server's connections, and what a client that sends or reads nothing can hold of them.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use axum::body::Body;
use futures::TryFutureExt;
use harness_host::{HttpApi, HttpLimits};
use http_body_util::BodyExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::sleep,
};
use tokio_io_timeout::TimeoutWriter;

use crate::{
    Result,
    config::{Limits, set},
    telemetry,
};

/// What a connection may hold of a response, unless a head may be larger.
const BUFFER_BYTES: usize = 32 << 10;

pub(crate) struct Server {
    api: HttpApi,
    http: http1::Builder,
    stall_timeout: Duration,
    idle: Arc<Idle>,
}

impl Server {
    pub(crate) fn new(api: HttpApi, limits: &Limits) -> Self {
        let (mut head_timeout, mut head_bytes) = (Duration::from_secs(10), BUFFER_BYTES);
        let (mut stall_timeout, mut limit) = (HttpLimits::default().stall_timeout, 4096_usize);
        set(&mut head_timeout, limits.head_seconds);
        set(&mut head_bytes, limits.head_bytes);
        set(&mut stall_timeout, limits.stall_seconds);
        set(&mut limit, limits.idle_connections);
        // Not HTTP/2, on which nothing would limit how long a silent client may stay.
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(head_timeout);
        http.max_header_size(head_bytes).max_buf_size(head_bytes.max(BUFFER_BYTES));
        Self { api, http, stall_timeout, idle: Arc::new(Idle { limit, queue: Mutex::default() }) }
    }

    /// It never returns. Each connection ends its last response once `closing` changes.
    pub(crate) async fn accept(
        &self,
        listener: TcpListener,
        closing: &watch::Sender<()>,
        connections: &mut JoinSet<Result>,
    ) {
        loop {
            while connections.try_join_next().is_some() {}
            match listener.accept().await {
                Ok((socket, _)) => drop(connections.spawn(self.serve(socket, closing.subscribe()))),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(250)).await;
                }
            }
        }
    }

    fn serve(
        &self,
        socket: TcpStream,
        mut closing: watch::Receiver<()>,
    ) -> impl Future<Output = Result> + use<> {
        // Tokens are small, and must not wait for each other.
        socket.set_nodelay(true).ok();
        // Or the kernel would take megabytes, and a slow reader's progress would not show for minutes.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_notsent_lowat(BUFFER_BYTES as u32).ok();
        // The API frees what a stalled response holds, but only its server can close the socket.
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(self.stall_timeout));

        let (api, seat) = (self.api.clone(), Seat::new(&self.idle));
        let mut evicted = seat.evicted.subscribe();
        let service = service_fn(move |request| {
            let busy = Busy::new(&seat);
            telemetry::traced(api.clone(), request).map_ok(|response| {
                response.map(|body| {
                    Body::new(body.map_err(move |error| {
                        let _until_the_body_ends = &busy;
                        error
                    }))
                })
            })
        });
        let connection = self.http.serve_connection(TokioIo::new(Box::pin(socket)), service);
        async move {
            let mut connection = pin!(connection.with_upgrades());
            tokio::select! {
                biased;
                ended = &mut connection => return Ok(ended?),
                Ok(()) = evicted.wait_for(|is_evicted| *is_evicted).map_ok(drop) => return Ok(()),
                _ = closing.changed() => connection.as_mut().graceful_shutdown(),
            }
            Ok(connection.await?)
        }
    }
}

/// The connections that wait for a request's head. Beyond the limit the one that has waited longest
/// is closed, so that those which never finish a head cannot keep out one that does.
struct Idle {
    limit: usize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    last_ticket: u64,
    waiting: BTreeMap<u64, watch::Sender<bool>>,
}

/// One connection's standing among the [`Idle`].
struct Seat {
    idle: Arc<Idle>,
    ticket: Mutex<u64>,
    evicted: watch::Sender<bool>,
}

impl Seat {
    fn new(idle: &Arc<Idle>) -> Arc<Self> {
        let seat = Self {
            idle: Arc::clone(idle),
            ticket: Mutex::new(0),
            evicted: watch::Sender::new(false),
        };
        seat.join();
        Arc::new(seat)
    }

    fn join(&self) {
        let Queue { last_ticket, waiting } = &mut *self.idle.queue.lock();
        *last_ticket += 1;
        waiting.remove(&std::mem::replace(&mut *self.ticket.lock(), *last_ticket));
        waiting.insert(*last_ticket, self.evicted.clone());
        if waiting.len() > self.idle.limit
            && let Some((_, oldest)) = waiting.pop_first()
        {
            tracing::debug!("a connection with no request is closed (`idle_connections`)");
            oldest.send_replace(true);
        }
    }

    fn leave(&self) {
        self.idle.queue.lock().waiting.remove(&self.ticket.lock());
        // A head may come just after its eviction, and a request that has begun must not be cut off.
        self.evicted.send_if_modified(std::mem::take);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Keeps a connection out of the [`Idle`] while it serves a request.
struct Busy(Arc<Seat>);

impl Busy {
    fn new(seat: &Arc<Seat>) -> Self {
        seat.leave();
        Self(Arc::clone(seat))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.join();
    }
}
