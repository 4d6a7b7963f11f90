use std::sync::Arc;

use axum::{
    Json, Router,
    routing::{MethodRouter, get, post},
};
use serde_json::json;

#[cfg(feature = "mcp")]
use super::mcp;
use super::{
    approvals, attachments, audit, capabilities, chat, custom::Table, error::HttpError, executions,
    extract::Shared, invocations, login, metrics, sessions,
};

#[cfg(feature = "web")]
use super::page;
#[cfg(feature = "plugins")]
use super::{bridge, control};

const HEALTH: &str = "/health";
pub(super) const LOGIN: &str = "/api/v1/login";
pub(super) const LOGOUT: &str = "/api/v1/logout";

/// A group of routes. Only those that are asked for are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Routes {
    /// `/v1/chat/completions`, `/chat/completions` and `/v1/models`, for OpenAI clients.
    ChatCompletions,
    /// `/api/v1/agent/invocations/{id}`
    Invocations,
    /// `/api/v1/sessions` and all below it.
    Sessions,
    /// `/api/v1/capabilities` and all below it.
    Capabilities,
    /// All below `/api/v1/executions`, for the results of deferred calls.
    Executions,
    /// `/api/v1/approvals` and all below it.
    Approvals,
    /// `/api/v1/audit`
    Audit,
    /// `/mcp`, for MCP clients.
    #[cfg(feature = "mcp")]
    Mcp,
    /// `/api/control/v1` and all below it, with which plugins are read and changed.
    #[cfg(feature = "plugins")]
    Control,
    /// `/bridge` and all below `/plugins`, for plugins' browser halves. The server must allow
    /// upgrades, as hyper's `with_upgrades` does.
    #[cfg(feature = "plugins")]
    Bridge,
    /// `/api/v1/login`, `/api/v1/logout` and `/api/v1/me`. With it, a browser's sign-in stands
    /// for `Authorization: Bearer` on every route.
    Login,
    /// The page at `/`, whose own files need no actor.
    #[cfg(feature = "web")]
    Page,
    /// `/metrics`
    Metrics,
    /// `/health`, which needs no actor.
    Health,
    /// Each [`HttpRoute`](crate::HttpRoute) that a plugin has added.
    Custom,
}

impl Routes {
    /// Every group; a later release may add to it.
    pub fn all() -> impl Iterator<Item = Self> {
        [
            Self::ChatCompletions,
            Self::Invocations,
            Self::Sessions,
            Self::Capabilities,
            Self::Executions,
            Self::Approvals,
            Self::Audit,
            #[cfg(feature = "mcp")]
            Self::Mcp,
            #[cfg(feature = "plugins")]
            Self::Control,
            #[cfg(feature = "plugins")]
            Self::Bridge,
            Self::Login,
            #[cfg(feature = "web")]
            Self::Page,
            Self::Metrics,
            Self::Health,
            Self::Custom,
        ]
        .into_iter()
    }

    pub(super) fn table(self) -> Vec<(&'static str, MethodRouter<Arc<Shared>>)> {
        match self {
            Self::ChatCompletions | Self::Custom => Vec::new(),
            Self::Invocations => vec![(
                "/api/v1/agent/invocations/{id}",
                post(invocations::invoke).get(invocations::show).delete(invocations::cancel),
            )],
            Self::Sessions => vec![
                ("/api/v1/sessions", get(sessions::list)),
                ("/api/v1/sessions/{id}", get(sessions::show).delete(sessions::delete)),
                ("/api/v1/sessions/{id}/events", get(sessions::events)),
                ("/api/v1/sessions/{id}/events/recent", get(sessions::recent_events)),
                ("/api/v1/sessions/{id}/attachments/{hash}", get(attachments::show)),
                ("/api/v1/sessions/{id}/log", get(sessions::log)),
                ("/api/v1/sessions/{id}/fork", post(sessions::fork)),
            ],
            Self::Capabilities => vec![
                ("/api/v1/capabilities", get(capabilities::list)),
                ("/api/v1/capabilities/{id}", post(capabilities::call)),
            ],
            Self::Executions => vec![
                ("/api/v1/executions/{id}", get(executions::show)),
                ("/api/v1/executions/{id}/result", post(executions::complete)),
            ],
            Self::Approvals => vec![
                ("/api/v1/approvals", get(approvals::list)),
                ("/api/v1/approvals/{id}", get(approvals::show)),
                ("/api/v1/approvals/{id}/decision", post(approvals::decide)),
            ],
            Self::Audit => vec![("/api/v1/audit", get(audit::list))],
            #[cfg(feature = "mcp")]
            Self::Mcp => vec![("/mcp", post(mcp::receive).get(mcp::notify))],
            #[cfg(feature = "plugins")]
            Self::Control => {
                use harness_plugins::Change::{self, Disable, Enable, Uninstall, Update};
                let mutate = |change: Option<Change>| {
                    move |admin, id, body| control::mutate(change, admin, id, body)
                };
                vec![
                    ("/api/control/v1/plugins", get(control::list)),
                    ("/api/control/v1/plugins/install", post(control::install)),
                    ("/api/control/v1/plugins/{id}", get(control::show)),
                    ("/api/control/v1/plugins/{id}/enable", post(mutate(Some(Enable)))),
                    ("/api/control/v1/plugins/{id}/disable", post(mutate(Some(Disable)))),
                    ("/api/control/v1/plugins/{id}/update", post(mutate(Some(Update)))),
                    ("/api/control/v1/plugins/{id}/rollback", post(mutate(None))),
                    ("/api/control/v1/plugins/{id}/uninstall", post(mutate(Some(Uninstall)))),
                    ("/api/control/v1/packages", post(control::install_package)),
                    ("/api/control/v1/fibers", get(control::fibers)),
                ]
            }
            #[cfg(feature = "plugins")]
            Self::Bridge => vec![
                ("/bridge", get(bridge::connect)),
                ("/plugins/{id}/{revision}/{file}", get(bridge::file)),
            ],
            Self::Login => vec![
                (LOGIN, post(login::login)),
                (LOGOUT, post(login::logout)),
                ("/api/v1/me", get(login::me)),
            ],
            #[cfg(feature = "web")]
            Self::Page => page::table(),
            Self::Metrics => vec![("/metrics", get(metrics::show))],
            Self::Health => vec![(HEALTH, get(async || Json(json!({ "status": "ok" }))))],
        }
    }
}

pub(super) fn needs_no_actor(groups: &[Routes], path: &str) -> bool {
    #[cfg(feature = "web")]
    if groups.contains(&Routes::Page) && page::FILES.iter().any(|(file, ..)| *file == path) {
        return true;
    }
    path == HEALTH || (groups.contains(&Routes::Login) && [LOGIN, LOGOUT].contains(&path))
}

pub(super) fn custom(groups: &[Routes], shared: &Arc<Shared>) -> Table {
    let bundled = groups.contains(&Routes::ChatCompletions).then(chat::routes).unwrap_or_default();
    Table { bundled, serves_plugins: groups.contains(&Routes::Custom), shared: Arc::clone(shared) }
}

pub(super) fn router(groups: &[Routes], shared: &Arc<Shared>, custom: Arc<Table>) -> Router {
    Routes::all()
        .filter(|group| groups.contains(group))
        .flat_map(Routes::table)
        .fold(Router::new(), |router, (path, methods)| router.route(path, methods))
        .fallback(move |request| async move { custom.respond(request).await })
        .method_not_allowed_fallback(async || HttpError::wrong_method())
        .with_state(Arc::clone(shared))
}
