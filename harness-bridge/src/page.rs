//! One page: what it has been asked to run, and what it says that it runs.

use std::{collections::BTreeMap, sync::Arc};

use harness_core::{Actor, PluginIdentity};

use crate::frame::{Name, PluginReport};

const MAX_ERROR_BYTES: usize = 2048;
/// Of those that a `hello` names. The rest are unloaded all the same.
const MAX_HELD: usize = 1024;

/// One connected browser tab. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Page {
    pub(crate) id: Arc<str>,
    pub(crate) actor: Arc<Actor>,
}

impl Page {
    /// The id that it chose for itself.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Who views it. It comes from authentication, never from the page.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    pub(crate) fn is_of(&self, actor: &Actor) -> bool {
        (self.actor.tenant(), self.actor.id()) == (actor.tenant(), actor.id())
    }
}

pub(crate) struct Held {
    pub(crate) revision: Arc<str>,
    pub(crate) state: PluginReport,
    pub(crate) error: Option<String>,
    /// The page ran its code, and that failed. A download that failed says nothing of the code.
    pub(crate) is_broken: bool,
}

struct Wanted {
    revision: Arc<str>,
    /// The first of the unbroken run of operations that ask for this revision.
    since: u64,
}

/// Operations are numbered from 1 on each connection, and only the latest can be open.
#[derive(Default)]
pub(crate) struct Plugins {
    held: BTreeMap<Arc<str>, Held>,
    wanted: BTreeMap<Arc<str>, Wanted>,
    operation: u64,
    is_open: bool,
}

impl Plugins {
    pub(crate) fn new(loaded: BTreeMap<Name, Name>) -> Self {
        let active = |Name(revision)| Held {
            revision,
            state: PluginReport::Active,
            error: None,
            is_broken: false,
        };
        let held =
            loaded.into_iter().take(MAX_HELD).map(|(Name(id), revision)| (id, active(revision)));
        Self { held: held.collect(), ..Self::default() }
    }

    pub(crate) fn holds(&self, plugin_id: &str) -> bool {
        self.held.get(plugin_id).is_some_and(|held| held.state != PluginReport::Failed)
    }

    pub(crate) fn report_of(&self, plugin: &PluginIdentity) -> Option<&Held> {
        self.held.get(plugin.id()).filter(|held| *held.revision == *plugin.revision())
    }

    pub(crate) fn runs(&self, plugin: &PluginIdentity) -> bool {
        let is_up =
            |held: &Held| matches!(held.state, PluginReport::Loading | PluginReport::Active);
        self.report_of(plugin).is_some_and(is_up)
    }

    /// Opens an operation for `desired`, which is in order of id, if one is due.
    pub(crate) fn open<'a>(
        &mut self,
        desired: impl Iterator<Item = &'a PluginIdentity> + Clone,
    ) -> Option<u64> {
        let asked = self.wanted.iter().map(|(id, wanted)| (&**id, &*wanted.revision));
        let is_same =
            self.operation > 0 && asked.eq(desired.clone().map(|it| (it.id(), it.revision())));
        if self.is_open || is_same {
            return None;
        }
        (self.operation, self.is_open) = (self.operation + 1, true);
        let mut earlier = std::mem::take(&mut self.wanted);
        for plugin in desired {
            let kept = earlier.remove(plugin.id()).filter(|it| *it.revision == *plugin.revision());
            let new = || Wanted { revision: plugin.revision().into(), since: self.operation };
            self.wanted.insert(plugin.id().into(), kept.unwrap_or_else(new));
        }
        Some(self.operation)
    }

    /// A report counts if the page was asked for that revision in `operation` and ever since, or if
    /// it is of letting go of one that the page held. One may come long after its operation, as
    /// when a service arrives.
    pub(crate) fn report(&mut self, operation: u64, Name(id): Name, mut report: Held) {
        let wanted = self.wanted.get(&id).filter(|wanted| wanted.revision == report.revision);
        let is_leaving = matches!(report.state, PluginReport::Unloading | PluginReport::Absent);
        let counts = match wanted {
            Some(wanted) => (wanted.since..=self.operation).contains(&operation),
            None => {
                let is_held =
                    self.held.get(&id).is_some_and(|held| held.revision == report.revision);
                is_held && is_leaving && operation == self.operation
            }
        };
        match report.state {
            _ if !counts => {}
            PluginReport::Absent => drop(self.held.remove(&id)),
            _ => {
                report.error = report.error.as_deref().map(shorten);
                self.held.insert(id, report);
            }
        }
    }

    /// Whether it was the open one. What it has asked for and heard nothing of has failed.
    pub(crate) fn complete(&mut self, operation: u64, error: Option<&str>) -> bool {
        if !self.is_open || operation != self.operation {
            return false;
        }
        self.is_open = false;
        self.held
            .retain(|id, held| self.wanted.get(id).is_some_and(|it| it.revision == held.revision));
        for (id, Wanted { revision, .. }) in &self.wanted {
            let is_settled = |held: &Held| error.is_none() || held.state != PluginReport::Loading;
            if !self.held.get(id).is_some_and(is_settled) {
                let error = Some(shorten(error.unwrap_or("the page did not report on it")));
                let failed = Held {
                    revision: Arc::clone(revision),
                    state: PluginReport::Failed,
                    error,
                    is_broken: false,
                };
                self.held.insert(Arc::clone(id), failed);
            }
        }
        true
    }
}

fn shorten(error: &str) -> String {
    error[..error.floor_char_boundary(MAX_ERROR_BYTES)].to_owned()
}
