//! How every store knows who needs an attachment. Each method is one transaction.
//!
//! The bytes may be kept elsewhere, so no transaction can cover them. Instead, an attachment has
//! *holds*. One is reserved under a ticket before the bytes are written, and lapses unless a session
//! then takes it. A deleted session's holds lapse at once. A lapsed hold stays until the bytes that
//! it was the last to need are gone, so whatever a crash cuts short is found again.

use std::time::Duration;

use async_trait::async_trait;

use super::backend::{SessionNo, Stored};

/// Holds for one tenant's attachments, before any session has them.
#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub(crate) tenant: Option<String>,
    pub(crate) ticket: String,
    pub(crate) lapses_in: Duration,
    /// Each hash once, in order, with the key for its bytes if the tenant has none yet.
    pub(crate) keys: Vec<(String, String)>,
}

#[async_trait]
pub(crate) trait Holds: Send + Sync {
    /// Gives the hash and the key of those that no session holds, whose bytes must be written.
    async fn reserve(&self, reservation: Reservation) -> Stored<Vec<(String, String)>>;

    /// Gives a ticket's holds to a session. If there is none, or it is gone, they lapse, and the
    /// answer is false.
    async fn redeem(&self, ticket: String, session: Option<SessionNo>) -> Stored<bool>;

    /// The key of an attachment, if this session holds it.
    async fn held(&self, session: SessionNo, hash: &str) -> Stored<Option<String>>;

    /// Keys that have a lapsed hold.
    async fn lapsed(&self, limit: usize) -> Stored<Vec<String>>;

    /// If a key has only lapsed holds, it is never given out again, and the answer is true.
    /// Otherwise the lapsed ones are removed.
    async fn retire(&self, key: String) -> Stored<bool>;

    /// Removes all that is known of a retired key.
    async fn forget(&self, key: String) -> Stored<()>;

    /// These three are the default place of the bytes.
    async fn put_bytes(&self, key: &str, data: &[u8]) -> Stored<()>;

    async fn bytes(&self, key: &str) -> Stored<Option<Vec<u8>>>;

    async fn delete_bytes(&self, key: &str) -> Stored<()>;
}
