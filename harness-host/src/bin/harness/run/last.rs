//! The last conversation in each workspace, for `--continue`.

use std::path::Path;

use harness_agent::{Paging, Said, Session, Values};
use harness_host::Harness;

use crate::{
    Result, actors,
    terminal::{note, summary},
};

pub(super) struct LastSession {
    values: Values,
    /// The workspace's path, or nothing.
    key: String,
}

impl LastSession {
    pub(super) fn of(harness: &Harness, workspace: Option<&Path>) -> Result<Self> {
        let root = workspace.map(Path::canonicalize).transpose()?.unwrap_or_default();
        Ok(Self {
            values: harness.agent().store().values("harness/terminal"),
            key: root.to_string_lossy().into(),
        })
    }

    /// Gives its id, and shows where it had come to.
    pub(super) async fn resume(&self, harness: &Harness) -> Result<String> {
        let none = || "there is no conversation to continue here; leave out --continue";
        let (_, id) = self.values.get::<String>(&self.key).await?.ok_or_else(none)?;
        let session = match harness.agent().session(&actors::operator(), &id).await {
            Err(error) if error.code() == "NOT_FOUND" => return Err(none().into()),
            session => session?,
        };
        note(format_args!("· continuing from: {}", summary(&last_message(&session).await?)));
        Ok(id)
    }

    /// Of two terminals that race, either may be the last.
    pub(super) async fn set(&self, id: &str) -> Result {
        let (version, last) = self.values.get::<String>(&self.key).await?.unwrap_or_default();
        if last != id {
            self.values.set(&self.key, version, &id).await?;
        }
        Ok(())
    }
}

/// What the user said last. A turn that goes on after a wait has no message of its own.
async fn last_message(session: &Session) -> Result<String> {
    let mut cursor = None;
    loop {
        let page = session.recent_transcript(Paging::first(4).after(cursor)).await?;
        let said = page.items.into_iter().rev().find_map(|item| match item.said {
            Said::User { content, .. } => Some(content),
            _ => None,
        });
        cursor = page.next_cursor;
        if said.is_some() || cursor.is_none() {
            return Ok(said.unwrap_or_default());
        }
    }
}
