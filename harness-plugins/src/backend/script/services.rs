//! Services and events between scripts. Their kernel keys are private, so a script can neither
//! reach nor pose as anything of the host's.

use std::{sync::Arc, time::Duration};

use harness_core::{Effect, Emit, Error, ServiceKey};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Script,
    run::{Handler, Running},
};
use crate::sandbox::{Failure, Refusal};

const EVENT: Emit<(Event, Handler)> = Emit::new("script/event");
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn key(script: &Script, name: &str) -> ServiceKey<Handler> {
    ServiceKey::named(format!("{}/{name}", script.realm))
}

pub(super) fn provide(running: &Running, name: &str, handler: Handler) -> Result<Effect, Error> {
    running.ctx.provide(&key(&running.script, name), Arc::new(handler))
}

#[derive(Deserialize)]
pub(super) struct ServiceCall {
    pub(super) name: String,
    method: String,
    args: Vec<Value>,
}

impl ServiceCall {
    pub(super) async fn send(self, running: &Running) -> Result<Value, Refusal> {
        let Self { name, method, args } = self;
        let (ctx, key) = (&running.ctx, key(&running.script, &name));
        // What was injected is still there while this script's cleanups run, though out of sight.
        let (required, leased) = (ctx.require(&key).ok(), ctx.lookup(&key).ok().flatten());
        let missing = || Refusal::new("SERVICE_MISSING", format!("nothing provides `{name}`"));
        let handler = required.as_deref().or(leased.as_deref()).ok_or_else(missing)?;

        let args = json!({ "method": method, "args": args });
        match tokio::time::timeout(CALL_TIMEOUT, handler.call(&args, None)).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(Failure::Threw(thrown))) => Err(Refusal::new("SERVICE_FAILED", thrown.message)),
            Ok(Err(failure)) => Err(Refusal::new("SERVICE_FAILED", format!("`{name}`: {failure}"))),
            Err(_) => {
                Err(Refusal::new("TIMEOUT", format!("`{name}` did not answer in {CALL_TIMEOUT:?}")))
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Event {
    name: String,
    args: Vec<Value>,
}

/// The script has told its own listeners already.
pub(super) fn emit(running: &Running, event: Event, sender: Handler) {
    let name = format!("{}/{}", running.script.realm, event.name);
    running.ctx.emit(&EVENT, &(Event { name, ..event }, sender));
}

pub(super) fn listen(running: &Running, name: &str, handler: Handler) -> Result<Effect, Error> {
    let name = format!("{}/{name}", running.script.realm);
    running.ctx.on(&EVENT, move |(event, sender)| {
        if event.name == name && !handler.is_of_same_script(sender) {
            handler.tell(&event.args);
        }
    })
}
