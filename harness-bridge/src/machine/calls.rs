//! Calls from pages, and events to them.

use std::{sync::Arc, time::Instant};

use harness_core::{Exhausted, PluginIdentity};
use serde_json::{Value, value::RawValue};

use super::Machine;
use crate::{
    frame::{HostFrame, Skipped, is_name},
    output::{Audience, CallKey, ConnectionId, Output, RpcRecord, Unsendable},
    page::Page,
    rpc_error::RpcCode,
    rpc_error::RpcError,
};

/// Room for the rest of the frame.
const EVENT_OVERHEAD: usize = 2048;

pub(super) struct OpenCall {
    number: u64,
    began: Instant,
    page: Page,
    plugin: PluginIdentity,
    method: Arc<str>,
}

impl OpenCall {
    pub(super) fn end(self, now: Instant, error: Option<RpcCode>) -> Output {
        let Self { began, page, plugin, method, .. } = self;
        Output::Ended(RpcRecord {
            page,
            plugin,
            method,
            error,
            duration: now.saturating_duration_since(began),
        })
    }
}

impl Machine {
    /// Answers a call, unless it has been cancelled or its page has gone.
    pub(crate) fn handle_result(
        &mut self,
        now: Instant,
        key: &CallKey,
        result: Result<Value, RpcError>,
    ) {
        let Some(connection) = self.connections.get_mut(&key.connection) else { return };
        if connection.calls.get(&key.call_id).is_some_and(|call| call.number == key.number)
            && let Some(call) = connection.calls.remove(&key.call_id)
        {
            self.answer(now, key.connection, &key.call_id, call, result);
        }
    }

    /// Sends an event to those of `audience` that run this revision, and says how many that is.
    pub(crate) fn emit(
        &mut self,
        plugin: &PluginIdentity,
        audience: Audience<'_>,
        name: &str,
        payload: &RawValue,
    ) -> Result<usize, Unsendable> {
        if !is_name(name) {
            return Err(Unsendable("An event's name has 1 to 256 bytes.".to_owned()));
        } else if payload.get().len() + EVENT_OVERHEAD > self.limits.frame_bytes {
            return Err(Unsendable(self.too_large("event").message().to_owned()));
        }
        let ids: Vec<ConnectionId> = match audience {
            Audience::Page(id) => self.by_page.get(id).copied().into_iter().collect(),
            Audience::All | Audience::Actor(_) => self.connections.keys().copied().collect(),
        };
        let before = self.outputs.len();
        for to in ids {
            let connection = &self.connections[&to];
            let is_meant =
                |page: &&Page| !matches!(audience, Audience::Actor(actor) if !page.is_of(actor));
            if let Some(page) = connection.page.as_ref().filter(is_meant)
                && self.links(connection, plugin)
            {
                let (page_id, plugin_id, revision) = (page.id(), plugin.id(), plugin.revision());
                let text =
                    HostFrame::Event { page_id, plugin_id, revision, name, payload }.encode();
                self.outputs.push_back(Output::Send { to, text });
            }
        }
        Ok(self.outputs.len() - before)
    }

    pub(super) fn new_call(
        &mut self,
        began: Instant,
        page: Page,
        plugin: PluginIdentity,
        method: Arc<str>,
    ) -> OpenCall {
        self.counter += 1;
        OpenCall { number: self.counter, began, page, plugin, method }
    }

    pub(super) fn begin_call(
        &mut self,
        id: ConnectionId,
        call_id: Arc<str>,
        call: OpenCall,
        arguments: Result<Value, Skipped>,
    ) {
        let (connection, most) = (&self.connections[&id], self.limits.calls_per_page);
        let admitted = if connection.calls.contains_key(&call_id) {
            // An answer would be taken for that of the call which has the id.
            return tracing::debug!("a page used the id of a call that is in flight");
        } else if !self.links(connection, &call.plugin) {
            Err(RpcError::stale())
        } else if connection.calls.len() >= most {
            Err(RpcError::public(format!(
                "A page may have {most} calls in flight (`bridge_calls`)."
            )))
        } else {
            arguments.map_err(|skipped| match skipped {
                Skipped::TooLarge => self.too_large("call"),
                Skipped::TooHeavy(fault) => RpcError::public(format!("The call {fault}.")),
                Skipped::NoMemory(Exhausted { limit, .. }) => RpcError::public(format!(
                    "The host has no room for you in its {limit} bytes (`in_flight_bytes`). Try again shortly."
                )),
            })
        };
        match admitted {
            Ok(arguments) => {
                let key =
                    CallKey { connection: id, call_id: Arc::clone(&call_id), number: call.number };
                let (plugin, method, page) =
                    (call.plugin.clone(), Arc::clone(&call.method), call.page.clone());
                self.outputs.push_back(Output::Call { key, plugin, method, arguments, page });
                self.connections
                    .get_mut(&id)
                    .map(|connection| connection.calls.insert(call_id, call));
            }
            Err(error) => self.answer(call.began, id, &call_id, call, Err(error)),
        }
    }

    pub(super) fn cancel_call(&mut self, now: Instant, id: ConnectionId, call_id: Arc<str>) {
        let Some(call) = self.connections.get_mut(&id).and_then(|it| it.calls.remove(&call_id))
        else {
            return;
        };
        let key = CallKey { connection: id, call_id: Arc::clone(&call_id), number: call.number };
        self.outputs.push_back(Output::Abort(key));
        self.answer(now, id, &call_id, call, Err(RpcError::cancelled()));
    }

    fn answer(
        &mut self,
        now: Instant,
        to: ConnectionId,
        call_id: &str,
        call: OpenCall,
        result: Result<Value, RpcError>,
    ) {
        let encoded = result.and_then(|result| {
            let text = HostFrame::RpcResult { call_id, result: &result }.encode();
            if text.len() > self.limits.frame_bytes {
                Err(self.too_large("result"))
            } else {
                Ok(text)
            }
        });
        self.outputs.push_back(call.end(now, encoded.as_ref().err().map(RpcError::code)));
        let text = encoded.unwrap_or_else(|error| {
            HostFrame::RpcError {
                call_id,
                error_code: error.code(),
                error_message: error.message(),
            }
            .encode()
        });
        self.outputs.push_back(Output::Send { to, text });
    }

    fn too_large(&self, what: &str) -> RpcError {
        RpcError::public(format!(
            "The {what} is over {} bytes (`bridge_frame_bytes`).",
            self.limits.frame_bytes
        ))
    }
}
