//! A backend's way to its browser half.

use std::fmt;

use harness_core::{Context, Effect, Error, PluginIdentity};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    bridge::Bridge,
    descriptor::{FromPage, Rpc, ToPage},
    handlers::{self, LISTENERS, Listener, METHODS, Method},
    output::{Audience, Unsendable},
    page::Page,
    rpc_error::RpcError,
};

/// One revision of a plugin, speaking to the pages that run that same revision. It is cheap to
/// clone.
///
/// ```
/// use harness_bridge::{Audience, Channel, Rpc, ToPage};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Roll {
///     sides: u8,
/// }
///
/// const ROLL: Rpc<Roll, u8> = Rpc::new("roll");
/// const ROLLED: ToPage<u8> = ToPage::new("rolled");
///
/// fn serve(channel: Channel) -> Result<(), harness_core::Error> {
///     let pages = channel.clone();
///     channel.rpc(&ROLL, move |Roll { sides }, _page| {
///         let told = pages.emit(&ROLLED, &sides, Audience::All);
///         async move { Ok(told.map(|_| sides)?) }
///     })?;
///     Ok(())
/// }
///
/// # use harness_bridge::{Bridge, Publication, testing::FakePage};
/// # use harness_core::{Actor, Kernel, Mount, PluginIdentity, plugin};
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let kernel = Kernel::new();
/// # let (bridge, dice) = (Bridge::new(&kernel), PluginIdentity::new("com.example.dice", "1"));
/// # let own = bridge.clone();
/// # let backend = plugin("dice", move |ctx| { let channel = own.channel(&ctx); async { Ok(serve(channel?)?) } });
/// # kernel.mount(Mount::new(backend).identity(dice.clone()))?.ready().await?;
/// # bridge.publish(Publication::new(dice, ""));
/// let admin = Actor::user("ada").with_roles(["admin"]);
/// let page = FakePage::open(&bridge, "tab", admin, "com.example.dice").await?;
/// assert_eq!(page.call(&ROLL, &Roll { sides: 6 }).await.ok(), Some(6));
/// assert_eq!(page.expect(&ROLLED).await?, 6);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Channel {
    bridge: Bridge,
    ctx: Context,
    plugin: PluginIdentity,
}

/// A channel was asked for by a plugin that has no identity.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a plugin needs an identity to have a channel; mount it with `Mount::identity`")]
#[non_exhaustive]
pub struct NoIdentity;

impl Bridge {
    /// The channel of the plugin whose context this is.
    pub fn channel(&self, ctx: &Context) -> Result<Channel, NoIdentity> {
        let plugin = ctx.identity().ok_or(NoIdentity)?.clone();
        Ok(Channel { bridge: self.clone(), ctx: ctx.clone(), plugin })
    }
}

impl Channel {
    /// Answers a method until the plugin unloads. The handler's future is dropped if the page
    /// cancels the call or leaves.
    pub fn rpc<A, R, F, Fut>(&self, method: &Rpc<A, R>, handler: F) -> Result<Effect, Error>
    where
        A: DeserializeOwned,
        R: Serialize,
        F: Fn(A, Page) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, RpcError>> + Send + 'static,
    {
        let erased: Method = Box::new(move |arguments, page| {
            let invalid = |error| RpcError::public(format!("The arguments are not valid: {error}"));
            let running =
                serde_json::from_value(arguments).map(|it| handler(it, page)).map_err(invalid);
            Box::pin(async { Ok(serde_json::to_value(running?.await?)?) })
        });
        self.ctx.register(&METHODS, handlers::key(&self.plugin, &method.name), erased)
    }

    /// Hears an event until the plugin unloads, in the order in which each page sent them. It must
    /// not block. A payload that is not a `P` is dropped.
    pub fn on<P: DeserializeOwned>(
        &self,
        event: &FromPage<P>,
        listener: impl Fn(P, &Page) + Send + Sync + 'static,
    ) -> Result<Effect, Error> {
        let erased: Listener =
            Box::new(move |payload, page| match serde_json::from_value(payload) {
                Ok(payload) => listener(payload, page),
                Err(_) => tracing::debug!("a page's event has a payload of another type"),
            });
        self.ctx.register(&LISTENERS, handlers::key(&self.plugin, &event.name), erased)
    }

    /// Sends an event, and says to how many pages. It is not kept for those that come later.
    pub fn emit<P: Serialize>(
        &self,
        event: &ToPage<P>,
        payload: &P,
        to: Audience<'_>,
    ) -> Result<usize, Unsendable> {
        // Outside the bridge's lock, since it runs the plugin's own `Serialize`.
        let payload =
            serde_json::value::to_raw_value(payload).map_err(|it| Unsendable(it.to_string()))?;
        self.bridge.drive(|machine, _| machine.emit(&self.plugin, to, &event.name, &payload)).0
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.plugin).finish()
    }
}
