//! The bridge's socket, and the files that it tells pages to fetch.

use std::{future::ready, io::ErrorKind, sync::Arc, time::Duration};

use axum::{
    extract::{Extension, FromRequestParts, Path, State, rejection::PathRejection},
    response::{IntoResponse, Response},
};
use futures::{SinkExt, StreamExt, channel::mpsc, stream};
use harness_core::{Actor, Budget, Context};
use harness_plugins::bridge::{Bridge, Incoming};
use http::{HeaderMap, StatusCode, header, request::Parts};
use tokio::{
    sync::oneshot::{self, error::TryRecvError},
    time::{sleep, timeout},
};
use tokio_tungstenite::tungstenite::{
    Error, Message,
    protocol::{CloseFrame, frame::coding::CloseCode},
};

use super::{
    asset,
    error::HttpError,
    extract::{Chatter, PublicPath, Shared},
    login::Logout,
    websocket::{Upgrade, WebSocket},
};

/// Keeps proxies from closing a quiet socket, and finds out a peer that has vanished.
const PING_INTERVAL: Duration = Duration::from_secs(25);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const SIGNED_OUT: &str = "the sign-in has ended";
const UNREADABLE: &str = "the message is far over `bridge_frame_bytes`, or cannot be read";
const NO_MEMORY: &str = "the host has no room for you in its memory (`in_flight_bytes`)";

/// The bridge, for a caller with the role `chat`.
pub(super) struct Viewer(Bridge, Actor);

impl FromRequestParts<Arc<Shared>> for Viewer {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, HttpError> {
        let Chatter(_, actor) = Chatter::from_request_parts(head, shared).await?;
        let manager = shared.harness.plugins().ok_or_else(HttpError::no_such_route)?;
        Ok(Self(manager.bridge().clone(), actor))
    }
}

pub(super) async fn connect(
    Viewer(bridge, actor): Viewer,
    State(shared): State<Arc<Shared>>,
    Extension(PublicPath(prefix)): Extension<PublicPath>,
    logout: Logout,
    upgrade: Upgrade,
) -> Response {
    // Above the bridge's own limit, so that a call which is somewhat too large can be told so.
    let longest = bridge.limits().frame_bytes.saturating_mul(4);
    let kernel = Context::clone(shared.harness.kernel());
    let memory = shared.harness.agent().in_flight().clone();
    let (response, socket) = upgrade.accept(longest, memory.empty_share(&actor));
    tokio::spawn(async move {
        if let Some(socket) = socket.await {
            let serving = serve(&bridge, &memory, actor, &prefix, socket, logout);
            joined_by(&kernel, bridge.clone(), serving).await;
        }
    });
    response
}

/// An upgraded socket outlives its server's graceful shutdown. So the kernel's waits for it, and the
/// page is told why it ends before the process does.
async fn joined_by(kernel: &Context, bridge: Bridge, serving: impl Future<Output = ()>) {
    let (running, mut ended) = oneshot::channel::<()>();
    let join = kernel.on_unload("page", || async move {
        if ended.try_recv() == Err(TryRecvError::Empty) {
            bridge.close();
            ended.await.ok();
        }
        Ok(())
    });
    serving.await;
    drop(running);
    if let Ok(join) = join {
        join.undo();
    }
}

async fn serve(
    bridge: &Bridge,
    memory: &Budget,
    actor: Actor,
    prefix: &str,
    socket: impl WebSocket,
    logout: Logout,
) {
    let (mut sink, messages) = socket.split();
    let mut unreadable = None;
    let messages = messages.take_while(|message| {
        unreadable = message.as_ref().err().map(|error| match error {
            Error::Io(error) if error.kind() == ErrorKind::OutOfMemory => {
                (CloseCode::Again, NO_MEMORY)
            }
            _ => (CloseCode::Size, UNREADABLE),
        });
        ready(!matches!(message, Err(_) | Ok(Message::Close(_))))
    });
    let incoming = messages.filter_map(|message| {
        ready(match message {
            Ok(Message::Text(text)) => Some(Incoming::Text(text.as_str().to_owned())),
            Ok(Message::Binary(_)) => Some(Incoming::Binary),
            _ => None,
        })
    });
    let (outgoing, frames) = mpsc::channel::<String>(16);
    let pings = stream::repeat(())
        .then(|()| sleep(PING_INTERVAL))
        .map(|()| Message::Ping(Default::default()));
    let writing = stream::select(frames.map(Message::text), pings).map(Ok).forward(&mut sink);
    let (code, reason) = tokio::select! {
        biased;
        () = logout.wait() => (CloseCode::Policy, SIGNED_OUT.to_owned()),
        why = bridge.serve_within(memory, actor, prefix, incoming, outgoing) => (why.code().into(), why.to_string()),
        _ = writing => return,
    };
    let (code, reason) = unreadable.unwrap_or((code, &reason));
    let farewell = Message::Close(Some(CloseFrame { code, reason: reason.into() }));
    let closing = async {
        // It fails if the page closed first, and then only the answer to that is left to flush.
        sink.send(farewell).await.ok();
        sink.close().await
    };
    timeout(CLOSE_TIMEOUT, closing).await.ok();
}

pub(super) async fn file(
    Viewer(bridge, actor): Viewer,
    path: Result<Path<(String, String, String)>, PathRejection>,
    request: HeaderMap,
) -> Result<Response, HttpError> {
    let found = path
        .ok()
        .and_then(|Path((id, revision, file))| bridge.asset(&actor, &id, &revision, &file));
    let message = "that is no file of the current revision of a plugin of yours";
    let found = found.ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, "NOT_FOUND", message))?;
    let headers = [
        (header::CACHE_CONTROL.as_str(), "private, max-age=31536000, immutable"),
        ("x-content-sha256", &found.sha256),
    ];
    let body = bytes::Bytes::from_owner(Arc::clone(&found.bytes));
    Ok((headers, asset::respond(&request, found.content_type, &found.sha256, body)).into_response())
}
