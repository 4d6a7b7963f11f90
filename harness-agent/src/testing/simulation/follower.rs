//! A client that follows one session, and keeps moving to another host with the last id it has.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use futures::TryStreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::{
    check::{Report, promise, text},
    host::Host,
};
use crate::{Agent, Error, Event, EventId, EventKind, testing::TestAgent};

pub(super) struct Follower {
    session: &'static str,
    events: Arc<Mutex<Vec<Event>>>,
    connection: Option<JoinHandle<Result<(), Error>>>,
}

impl Follower {
    pub(super) fn new(session: &'static str) -> Self {
        Self { session, events: Arc::default(), connection: None }
    }

    pub(super) fn step(&mut self, hosts: &[Host]) {
        if fastrand::u8(..15) == 0 {
            self.connection.take().inspect(JoinHandle::abort);
            let (session, events) = (self.session, Arc::clone(&self.events));
            let host = &hosts[fastrand::usize(..hosts.len())];
            self.connection = Some(host.serve(|agent| follow(agent, session, events)));
        }
    }

    /// Whether it has heard of the end of each turn in `log`.
    pub(super) fn has_caught_up(&self, log: &[Value]) -> bool {
        let is_end = |event: &&Event| matches!(event.kind, EventKind::TurnFinished { .. });
        self.events.lock().iter().filter(is_end).count()
            == log.iter().filter(|entry| entry["type"] == "turn.ended").count()
    }

    pub(super) fn check(&self, log: &[Value], report: &mut Report) {
        let (session, events) = (self.session, self.events.lock().clone());
        promise!(report, self.has_caught_up(log), "the follower of {session} missed a turn's end");
        let is_in_order = events.is_sorted_by(|earlier, later| earlier.id < later.id);
        promise!(report, is_in_order, "the follower of {session} got an id twice or out of order");

        let mut streamed = BTreeMap::<u64, String>::new();
        for event in events.iter() {
            if let EventKind::Text { delta } = &event.kind {
                *streamed.entry(event.id.seq).or_default() += delta;
            }
        }
        for (seq_before, entry) in (0..).zip(log) {
            let got = streamed.remove(&seq_before).unwrap_or_default();
            if entry["type"] == "model.answer" {
                let is_whole = got == text(&entry["message"]["content"]);
                promise!(report, is_whole, "a follower got {got:?} of {entry}");
                report.count("answers followed");
            } else if let Some(chunks) = entry["chunks"].as_array() {
                // A host may have sent more than it lived to store.
                let kept = String::from_iter(chunks.iter().map(|chunk| text(&chunk["text"])));
                promise!(report, got.starts_with(&kept), "a follower got {got:?} of {entry}");
                if log.get(seq_before as usize + 1).is_some_and(|it| it["type"] == "turn.resumed") {
                    report.count("half answers kept by a takeover");
                }
            }
        }
    }
}

async fn follow(agent: Agent, session: &str, events: Arc<Mutex<Vec<Event>>>) -> Result<(), Error> {
    let session = agent.session(&TestAgent::actor(), session).await?;
    let after = events.lock().last().map_or(EventId::default(), |event| event.id);
    let mut more = pin!(session.events(after));
    while let Some(event) = more.try_next().await? {
        events.lock().push(event);
    }
    Ok(())
}
