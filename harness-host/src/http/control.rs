//! The control API. Plugins serve every tenant, so it is for a [`HostAdmin`].

use std::{path::PathBuf, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, Request, State},
};
use harness_core::Inspection;
use harness_plugins::{Change, Consent, Error, Expected, Manager, Operation, PluginInfo};
use http::{StatusCode, request::Parts};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    error::HttpError,
    extract::{HostAdmin, Id, Paging, Query, Shared, list_body},
    json_body::JsonBody,
    upload::{self, Limit},
};

/// The manager, for a [`HostAdmin`].
pub(super) struct Admin(Manager);

impl FromRequestParts<Arc<Shared>> for Admin {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, HttpError> {
        HostAdmin::from_request_parts(head, shared).await?;
        shared.harness.plugins().cloned().map(Self).ok_or_else(HttpError::no_such_route)
    }
}

pub(super) async fn list(
    Admin(manager): Admin,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, HttpError> {
    let (page, next_cursor) = paging.slice(manager.plugins(), |plugin| &plugin.plugin_id)?;
    let mut body = list_body("plugins", page, next_cursor);
    let watcher = manager.watcher();
    // A path need not be UTF-8, which JSON must.
    let text = |path: &PathBuf| path.display().to_string();
    let refused =
        watcher.refused.iter().map(|(root, why)| json!({ "root": text(root), "diagnostic": why }));
    body["watcher"] = json!({
        "enabled": watcher.enabled,
        "catalogs": watcher.catalogs.iter().map(text).collect::<Value>(),
        "refused": refused.collect::<Value>(),
    });
    Ok(body)
}

pub(super) async fn show(Admin(manager): Admin, Id(id): Id) -> Result<Json<PluginInfo>, HttpError> {
    Ok(Json(manager.plugin(&id)?))
}

pub(super) async fn fibers(_: HostAdmin, State(shared): State<Arc<Shared>>) -> Json<Inspection> {
    Json(shared.harness.kernel().inspect())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Install {
    plugin_root: PathBuf,
    expected_absent: bool,
}

pub(super) async fn install(
    Admin(manager): Admin,
    JsonBody(body, _memory): JsonBody<Install>,
) -> Result<Json<Operation>, HttpError> {
    if !body.expected_absent {
        return Err(HttpError::invalid(
            "`expectedAbsent` must be true; to change a plugin, update it",
        ));
    }
    Ok(Json(manager.install(body.plugin_root).await?))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Acceptance {
    #[serde(default)]
    accept_permissions: bool,
}

pub(super) async fn install_package(
    Admin(manager): Admin,
    Query(Acceptance { accept_permissions }): Query<Acceptance>,
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Json<Operation>, HttpError> {
    let limit = Limit(manager.max_package_bytes(), "plugin_bytes");
    let (mut memory, body) = (shared.memory_for(request.extensions()), request.into_body());
    let package = upload::read(body, shared.limits.body_timeout, &mut memory, |it| limit.admit(it));
    let package = package.await?;
    let consent = if accept_permissions { Consent::Everything } else { Consent::NothingMore };
    Ok(Json(manager.install_package(package, consent).await?))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Mutation {
    expected_revision: String,
    expected_mutation_version: i64,
    target_revision: Option<String>,
}

/// `change` is `None` for a rollback, which takes its target from the body.
pub(super) async fn mutate(
    change: Option<Change>,
    Admin(manager): Admin,
    Id(id): Id,
    JsonBody(body, _memory): JsonBody<Mutation>,
) -> Result<Json<Operation>, HttpError> {
    let change = change.xor(body.target_revision.map(Change::Rollback));
    let change = change
        .ok_or_else(|| HttpError::invalid("a rollback, and only that, has `targetRevision`"))?;
    let expected = Expected::new(body.expected_revision, body.expected_mutation_version);
    Ok(Json(manager.change(&id, change, expected).await?))
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let refusal = |status| Self::new(status, error.code(), error.to_string());
        match &error {
            Error::NotFound(_) => refusal(StatusCode::NOT_FOUND),
            Error::Conflict(plugin) => {
                refusal(StatusCode::CONFLICT).beside("plugin", json!(plugin))
            }
            Error::NeedsConsent { asked, .. } => {
                refusal(StatusCode::FORBIDDEN).beside("asked", json!(asked))
            }
            Error::Invalid(why) => {
                refusal(StatusCode::BAD_REQUEST).beside("diagnostic", json!(why))
            }
            Error::Store(cause) => harness_agent::Error::Store(cause.clone()).into(),
            _ => refusal(StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}
