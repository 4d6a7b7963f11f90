//! One machine, shared by every connection and every backend.

use std::{collections::HashMap, fmt, sync::Arc, time::Instant};

use harness_core::{Actor, Context, Emit, PluginIdentity};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    limits::Limits,
    machine::Machine,
    mailbox::Mailbox,
    output::{Closed, ConnectionId, Output, RpcRecord},
    publication::{Asset, Publication},
    readiness::{Activation, Verdict},
};

/// After each call from a page, also one that was refused: the place to audit it.
pub const RPC_ENDED: Emit<RpcRecord> = Emit::new("bridge/rpc-ended");

/// Publishes browser halves, and [serves](Self::serve) the pages that run them. It is cheap to
/// clone, and spawns no task.
///
/// ```
/// use harness_bridge::{Bridge, ClientState, Publication, testing::FakePage};
/// use harness_core::{Actor, Kernel, PluginIdentity};
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let kernel = Kernel::new();
/// let (bridge, clock) = (Bridge::new(&kernel), PluginIdentity::new("com.example.clock", "1"));
/// bridge.publish(Publication::new(clock, "export const createPlugin = () => () => {}"));
///
/// let admin = Actor::user("ada").with_roles(["admin"]);
/// let _tab = FakePage::open(&bridge, "tab", admin, "com.example.clock").await?;
/// assert_eq!(bridge.activation("com.example.clock").state, ClientState::Active);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Bridge(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) ctx: Context,
    pub(crate) limits: Limits,
    pub(crate) state: Mutex<State>,
    reports: watch::Sender<u64>,
}

pub(crate) struct State {
    pub(crate) machine: Machine,
    mailboxes: HashMap<ConnectionId, Arc<Mailbox>>,
    is_closed: bool,
}

impl Bridge {
    /// A bridge to the backends in the kernel of `ctx`, with the default limits.
    pub fn new(ctx: &Context) -> Self {
        Self::with_limits(ctx, Limits::default())
    }

    /// The same, with other limits.
    pub fn with_limits(ctx: &Context, limits: Limits) -> Self {
        let state =
            State { machine: Machine::new(limits), mailboxes: HashMap::new(), is_closed: false };
        let (state, reports) = (Mutex::new(state), watch::Sender::new(0));
        Self(Arc::new(Shared { ctx: ctx.clone(), limits, state, reports }))
    }

    /// The limits that it was given.
    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// Offers a browser half, in place of any other revision of it. It waits for no page.
    pub fn publish(&self, publication: Publication) {
        self.drive(|machine, now| machine.publish(now, publication));
    }

    /// Has every page unload a plugin.
    pub fn withdraw(&self, plugin_id: &str) {
        self.drive(|machine, now| machine.withdraw(now, plugin_id));
    }

    /// The revision of a plugin that is published.
    pub fn revision(&self, plugin_id: &str) -> Option<String> {
        self.0.state.lock().machine.revision(plugin_id).map(str::to_owned)
    }

    /// How a plugin is doing on the pages.
    pub fn activation(&self, plugin_id: &str) -> Activation {
        self.0.state.lock().machine.activation(plugin_id)
    }

    /// Whether this revision works on pages at all, by which a bad update can be undone.
    ///
    /// A page can claim any failure, so only that of an actor who `may_reject` it counts. That
    /// function must not call the bridge.
    pub fn verdict(&self, plugin: &PluginIdentity, may_reject: fn(&Actor) -> bool) -> Verdict {
        self.0.state.lock().machine.verdict(plugin, may_reject)
    }

    /// Completes once a [`verdict`](Self::verdict) may have changed since this was called.
    pub fn next_report(&self) -> impl Future<Output = ()> + use<> {
        let mut reports = self.0.reports.subscribe();
        async move { reports.changed().await.unwrap_or_default() }
    }

    /// The file to serve at `/plugins/{id}/{revision}/{file}`. It never changes, so it may be cached
    /// for good. `None` unless that revision is current and is for this actor.
    pub fn asset(&self, actor: &Actor, id: &str, revision: &str, file: &str) -> Option<Asset> {
        self.0.state.lock().machine.asset(actor, &PluginIdentity::new(id, revision), file).cloned()
    }

    /// Ends every connection, and any that comes later.
    pub fn close(&self) {
        let ids = {
            let mut state = self.0.state.lock();
            state.is_closed = true;
            Vec::from_iter(state.mailboxes.keys().copied())
        };
        self.drive(|machine, now| {
            ids.into_iter().for_each(|id| machine.close(now, id, Closed::ShuttingDown))
        });
    }

    pub(crate) fn connect(&self, actor: Actor, prefix: &str) -> (ConnectionId, Arc<Mailbox>) {
        let (mailbox, mut state, now) = (Arc::<Mailbox>::default(), self.0.state.lock(), now());
        let id = state.machine.handle_connect(now, actor, prefix);
        state.mailboxes.insert(id, Arc::clone(&mailbox));
        if state.is_closed {
            state.machine.close(now, id, Closed::ShuttingDown);
        }
        state.deliver(now, &self.0.limits);
        (id, mailbox)
    }

    /// Gives the machine an input, and posts its frames. What is left is plugin code to run, which
    /// only a connection's own frames give rise to.
    pub(crate) fn drive<T>(
        &self,
        input: impl FnOnce(&mut Machine, Instant) -> T,
    ) -> (T, Vec<Output>) {
        let (mut state, now) = (self.0.state.lock(), now());
        let value = input(&mut state.machine, now);
        let mut rest = state.deliver(now, &self.0.limits);
        let reports = state.machine.reports;
        self.0.reports.send_if_modified(|seen| std::mem::replace(seen, reports) != reports);
        drop(state);
        rest.retain(|output| match output {
            Output::Ended(record) => {
                self.0.ctx.emit(&RPC_ENDED, record);
                false
            }
            _ => true,
        });
        (value, rest)
    }
}

impl State {
    fn deliver(&mut self, now: Instant, limits: &Limits) -> Vec<Output> {
        let mut rest = Vec::new();
        while let Some(output) = self.machine.poll_output() {
            match output {
                Output::Send { to, text } => {
                    if self
                        .mailboxes
                        .get(&to)
                        .is_some_and(|it| it.post(text) > limits.backlog_bytes)
                    {
                        self.machine.close(now, to, Closed::TooSlow);
                    }
                }
                Output::Close { connection, why } => {
                    self.mailboxes.remove(&connection).iter().for_each(|it| it.close(why));
                }
                other => rest.push(other),
            }
        }
        rest
    }
}

/// Tokio's, so that a test can pause it.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bridge").finish_non_exhaustive()
    }
}
