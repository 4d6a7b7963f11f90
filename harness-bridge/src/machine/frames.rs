//! What each frame from a page does.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use harness_core::PluginIdentity;

use super::{Machine, operation_number};
use crate::{
    frame::{Name, PageFrame, PluginReport, Received, Skipped, Unreadable},
    handlers::CAUSES,
    output::{Closed, ConnectionId, Output},
    page::{Held, Page, Plugins},
};

impl Machine {
    /// Takes one frame from a page. One that is merely bad changes nothing.
    pub(crate) fn handle_received(&mut self, now: Instant, id: ConnectionId, received: Received) {
        let Some(connection) = self.connections.get(&id) else { return };
        let (page, Received { frame, skipped }) = (connection.page.clone(), received);
        let frame = match frame {
            Ok(frame) => frame,
            Err(Unreadable::OtherVersion) => return self.close(now, id, Closed::UnknownVersion),
            Err(Unreadable::Malformed(_)) if page.is_none() => {
                return self.close(now, id, Closed::NoHello);
            }
            Err(Unreadable::Malformed(why)) => {
                return tracing::debug!(target: CAUSES, "a page sent a bad frame: {why}");
            }
        };
        match (page, frame) {
            (None, PageFrame::Hello { page_id, loaded }) => self.greet(now, id, page_id, loaded),
            (None, _) => self.close(now, id, Closed::NoHello),
            (Some(page), frame) if frame.page_id().is_some_and(|it| it != page.id()) => {
                self.close(now, id, Closed::FalsePageId);
            }
            (Some(page), frame) => self.act(now, id, page, frame, skipped),
        }
    }

    #[cfg(test)]
    pub(crate) fn handle_frame(&mut self, now: Instant, id: ConnectionId, text: &str) {
        let anyone = harness_core::Actor::user("anyone");
        let mut memory = harness_core::Budget::of_bytes(usize::MAX).empty_share(&anyone);
        self.handle_received(now, id, Received::read(text, self.limits.frame_bytes, &mut memory));
    }

    fn greet(
        &mut self,
        now: Instant,
        id: ConnectionId,
        Name(page_id): Name,
        loaded: BTreeMap<Name, Name>,
    ) {
        let page = Page { id: page_id, actor: Arc::clone(&self.connections[&id].actor) };
        if let Some(&earlier) = self.by_page.get(&page.id) {
            if !page.is_of(&self.connections[&earlier].actor) {
                return self.close(now, id, Closed::FalsePageId);
            }
            self.close(now, earlier, Closed::Replaced);
        }
        self.by_page.insert(Arc::clone(&page.id), id);
        if let Some(connection) = self.connections.get_mut(&id) {
            (connection.page, connection.plugins) = (Some(page), Plugins::new(loaded));
        }
        self.reports += 1;
        self.reconcile(now, id);
    }

    /// Once for a revision, however many pages it fails on.
    fn warn_of_failures(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get(&id) else { return };
        for (plugin, publication) in &self.published {
            let report = connection.plugins.report_of(&publication.identity);
            if let Some(Held { revision, state: PluginReport::Failed, error, .. }) = report
                && self.warned.insert(Arc::clone(plugin), Arc::clone(revision)).as_ref()
                    != Some(revision)
            {
                let (plugin, revision, cause) = (&**plugin, &**revision, error.as_deref());
                tracing::warn!(target: CAUSES, plugin, revision, cause, "a browser half failed on a page");
            }
        }
    }

    fn act(
        &mut self,
        now: Instant,
        id: ConnectionId,
        page: Page,
        frame: PageFrame,
        skipped: Option<Skipped>,
    ) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        match frame {
            PageFrame::RpcCall { call_id, plugin_id, revision, method, arguments, .. } => {
                let plugin = PluginIdentity::new(plugin_id.0, revision.0);
                let call = self.new_call(now, page, plugin, method.0);
                self.begin_call(id, call_id.0, call, skipped.map_or(Ok(arguments.into()), Err));
            }
            PageFrame::Hello { .. } => tracing::debug!("a page said hello twice"),
            PageFrame::PluginResult {
                operation_id,
                plugin_id,
                revision: Name(revision),
                state,
                error,
                download_failed,
            } => {
                let plugin = PluginIdentity::new(&*plugin_id, &*revision);
                if let Some(number) = operation_number(id, &operation_id) {
                    let is_broken = state == PluginReport::Failed && !download_failed;
                    let held = Held { revision: Arc::clone(&revision), state, error, is_broken };
                    connection.plugins.report(number, plugin_id, held);
                }
                let report = connection.plugins.report_of(&plugin);
                if report.is_some_and(|it| it.state == PluginReport::Active)
                    && self.links(&self.connections[&id], &plugin)
                {
                    self.proven.insert(plugin.id().into(), revision);
                }
                self.reports += 1;
                if state == PluginReport::Failed {
                    self.warn_of_failures(id);
                }
            }
            PageFrame::ReconcileComplete { operation_id, error, .. } => {
                let number = operation_number(id, &operation_id);
                if number
                    .is_some_and(|number| connection.plugins.complete(number, error.as_deref()))
                {
                    connection.deadline = None;
                    self.reports += 1;
                    self.warn_of_failures(id);
                    self.reconcile(now, id);
                }
            }
            PageFrame::RpcCancel { call_id, .. } => self.cancel_call(now, id, call_id.0),
            PageFrame::Event { plugin_id, revision, name: Name(name), payload, .. } => {
                let plugin = PluginIdentity::new(plugin_id.0, revision.0);
                if self.links(&self.connections[&id], &plugin) {
                    self.outputs.push_back(Output::Event { plugin, name, payload, page });
                }
            }
        }
    }
}
