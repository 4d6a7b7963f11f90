//! How a browser half is doing: a pure function of what the pages have said.

use serde::Serialize;

use crate::{
    frame::PluginReport,
    page::{Held, Page},
    publication::Quorum,
};

const MAX_DIAGNOSTICS: usize = 100;

/// A browser half at one instant. It serialises as the control API sends it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Activation {
    /// The verdict.
    pub state: ClientState,
    /// The rule by which it was reached, while the plugin is published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<Quorum>,
    /// The pages that are sent it.
    pub pages: PageCounts,
    /// The first 100 of them on which it has failed or is waiting.
    pub diagnostics: Vec<PageDiagnostic>,
}

/// The verdict on a browser half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClientState {
    /// The plugin has none.
    NotApplicable,
    /// No page is offered it.
    NotPublished,
    /// It is withdrawn, and a page still holds it.
    Draining,
    /// No page that would be sent it is connected.
    Unobserved,
    /// The quorum is not met, and some pages have yet to say.
    Reconciling,
    /// The quorum is met, and it has failed on no page.
    Active,
    /// The quorum is met, though it has failed on some.
    Degraded,
    /// The quorum cannot be met by these pages.
    Failed,
}

/// Pages by what they say of the current revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the first is the sum of the others")]
pub struct PageCounts {
    pub connected: usize,
    pub active: usize,
    pub pending: usize,
    pub failed: usize,
}

/// Why one page does not run a plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PageDiagnostic {
    /// The page.
    pub page_id: String,
    /// What it says.
    pub state: PluginReport,
    /// Its own words.
    pub error: Option<String>,
}

/// Whether one revision of a browser half works at all.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// No page has run its code, and none is about to.
    Untried,
    /// No page has run it yet, and some are loading it.
    Pending,
    /// A page runs it, or did.
    Runs,
    /// It has failed on every page that tried it. These are the words of one that may reject it.
    Fails(String),
}

/// With no pages.
impl From<ClientState> for Activation {
    fn from(state: ClientState) -> Self {
        Self { state, quorum: None, pages: PageCounts::default(), diagnostics: Vec::new() }
    }
}

pub(crate) fn judge<'a>(
    quorum: Quorum,
    reports: impl Iterator<Item = (&'a Page, Option<&'a Held>)>,
) -> Activation {
    let (mut pages, mut diagnostics) = (PageCounts::default(), Vec::new());
    for (page, held) in reports {
        let state = held.map_or(PluginReport::Absent, |held| held.state);
        pages.connected += 1;
        *match state {
            PluginReport::Active => &mut pages.active,
            PluginReport::Failed => &mut pages.failed,
            _ => &mut pages.pending,
        } += 1;
        if matches!(state, PluginReport::Failed | PluginReport::Waiting)
            && diagnostics.len() < MAX_DIAGNOSTICS
        {
            let error = held.and_then(|held| held.error.clone());
            diagnostics.push(PageDiagnostic { page_id: page.id().to_owned(), state, error });
        }
    }
    let is_met = match quorum {
        Quorum::AllConnected => pages.active == pages.connected,
        Quorum::AnyConnected => pages.active > 0,
    };
    let state = match pages {
        PageCounts { connected: 0, .. } => ClientState::Unobserved,
        PageCounts { failed: 0, .. } if is_met => ClientState::Active,
        _ if is_met => ClientState::Degraded,
        PageCounts { pending: 1.., .. } => ClientState::Reconciling,
        _ => ClientState::Failed,
    };
    Activation { state, quorum: Some(quorum), pages, diagnostics }
}

/// Each report comes with whether its page may reject the revision.
pub(crate) fn verdict<'a>(reports: impl Iterator<Item = (Option<&'a Held>, bool)>) -> Verdict {
    let (mut is_pending, mut fault) = (false, None);
    for (held, may_reject) in reports {
        match held {
            Some(Held { state: PluginReport::Active, .. }) => return Verdict::Runs,
            Some(Held { is_broken: true, error, .. }) if may_reject => fault = Some(error),
            Some(Held { state: PluginReport::Failed | PluginReport::Waiting, .. }) => {}
            _ => is_pending = true,
        }
    }
    match fault {
        _ if is_pending => Verdict::Pending,
        Some(error) => Verdict::Fails(error.clone().unwrap_or_default()),
        None => Verdict::Untried,
    }
}
