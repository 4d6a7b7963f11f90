//! The bridge's rules, with time and frames as arguments.

mod calls;
mod frames;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fmt,
    sync::Arc,
    time::Instant,
};

use harness_core::{Actor, Budget, PluginIdentity, Share};

use self::calls::OpenCall;
use crate::{
    frame::HostFrame,
    limits::Limits,
    output::{Closed, ConnectionId, Output},
    page::{Page, Plugins},
    publication::{Asset, Publication},
    readiness::{self, Activation, ClientState, Verdict},
    rpc_error::RpcCode,
};

/// The state of every page. Most applications want a [`Bridge`](crate::Bridge), which drives one.
///
/// After each method that takes `&mut self`, drain [`poll_output`](Self::poll_output). Call
/// [`handle_timeout`](Self::handle_timeout) when a connection's
/// [`poll_deadline`](Self::poll_deadline) has come. A connection that it has closed is forgotten,
/// so whatever that still brings touches nothing.
pub(crate) struct Machine {
    limits: Limits,
    /// One for each connection.
    places: Budget,
    published: BTreeMap<Arc<str>, Publication>,
    /// By plugin, the last revision whose failure on a page was logged.
    warned: HashMap<Arc<str>, Arc<str>>,
    /// By plugin, the last revision that a page has run.
    proven: HashMap<Arc<str>, Arc<str>>,
    /// Rises whenever a [`verdict`](Self::verdict) may have changed.
    pub(crate) reports: u64,
    connections: BTreeMap<ConnectionId, Connection>,
    by_page: HashMap<Arc<str>, ConnectionId>,
    outputs: VecDeque<Output>,
    /// Numbers connections and calls.
    counter: u64,
}

struct Connection {
    actor: Arc<Actor>,
    prefix: String,
    /// Absent until its `hello`.
    page: Option<Page>,
    plugins: Plugins,
    calls: HashMap<Arc<str>, OpenCall>,
    /// For its `hello`, or for its open operation.
    deadline: Option<Instant>,
    _place: Share,
}

impl Machine {
    /// With no pages, and nothing published.
    pub(crate) fn new(limits: Limits) -> Self {
        let (published, warned, proven, connections, by_page, outputs) = Default::default();
        Self {
            limits,
            places: Budget::of_places(limits.connections),
            published,
            warned,
            proven,
            reports: 0,
            connections,
            by_page,
            outputs,
            counter: 0,
        }
    }

    /// The next thing to do.
    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// When this connection will have been silent too long.
    pub(crate) fn poll_deadline(&self, id: ConnectionId) -> Option<Instant> {
        self.connections.get(&id)?.deadline
    }

    /// A new connection of `actor`. `prefix` is the path before `/plugins` in its URLs.
    pub(crate) fn handle_connect(
        &mut self,
        now: Instant,
        actor: Actor,
        prefix: &str,
    ) -> ConnectionId {
        self.counter += 1;
        let (id, prefix) = (ConnectionId(self.counter), prefix.trim_end_matches('/').to_owned());
        let (plugins, calls, deadline) =
            (Plugins::default(), HashMap::new(), now.checked_add(self.limits.page_timeout));
        let mut place = self.places.empty_share(&actor);
        let has_place = place.resize(1).is_ok();
        let connection = Connection {
            actor: actor.into(),
            prefix,
            page: None,
            plugins,
            calls,
            deadline,
            _place: place,
        };
        self.connections.insert(id, connection);
        if !has_place {
            self.close(now, id, Closed::TooManyPages);
        }
        id
    }

    /// Drops the page if its deadline has passed.
    pub(crate) fn handle_timeout(&mut self, now: Instant, id: ConnectionId) {
        if self.poll_deadline(id).is_some_and(|deadline| deadline <= now) {
            self.close(now, id, Closed::TooSlow);
        }
    }

    /// Ends a connection, as when its page has left or has sent a binary frame.
    pub(crate) fn close(&mut self, now: Instant, id: ConnectionId, why: Closed) {
        let Some(connection) = self.connections.remove(&id) else { return };
        self.reports += 1;
        connection.page.and_then(|page| self.by_page.remove(&page.id));
        let ended =
            connection.calls.into_values().map(|call| call.end(now, Some(RpcCode::Cancelled)));
        self.outputs.extend(ended);
        self.outputs.push_back(Output::Close { connection: id, why });
    }

    /// Offers a browser half, in place of any other revision of it.
    pub(crate) fn publish(&mut self, now: Instant, publication: Publication) {
        self.published.insert(publication.identity.id().into(), publication);
        self.reconcile_all(now);
    }

    /// Has every page unload a plugin.
    pub(crate) fn withdraw(&mut self, now: Instant, plugin_id: &str) {
        self.warned.remove(plugin_id);
        self.proven.remove(plugin_id);
        if self.published.remove(plugin_id).is_some() {
            self.reconcile_all(now);
        }
    }

    /// The revision of a plugin that is published.
    pub(crate) fn revision(&self, plugin_id: &str) -> Option<&str> {
        Some(self.published.get(plugin_id)?.identity.revision())
    }

    /// How a plugin is doing on the pages.
    pub(crate) fn activation(&self, plugin_id: &str) -> Activation {
        let mut pages =
            self.connections.values().filter_map(|it| Some((it.page.as_ref()?, &it.plugins)));
        let Some(publication) = self.published.get(plugin_id) else {
            let is_held = pages.any(|(_, plugins)| plugins.holds(plugin_id));
            return if is_held { ClientState::Draining } else { ClientState::NotPublished }.into();
        };
        let sent = pages.filter(|(page, _)| publication.is_for(page.actor()));
        let reports = sent.map(|(page, plugins)| (page, plugins.report_of(&publication.identity)));
        readiness::judge(publication.quorum, reports)
    }

    /// Whether this revision works on pages. One that is not published is untried.
    pub(crate) fn verdict(
        &self,
        plugin: &PluginIdentity,
        may_reject: fn(&Actor) -> bool,
    ) -> Verdict {
        if self.proven.get(plugin.id()).is_some_and(|it| **it == *plugin.revision()) {
            return Verdict::Runs;
        }
        let Some(publication) = self.current(plugin) else { return Verdict::Untried };
        let pages = self.connections.values().filter(|it| it.page.is_some());
        let sent = pages.filter(|it| publication.is_for(&it.actor));
        readiness::verdict(sent.map(|it| (it.plugins.report_of(plugin), may_reject(&it.actor))))
    }

    /// The file at `/plugins/{id}/{revision}/{file}`, if that is current and is for this actor.
    pub(crate) fn asset(
        &self,
        actor: &Actor,
        plugin: &PluginIdentity,
        file: &str,
    ) -> Option<&Asset> {
        self.current(plugin).filter(|publication| publication.is_for(actor))?.asset(file)
    }

    fn current(&self, plugin: &PluginIdentity) -> Option<&Publication> {
        self.published.get(plugin.id()).filter(|publication| publication.identity == *plugin)
    }

    /// Whether calls and events may pass between this page and this revision of a plugin.
    fn links(&self, connection: &Connection, plugin: &PluginIdentity) -> bool {
        self.current(plugin).is_some_and(|it| it.is_for(&connection.actor))
            && connection.plugins.runs(plugin)
    }

    fn reconcile_all(&mut self, now: Instant) {
        self.reports += 1;
        for id in Vec::from_iter(self.connections.keys().copied()) {
            self.reconcile(now, id);
        }
    }

    /// Sends the whole desired set, unless the page has it, or is busy with an earlier one.
    fn reconcile(&mut self, now: Instant, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id).filter(|it| it.page.is_some()) else {
            return;
        };
        let desired = self.published.values().filter(|it| it.is_for(&connection.actor));
        let Some(number) = connection.plugins.open(desired.clone().map(|it| &it.identity)) else {
            return;
        };
        connection.deadline = now.checked_add(self.limits.page_timeout);
        let desired = desired.map(|it| it.desired(&connection.prefix)).collect();
        let frame = HostFrame::Reconcile { operation_id: operation_id(id, number), desired };
        self.outputs.push_back(Output::Send { to: id, text: frame.encode() });
    }
}

/// With the connection in it, so that a page's answer to an earlier connection counts for nothing.
fn operation_id(connection: ConnectionId, number: u64) -> String {
    format!("{}-{number}", connection.0)
}

fn operation_number(connection: ConnectionId, id: &str) -> Option<u64> {
    id.split_once('-')?.1.parse().ok().filter(|number| operation_id(connection, *number) == id)
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine").field("pages", &self.by_page.len()).finish_non_exhaustive()
    }
}
