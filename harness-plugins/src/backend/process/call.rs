//! One call of a server's tool.

use std::time::Duration;

use harness_agent::{Call, HandlerError, SideEffect};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResult, MetaObject, RequestMetaObject,
        ServerResult,
    },
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

const MAX_ERROR_BYTES: usize = 16 << 10;

/// The server that is running now, if one is.
pub(super) type Current = watch::Receiver<Option<Link>>;

/// The connection to one run of a server.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) peer: Peer<RoleClient>,
    /// Set by the first call to fail, which knows sooner than the peer does.
    lost: CancellationToken,
}

impl Link {
    pub(super) fn new(peer: Peer<RoleClient>) -> Self {
        Self { peer, lost: CancellationToken::new() }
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
        Ok(ServerResult::CallToolResult(result)) => return output(result),
        Ok(_) => "the server did not answer with a tool's result".into(),
        Err(ServiceError::McpError(refusal)) => return Err(refusal.into()),
        Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => {
            link.lost.cancel();
            HandlerError::transient("The plugin's server stopped.")
        }
        Err(unreadable) => unreadable.into(),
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

fn output(result: CallToolResult) -> Result<Value, HandlerError> {
    // MCP means a tool's error for the model to read.
    if result.is_error == Some(true) {
        let texts: Vec<&str> =
            result.content.iter().filter_map(|it| Some(&*it.as_text()?.text)).collect();
        let text = texts.join("\n");
        return Err(HandlerError::public(match text.trim() {
            "" => "The tool failed, and gave no reason.",
            text => &text[..text.floor_char_boundary(MAX_ERROR_BYTES)],
        }));
    }
    Ok(result.structured_content.unwrap_or_else(|| json!({ "content": result.content })))
}
