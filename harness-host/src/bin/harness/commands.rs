//! `harness sessions` and `harness capabilities`, which read from a running host.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use harness_agent::model::FinishReason;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Result,
    args::{ClientArgs, SessionsAction, SessionsArgs},
    client::Client,
    terminal::{print_line, print_table, summary},
};

pub(crate) async fn sessions(args: SessionsArgs) -> Result {
    let (client, as_json) = (Client::new(&args.client)?, args.client.json);
    let whose = Vec::from_iter(args.actor.as_deref().map(|actor| ("actor", actor)));
    let request = |method, path: &[&str]| client.request(method, path).query(&whose);
    match &args.action {
        SessionsAction::List => {
            let sessions = client.list("sessions", &whose).await?;
            let row =
                |s: &Value| [text(&s["sessionId"]), time(&s["createdAt"]), time(&s["updatedAt"])];
            match as_json {
                true => print_line(json!({ "sessions": sessions }))?,
                false => print_table(["SESSION", "CREATED", "UPDATED"], sessions.iter().map(row))?,
            }
        }
        SessionsAction::Show { id, last } => {
            let read = request(Method::GET, &["sessions", id]).query(&[("limit", last)]);
            let session = client.json(read).await?;
            match as_json {
                true => print_line(session)?,
                false => items(&session["transcript"]).try_for_each(print_said)?,
            }
        }
        SessionsAction::Fork { .. } if args.actor.is_some() => {
            return Err("only its owner can fork a session; leave out --actor".into());
        }
        SessionsAction::Fork { id, turn } => {
            let fork = request(Method::POST, &["sessions", id, "fork"]);
            let copy = client.json(fork.json(&json!({ "turnId": turn }))).await?;
            match as_json {
                true => print_line(copy)?,
                false => print_line(text(&copy["sessionId"]))?,
            }
        }
        SessionsAction::Export { id } => {
            let mut log = client.send(request(Method::GET, &["sessions", id, "log"])).await?;
            while let Some(bytes) = client.while_alive(log.chunk()).await? {
                io::stdout().write_all(&bytes)?;
            }
        }
        SessionsAction::Delete { id } => {
            client.send(request(Method::DELETE, &["sessions", id])).await?;
            match as_json {
                true => print_line(json!({ "sessionId": id, "deleted": true }))?,
                false => print_line(format_args!("deleted {id}"))?,
            }
        }
    }
    Ok(())
}

fn print_said(said: &Value) -> io::Result<()> {
    if said["role"] == "tool" {
        return print_line(summary(&format!("← {}", text(&said["result"]))));
    }
    let (capability, outcome) = (text(&said["capabilityId"]), &said["outcome"]);
    if said["role"] == "result" {
        return print_line(summary(&format!("← result of {capability}: {outcome}")));
    }
    if said["role"] == "approval" {
        if let (Some(input), by) = (said.get("correctedInput"), text(&said["approver"]["id"])) {
            print_line(summary(&format!("· {by} corrected the input to {input}")))?;
        }
        let status = text(&said["status"]);
        return print_line(summary(&format!("← approval of {capability}, {status}: {outcome}")));
    }
    if said["content"].as_str().is_some_and(|content| !content.is_empty()) {
        print_line(format_args!("{}: {}", text(&said["role"]), text(&said["content"])))?;
    }
    let reason = FinishReason::deserialize(&said["finishReason"]).ok();
    if let Some(warning) = reason.and_then(FinishReason::warning) {
        print_line(format_args!("· {warning}"))?;
    }
    items(&said["calls"]).try_for_each(|call| {
        print_line(summary(&format!("→ {} {}", text(&call["name"]), text(&call["arguments"]))))
    })
}

pub(crate) async fn capabilities(args: ClientArgs) -> Result {
    let client = Client::new(&args)?;
    let mut by_id = BTreeMap::<String, Reach>::new();
    for surface in ["agent", "mcp", "direct"] {
        for listing in client.list("capabilities", &[("surface", surface)]).await? {
            let reach = by_id.entry(text(&listing["id"])).or_default();
            reach.surfaces.push(surface);
            reach.needs_approval.extend((listing["requiresApproval"] == true).then_some(surface));
            reach.listing = listing;
        }
    }
    if args.json {
        let listings = by_id.into_values().map(|Reach { mut listing, needs_approval, .. }| {
            listing["requiresApproval"] = (!needs_approval.is_empty()).into();
            listing
        });
        return Ok(print_line(json!({ "capabilities": listings.collect::<Vec<_>>() }))?);
    }
    let rows = by_id.into_iter().map(|(id, Reach { listing: it, surfaces, needs_approval })| {
        let approval =
            if needs_approval.is_empty() { "no".to_owned() } else { needs_approval.join(",") };
        [
            id,
            text(&it["sideEffect"]),
            text(&it["risk"]),
            surfaces.join(","),
            approval,
            text(&it["description"]),
        ]
    });
    Ok(print_table(["ID", "SIDE EFFECT", "RISK", "SURFACES", "APPROVAL", "DESCRIPTION"], rows)?)
}

/// A capability, and the surfaces on which the caller is offered it.
#[derive(Default)]
struct Reach {
    listing: Value,
    surfaces: Vec<&'static str>,
    needs_approval: Vec<&'static str>,
}

pub(crate) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn time(value: &Value) -> String {
    let text = text(value);
    text.parse().map_or(text, |time: jiff::Timestamp| format!("{time:.0}"))
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
