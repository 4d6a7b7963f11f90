use std::fmt;

use harness_core::Actor;
use http::{header::AUTHORIZATION, request::Parts};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The roles that the HTTP routes ask of an actor.
pub mod roles {
    /// Turns, the actor's own sessions, capabilities, and the bridge.
    pub const CHAT: &str = "chat";
    /// Deciding others' approvals, of any type that names no roles of its own.
    pub const APPROVE: &str = "approve";
    /// The workspace's files, its shell and its gateway. No route asks for it; those capabilities do.
    pub const WORKSPACE: &str = "workspace";
    /// The tenant's audit log, its sessions and their raw logs. For an actor with no tenant, it
    /// also opens all that [`PLUGINS`] does.
    pub const ADMIN: &str = "admin";
    /// What all tenants share: the plugins, the fiber tree and the metrics. Whoever can change
    /// plugins can run code as the host.
    pub const PLUGINS: &str = "plugins";
}

/// Turns a request's head into an actor. It runs for every route but `/health`, signing out and
/// the page's own files.
///
/// A closure `Fn(&Parts) -> Result<Actor, Refusal>` is one. Implement the trait where the answer
/// has to be awaited.
///
/// ```
/// use harness_host::{Authenticator, prelude::*};
/// use http::request::Parts;
///
/// /// What the application's own sign-in layer leaves on a request.
/// #[derive(Clone)]
/// struct SignedIn(&'static str);
///
/// fn authenticate(head: &Parts) -> Result<Actor, Refusal> {
///     let user = head.extensions.get::<SignedIn>();
///     let SignedIn(name) = user.ok_or(Refusal::Unauthenticated("Sign in first.".into()))?;
///     Ok(Actor::user(*name).with_roles([roles::CHAT]))
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// let (head, ()) = http::Request::builder().extension(SignedIn("ada")).body(())?.into_parts();
/// assert_eq!(authenticate.authenticate(&head).await?.id(), "ada");
/// # Ok(()) }
/// ```
pub trait Authenticator: Send + Sync + 'static {
    /// Says who is asking. The head has the extensions that the application's own layers added.
    fn authenticate(&self, head: &Parts) -> impl Future<Output = Result<Actor, Refusal>> + Send;
}

impl<F> Authenticator for F
where
    F: Fn(&Parts) -> Result<Actor, Refusal> + Send + Sync + 'static,
{
    async fn authenticate(&self, head: &Parts) -> Result<Actor, Refusal> {
        self(head)
    }
}

/// Why a request has no actor. The message is sent to the client.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Credentials are missing or wrong: 401.
    #[error("{0}")]
    Unauthenticated(String),
    /// The caller is known and not welcome: 403.
    #[error("{0}")]
    Forbidden(String),
    /// The credentials cannot be checked at present: 503.
    #[error("{0}")]
    Unavailable(String),
}

/// An [`Authenticator`] for a fixed set of bearer tokens. It keeps only their hashes.
#[derive(Clone, Default)]
#[must_use]
pub struct Tokens(Vec<([u8; 32], Actor)>);

impl Tokens {
    /// Accepts no token.
    pub fn new() -> Self {
        Self::default()
    }

    /// Accepts `Authorization: Bearer TOKEN` as `actor`. Space around `token` is ignored, since a
    /// header cannot carry it.
    pub fn with(mut self, token: &str, actor: Actor) -> Self {
        self.0.push((Sha256::digest(token.trim()).into(), actor));
        self
    }
}

impl Authenticator for Tokens {
    async fn authenticate(&self, head: &Parts) -> Result<Actor, Refusal> {
        let refuse = |why: &str| Refusal::Unauthenticated(why.to_owned());
        let header = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, token) = header
            .and_then(|header| header.trim().split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| refuse("send the header `Authorization: Bearer TOKEN`"))?;
        let hash = Sha256::digest(token.trim());
        let known = self.0.iter().find(|(known, _)| known[..].ct_eq(&hash[..]).into());
        known.map(|(_, actor)| actor.clone()).ok_or_else(|| refuse("that token is not known"))
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(_, actor)| actor)).finish()
    }
}
