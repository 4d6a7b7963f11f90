//! One call of a server's tool.

use std::time::Duration;

use harness_agent::{Call, HandlerError, SideEffect};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequest, CallToolRequestParams, MetaObject, RequestMetaObject, ServerResult},
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use super::result;
use crate::secrets::Secrets;

/// The server that is running now, if one is.
pub(super) type Current = watch::Receiver<Option<Link>>;

/// The connection to one run of a server.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) peer: Peer<RoleClient>,
    /// Set by the first call to fail, which knows sooner than the peer does.
    lost: CancellationToken,
    secrets: Secrets,
}

impl Link {
    pub(super) fn new(peer: Peer<RoleClient>, secrets: Secrets) -> Self {
        Self { peer, lost: CancellationToken::new(), secrets }
    }

    fn is_up(&self) -> bool {
        !self.lost.is_cancelled() && !self.peer.is_transport_closed()
    }

    pub(super) async fn broken(&self) {
        while self.is_up() {
            self.lost.run_until_cancelled(sleep(Duration::from_millis(250))).await;
        }
    }
}

pub(super) async fn forward(
    current: Current,
    mut request: CallToolRequestParams,
    call: Call,
    side_effect: SideEffect,
) -> Result<Value, HandlerError> {
    let meta = [
        ("harness/actor", json!(call.actor())),
        ("harness/idempotencyKey", json!(call.idempotency_key())),
    ];
    let meta = meta.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    request.meta = Some(RequestMetaObject(MetaObject(meta)));

    let (link, mut pending) = tokio::select! {
        biased;
        () = call.cancelled() => return Err("cancelled".into()),
        sent = send(current, request) => sent?,
    };
    let answer = tokio::select! {
        biased;
        answer = &mut pending.rx => answer.unwrap_or(Err(ServiceError::TransportClosed)),
        () = call.cancelled() => {
            pending.cancel(None).await?;
            return Err("cancelled".into());
        }
    };
    let failure = match answer {
        Ok(ServerResult::CallToolResult(result)) => {
            return match result.is_error {
                Some(true) => Err(result::tool_error(result, &link.secrets)),
                _ if call.is_for_model() => Ok(result::for_model(result, &call)),
                _ => Ok(result::for_program(result)),
            };
        }
        Ok(_) => "the server did not answer with a tool's result".into(),
        Err(ServiceError::McpError(error)) => {
            return Err(result::protocol_error(&error, &link.secrets));
        }
        Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => {
            link.lost.cancel();
            HandlerError::transient("The plugin's server stopped.")
        }
        Err(unreadable) => link.secrets.mask(&unreadable.to_string()).into(),
    };
    Err(if side_effect.is_read_only() { failure } else { HandlerError::outcome_unknown() })
}

/// While the server restarts, a call waits within its own timeout.
async fn send(
    mut current: Current,
    request: CallToolRequestParams,
) -> Result<(Link, RequestHandle<RoleClient>), HandlerError> {
    loop {
        let is_up = |link: &Option<Link>| link.as_ref().is_some_and(Link::is_up);
        let link = current.wait_for(is_up).await?.clone().ok_or("no server")?;
        let request = CallToolRequest::new(request.clone()).into();
        match link.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await {
            // It was never queued, so the next server can have it.
            Err(ServiceError::TransportClosed) => link.lost.cancel(),
            sent => return Ok((link, sent?)),
        }
    }
}
