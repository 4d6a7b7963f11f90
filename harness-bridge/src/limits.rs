use std::time::Duration;

/// What one page may ask of the host.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// One frame, either way. 1 MiB by default.
    pub frame_bytes: usize,
    /// Calls in flight. 64 by default.
    pub calls_per_page: usize,
    /// Frames that wait for a page to read them, past which it is dropped. 8 MiB by default.
    pub backlog_bytes: usize,
    /// For its `hello`, for each reconcile, and for taking a frame. 30 s by default.
    pub page_timeout: Duration,
    /// For a handler to answer one call. 60 s by default.
    pub call_timeout: Duration,
    /// Connections in all, [shared fairly](harness_core::Budget). 10,000 by default.
    pub connections: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_bytes: 1 << 20,
            calls_per_page: 64,
            backlog_bytes: 8 << 20,
            page_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(60),
            connections: 10_000,
        }
    }
}
