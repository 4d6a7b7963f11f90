//! Shared with the other Harness crates. It is not part of the API, and may change in any release.

#[cfg(feature = "openai")]
mod http;

#[cfg(feature = "openai")]
pub use self::http::*;
pub use crate::outline::check_outline;
