//! A script's `ctx.channel`.

use harness_bridge::{Audience as Pages, Channel, FromPage, Page, Rpc, RpcError, ToPage};
use harness_core::{Actor, BoxError, Effect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Audience,
    run::{Handler, Running},
};
use crate::sandbox::{Failure, Refusal};

#[derive(Deserialize)]
pub(super) struct Outgoing {
    name: String,
    #[serde(default)]
    payload: Value,
    to: To,
}

/// Strict, since a recipient that is missing, misspelled or `null` must not come to mean everyone.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum To {
    Everyone(bool),
    PageId(String),
    Actor(Actor),
}

fn channel(running: &Running) -> Result<Channel, Refusal> {
    let channel = running.script.bridge.as_ref().and_then(|it| it.channel(&running.ctx).ok());
    channel.ok_or_else(|| Refusal::invalid("only a plugin has a browser half, and so a channel"))
}

fn message(payload: Value, page: &Page) -> Value {
    json!({ "payload": payload, "page": { "id": page.id(), "actor": page.actor() } })
}

pub(super) fn answer(
    running: &Running,
    name: String,
    handler: Handler,
) -> Result<Effect, BoxError> {
    let audience = running.script.audience;
    Ok(channel(running)?.rpc(&Rpc::<Value, Value>::named(name), move |arguments, page| {
        let handler = handler.clone();
        async move {
            handler.call(&message(arguments, &page), None).await.map_err(|failure| match failure {
                Failure::Threw(thrown) if thrown.public => RpcError::public(thrown.message),
                _ if audience == Audience::Author => RpcError::public(failure.to_string()),
                _ => failure.into(),
            })
        }
    })?)
}

pub(super) fn listen(
    running: &Running,
    name: String,
    handler: Handler,
) -> Result<Effect, BoxError> {
    let event = FromPage::<Value>::named(name);
    Ok(channel(running)?.on(&event, move |payload, page| handler.tell(&message(payload, page)))?)
}

pub(super) fn emit(
    running: &Running,
    Outgoing { name, payload, to }: Outgoing,
) -> Result<(), Refusal> {
    let pages = match &to {
        To::Everyone(true) => Pages::All,
        To::Everyone(false) => return Err(Refusal::invalid("`everyone` can only be true")),
        To::PageId(id) => Pages::Page(id),
        To::Actor(actor) => Pages::Actor(actor),
    };
    channel(running)?
        .emit(&ToPage::named(name), &payload, pages)
        .map(drop)
        .map_err(Refusal::invalid)
}
