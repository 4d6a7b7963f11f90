//! What governance costs: one call through the whole pipeline, and one listing.
//!
//! There are 300 capabilities and three policies, one for each phase. A call has its input and
//! output validated, and its three audit records are delivered to a sink that keeps the latest in
//! memory. The metrics are on, as they always are.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use harness_host::{
    agent::{AuditKind, AuditRecord, AuditSink, Filter},
    prelude::*,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use crate::{cpu_time, median};

const CAPABILITIES: usize = 300;
const ROUNDS: usize = 15;
const CALLS: u32 = 20_000;
const LISTINGS: u32 = 1000;

#[derive(Deserialize, JsonSchema)]
struct Refund {
    #[schemars(length(min = 1, max = 40))]
    order: String,
    #[schemars(range(min = 1))]
    amount: u32,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    order: String,
    refunded: u32,
}

pub(crate) async fn run() -> Result<(), BoxError> {
    let (sink, mut completed) = sink();
    let builder = Harness::builder().audit_to_store(false).plugin(sink);
    let builder = policies().into_iter().fold(builder, |builder, policy| builder.plugin(policy));
    let harness = (0..CAPABILITIES).map(refund).fold(builder, |b, it| b.plugin(it)).start().await?;
    let (agent, actor) =
        (harness.agent(), Actor::user("ada").with_tenant("acme").with_roles(["staff"]));

    let (mut calls, mut listings) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        let start = cpu_time();
        for _ in 0..CALLS {
            let input = json!({ "order": "A-17", "amount": 120 });
            let envelope = agent.call(CallRequest::new(actor.clone(), "orders.refund150", input));
            if envelope.await?.into_result()?["refunded"] != 120 {
                return Err("a wrong output".into());
            }
        }
        let all_audited = completed.wait_for(|count| *count == round * CALLS as usize);
        tokio::time::timeout(Duration::from_secs(10), all_audited)
            .await
            .map_err(|_| "records were lost")??;
        calls.push((cpu_time() - start) / CALLS);

        let start = cpu_time();
        for _ in 0..LISTINGS {
            if agent.describe(&actor, Surface::Direct, &Filter::default()).await?.len()
                != CAPABILITIES
            {
                return Err("a wrong listing".into());
            }
        }
        listings.push((cpu_time() - start) / LISTINGS);
    }
    println!("| Work | CPU |\n|---|---:|");
    println!("| A governed call | {:.1?} |", median(calls));
    println!("| `describe` at {CAPABILITIES} capabilities | {:.0?} |", median(listings));
    Ok(harness.shutdown().await?)
}

fn refund(number: usize) -> Capability {
    let id = format!("orders.refund{number}");
    Capability::write(id, "Refund an order.", |Refund { order, amount }, _| async move {
        Ok(Receipt { order, refunded: amount })
    })
    .output::<Receipt>()
    .risk(Risk::Medium)
    .expose([Surface::Direct])
}

fn policies() -> [Policy; 3] {
    let unless = |is_fine, decision| if is_fine { Decision::Allow } else { decision };
    let refuse = || Decision::Deny(String::new());
    [
        Policy::discovery("staff", move |call| {
            unless(call.actor().has_role("staff"), Decision::Hide)
        }),
        Policy::new("limit", move |call| {
            unless(call.input()["amount"].as_u64() < Some(500), refuse())
        }),
        Policy::new("tenant", move |call| unless(call.actor().tenant().is_some(), refuse()))
            .recheck(),
    ]
}

/// A sink, and how many completed calls it has been told of.
fn sink() -> (AuditSink, watch::Receiver<usize>) {
    let (count, completed) = watch::channel(0);
    let latest = Mutex::new(VecDeque::<Arc<AuditRecord>>::new());
    let sink = AuditSink::new("memory", move |records| {
        let more = records.iter().filter(|record| record.kind == AuditKind::Completed).count();
        let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.extend(records);
        let excess = latest.len().saturating_sub(1000);
        latest.drain(..excess);
        count.send_modify(|count| *count += more);
        std::future::ready(Ok(()))
    });
    (sink, completed)
}
