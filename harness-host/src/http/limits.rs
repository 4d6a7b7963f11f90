use std::time::Duration;

use futures::{Stream, StreamExt};
use harness_core::{Actor, Budget, Exhausted};
use http::StatusCode;

use super::{error::HttpError, login::Logout};

/// Deeper input could overflow the stack of whatever walks it.
pub(super) const MAX_JSON_DEPTH: usize = 128;

/// Limits on requests. Start from the default and change fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HttpLimits {
    /// A larger body gets 413. 8 MiB by default.
    pub request_body_bytes: usize,
    /// JSON that nests deeper gets 400. 128 by default, which is also the most.
    pub json_depth: usize,
    /// A body that takes longer to arrive gets 408. 60 s by default.
    pub body_timeout: Duration,
    /// A response of which its client reads nothing for this long is dropped, with all that it
    /// holds. The server closes the connection when it next asks for more. 60 s by default.
    pub stall_timeout: Duration,
    /// Streams of sessions' events, of MCP notifications and of plugins' subscriptions that may be
    /// open at once, [shared fairly](Budget). One more gets 429. 4096 by default.
    pub event_streams: usize,
    /// How long a browser stays signed in. 30 days by default.
    pub sign_in_lifetime: Duration,
}

impl Default for HttpLimits {
    fn default() -> Self {
        Self {
            request_body_bytes: 8 << 20,
            json_depth: MAX_JSON_DEPTH,
            body_timeout: Duration::from_secs(60),
            stall_timeout: Duration::from_secs(60),
            event_streams: 4096,
            sign_in_lifetime: Duration::from_secs(30 * 24 * 60 * 60),
        }
    }
}

/// Room for the streams that stay open for as long as their clients like.
pub(super) struct StreamRoom(Budget);

impl StreamRoom {
    pub(super) fn new(limits: HttpLimits) -> Self {
        Self(Budget::of_places(limits.event_streams))
    }

    /// The stream has its place until it is dropped, and ends with its caller's sign-in.
    pub(super) fn admit<S: Stream>(
        &self,
        actor: &Actor,
        stream: S,
        logout: Logout,
    ) -> Result<impl Stream<Item = S::Item> + use<S>, HttpError> {
        let place = self.0.take(actor, 1).map_err(|Exhausted { limit, .. }| {
            let message =
                format!("the host has no room for you in its {limit} streams (`event_streams`)");
            HttpError::new(StatusCode::TOO_MANY_REQUESTS, "BUSY", message)
        })?;
        Ok(stream.take_until(logout.wait()).inspect(move |_| {
            let _held = &place;
        }))
    }
}
