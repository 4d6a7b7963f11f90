//! A WebSocket whose buffer counts towards `in_flight_bytes`. axum's own hides its connection, and
//! so could not tell how much of a message has arrived.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
};

use axum::{
    extract::FromRequestParts,
    response::{IntoResponse, Response},
};
use futures::{Sink, Stream, TryStreamExt};
use harness_core::Share;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, request::Parts};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        handshake::derive_accept_key,
        protocol::{Role, WebSocketConfig},
    },
};

use super::error::HttpError;

/// A browser that offers subprotocols, as it does to send its sign-in, needs one of them chosen.
const PROTOCOL: &str = "harness";

/// Reading fails with [`io::ErrorKind::OutOfMemory`] if there is no room for a message.
pub(super) trait WebSocket:
    Stream<Item = Result<Message, Error>> + Sink<Message, Error = Error> + Send
{
}

impl<T: Stream<Item = Result<Message, Error>> + Sink<Message, Error = Error> + Send> WebSocket
    for T
{
}

/// A request that asks to become a WebSocket.
pub(super) struct Upgrade {
    connection: OnUpgrade,
    response_headers: HeaderMap,
}

impl<S: Sync> FromRequestParts<S> for Upgrade {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, HttpError> {
        let refuse = |why| HttpError::invalid(format!("this is a WebSocket: {why}"));
        let Parts { method, headers, extensions, .. } = head;
        let is_upgrade = *method == Method::GET
            && lists(headers, header::CONNECTION, "upgrade")
            && lists(headers, header::UPGRADE, "websocket")
            && lists(headers, header::SEC_WEBSOCKET_VERSION, "13");
        let key = headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| is_upgrade);
        let key = key.ok_or_else(|| refuse("the request must be a handshake of version 13"))?;
        let accept = HeaderValue::try_from(derive_accept_key(key.as_bytes()));
        let mut response_headers = HeaderMap::from_iter([
            (header::CONNECTION, HeaderValue::from_static("upgrade")),
            (header::UPGRADE, HeaderValue::from_static("websocket")),
            (header::SEC_WEBSOCKET_ACCEPT, accept.expect("Base64 is printable")),
        ]);
        if lists(headers, header::SEC_WEBSOCKET_PROTOCOL, PROTOCOL) {
            response_headers
                .insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(PROTOCOL));
        }
        let connection =
            extensions.remove().ok_or_else(|| refuse("the server allows no upgrades"))?;
        Ok(Self { connection, response_headers })
    }
}

fn lists(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).any(|it| it.trim().eq_ignore_ascii_case(wanted))
}

impl Upgrade {
    /// The response, and the socket that there is once that has been sent.
    pub(super) fn accept(
        self,
        max_message_bytes: usize,
        memory: Share,
    ) -> (Response, impl Future<Output = Option<impl WebSocket>>) {
        let Self { connection, response_headers } = self;
        let config = WebSocketConfig::default()
            .max_message_size(Some(max_message_bytes))
            .max_frame_size(Some(max_message_bytes))
            .read_buffer_size(8 << 10);
        let socket = async move {
            let (io, arriving) =
                (TokioIo::new(connection.await.ok()?), Arc::<AtomicUsize>::default());
            let metered = Metered { io, arriving: Arc::clone(&arriving), longest: 0, memory };
            let socket =
                WebSocketStream::from_raw_socket(metered, Role::Server, Some(config)).await;
            Some(socket.inspect_ok(move |message| {
                // A ping can come between the parts of a message.
                if message.is_text() || message.is_binary() {
                    arriving.store(0, Ordering::Relaxed);
                }
            }))
        };
        ((StatusCode::SWITCHING_PROTOCOLS, response_headers).into_response(), socket)
    }
}

/// The socket's buffer never shrinks, so `memory` stays at the length of the longest message.
struct Metered {
    io: TokioIo<Upgraded>,
    /// The bytes that have been read since the last whole message.
    arriving: Arc<AtomicUsize>,
    longest: usize,
    memory: Share,
}

impl AsyncRead for Metered {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (Self { io, arriving, longest, memory }, before) =
            (self.get_mut(), buffer.filled().len());
        ready!(Pin::new(io).poll_read(cx, buffer))?;
        let read = buffer.filled().len() - before;
        *longest = (arriving.fetch_add(read, Ordering::Relaxed) + read).max(*longest);
        Poll::Ready(memory.resize(*longest).map_err(|_| io::ErrorKind::OutOfMemory.into()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
