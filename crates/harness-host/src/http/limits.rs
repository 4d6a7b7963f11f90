use std::time::Duration;

/// Deeper input could overflow the stack of whatever walks it.
pub(super) const MAX_JSON_DEPTH: usize = 128;

/// Limits on one request. Start from the default and change fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HttpLimits {
    /// A larger body gets 413. 8 MiB by default.
    pub request_body_bytes: usize,
    /// JSON that nests deeper gets 400. 128 by default, which is also the most.
    pub json_depth: usize,
    /// A body that takes longer to arrive gets 408. 60 s by default.
    pub body_timeout: Duration,
}

impl Default for HttpLimits {
    fn default() -> Self {
        let body_timeout = Duration::from_secs(60);
        Self { request_body_bytes: 8 << 20, json_depth: MAX_JSON_DEPTH, body_timeout }
    }
}
