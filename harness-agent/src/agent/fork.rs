//! What a fork takes of a log.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    sync::Arc,
};

use futures::TryStreamExt;

use crate::{
    error::{Error, new_id},
    json,
    record::{Entry, Item, LogEvent},
    session::Log,
    store::{Lookup, Prefix},
    turn::Engine,
};

/// The log up to the end of `turn_id`, or of its last turn and the plugins' entries after it, and
/// how its waits stand now.
pub(super) async fn prefix(
    engine: &Engine,
    log: Log,
    turn_id: Option<&str>,
) -> Result<Prefix, Error> {
    let (mut found, mut summary_seq, mut waits) = (None, 0, Vec::<String>::new());
    let (log_end, mut is_in_turn) = (log.end().await?, false);
    let (mut entries, mut first_references) = (pin!(log.entries(0)), HashMap::new());
    while let Some(mut entry) = entries.try_next().await?.filter(|it| it.seq <= log_end.last_seq) {
        for hash in hashes(&mut entry.event) {
            first_references.entry(hash).or_insert(entry.seq);
        }
        is_in_turn &= !matches!(entry.event, LogEvent::TurnEnded { .. });
        let mut end = |id: &String| waits.retain(|wait| wait != id);
        match &entry.event {
            LogEvent::TurnStarted { .. } => is_in_turn = true,
            LogEvent::PluginEntry { .. } if turn_id.is_none() && !is_in_turn => {
                found = Some((entry.seq, summary_seq, waits.clone()));
            }
            LogEvent::Summary(_) => summary_seq = entry.seq,
            LogEvent::CallResolved { settlement, .. } => end(&settlement.id),
            LogEvent::ApprovalResolved { resolution, .. } => end(&resolution.approval_id),
            LogEvent::WaitForked { id } => end(id),
            LogEvent::ApprovalRequested { approval, .. } if !waits.contains(&approval.id) => {
                waits.push(approval.id.clone());
            }
            LogEvent::CallWaiting { wait, .. } if !waits.contains(&wait.id) => {
                waits.push(wait.id.clone())
            }
            LogEvent::TurnEnded { .. } if turn_id.is_none_or(|id| *id == *entry.turn_id) => {
                found = Some((entry.seq, summary_seq, waits.clone()));
                if turn_id.is_some() {
                    break;
                }
            }
            _ => {}
        }
    }
    let (last_seq, summary_seq, waits) = match (found, turn_id) {
        (None, Some(turn_id)) => return Err(Error::not_found("finished turn", turn_id)),
        (found, _) => found.unwrap_or_default(),
    };

    let mut events = Vec::new();
    if turn_id.is_none() && !is_in_turn {
        let notes = log_end.notes.iter().filter_map(Item::note);
        events.extend(notes.filter(|it| matches!(it, LogEvent::PluginEntry { .. })).cloned());
    }
    for id in waits {
        match engine.find(Lookup::Id(&id)).await? {
            Some(execution) if execution.is_done() => {
                let quote_bytes = engine.settings().model_tool_result_bytes;
                let settlement = Box::new(execution.settlement());
                events.push(LogEvent::CallResolved { settlement, steps: 0, quote_bytes });
            }
            open => {
                let review = open.and_then(|it| it.review()).filter(|it| it.approver.is_some());
                events.extend(
                    review.map(|review| LogEvent::ApprovalDecided { review: Box::new(review) }),
                );
                events.push(LogEvent::WaitForked { id });
            }
        }
    }
    first_references.retain(|_, seq| *seq <= last_seq);
    let attachments =
        BTreeSet::from_iter(first_references.into_keys().chain(events.iter_mut().flat_map(hashes)));
    let turn_id: Arc<str> = new_id().into();
    let entry = |(seq, event)| json::encode(&Entry::new(seq, Arc::clone(&turn_id), event));
    let then = (last_seq + 1..).zip(events).map(entry).collect();
    Ok(Prefix { last_seq, summary_seq, then, attachments })
}

fn hashes(event: &mut LogEvent) -> impl Iterator<Item = String> {
    event.attachments_mut().into_iter().map(|it| it.hash().to_owned())
}
