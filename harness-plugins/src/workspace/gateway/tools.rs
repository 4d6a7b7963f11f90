//! The ten capabilities.

use std::time::Duration;

use futures::future::BoxFuture;
use harness_agent::{Call, Capability, Filter, Forward, HandlerError, Preview, Risk};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    allowed::{self, GrantSet},
    fault::{self, BAD_SOURCE, Fault, for_caller},
    module::{LONGEST_CALL, Version, sha256},
    package::{Id, NAME_PATTERN, Scope},
    packages::Packages,
    queue_head::QueueHead,
};

/// Room for a queue of loads that each run to their own deadline, whose error names the cause.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    scope: Option<Scope>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Inspect {
    scope: Scope,
    #[schemars(pattern(NAME_PATTERN))]
    name: String,
    #[serde(default)]
    include_source: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Define {
    #[serde(default)]
    scope: Scope,
    #[schemars(pattern(NAME_PATTERN))]
    name: String,
    /// The whole module.
    source: String,
    /// With false, it is saved and left stopped.
    #[serde(default = "yes")]
    activate: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Promote {
    /// A package in scratch.
    #[schemars(pattern(NAME_PATTERN))]
    name: String,
    /// Its name in the project, if that is to differ.
    #[schemars(pattern(NAME_PATTERN))]
    target_name: Option<String>,
    #[serde(default = "yes")]
    activate: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListTools {
    scope: Option<Scope>,
    #[schemars(pattern(NAME_PATTERN))]
    package: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Invoke {
    scope: Scope,
    #[schemars(pattern(NAME_PATTERN))]
    package: String,
    #[schemars(length(min = 1, max = 128))]
    tool: String,
    /// As the tool's `inputSchema` says.
    #[serde(default)]
    arguments: Map<String, Value>,
    /// 30000, unless the tool sets its own.
    #[schemars(range(min = 1, max = LONGEST_CALL.as_millis() as u64))]
    timeout_ms: Option<u64>,
    /// Refuses the call if the tools have changed since this `catalogVersion`.
    catalog_version: Option<u64>,
}

fn yes() -> bool {
    true
}

pub(super) fn all(packages: &Packages) -> [Capability; 10] {
    let low = |it: Capability| it.risk(Risk::Low);
    let change = |it: Capability, risk| it.risk(risk).timeout(CHANGE_TIMEOUT);
    let invoke = "Call a tool of a running package. Its result is under `value`.";
    let invoke = Capability::external("cordis.invoke", invoke, |_: Invoke, _| async {
        Err::<(), _>("a front is never run".into())
    });
    let front = packages.clone();
    // A module can use its grants as it loads.
    let start_risk = if packages.settings.allowed.is_empty() { Risk::Medium } else { Risk::High };
    [
        low(Capability::read("cordis.list", "List the packages, and whether each runs.", with(packages, list))),
        low(Capability::read(
            "cordis.inspect",
            "Show one package, with its source if asked. `diagnostic` says why it, or an edit to it, does not run.",
            with(packages, inspect),
        )),
        low(Capability::read(
            "cordis.list_tools",
            "List the tools of the running packages, with their input schemas.",
            with(packages, list_tools),
        )),
        low(invoke.forward(move |input| {
            let (packages, input) = (front.clone(), Invoke::deserialize(input));
            async move { forward(packages, input?).await.map_err(for_caller) }
        })),
        change(Capability::write("cordis.define", include_str!("define.txt"), with(packages, define)), Risk::High)
            .preview(with(packages, preview_define)),
        change(
            Capability::write(
                "cordis.promote",
                "Copy a scratch package to the project, where Git keeps it. It replaces one of that name.",
                with(packages, promote),
            ),
            Risk::High,
        )
        .preview(with(packages, preview_promote)),
        change(Capability::destructive("cordis.remove", "Stop a package, and delete its entry and its file.", with(packages, remove)), Risk::High)
            .preview(with(packages, preview_remove)),
        change(Capability::write("cordis.run", "Start a package, now and after a restart.", with(packages, run)), start_risk)
            .preview(with(packages, preview_start)),
        change(Capability::write("cordis.reload", "Load a package afresh from its file, with no gap.", with(packages, reload)), start_risk)
            .preview(with(packages, preview_start)),
        change(Capability::write("cordis.stop", "Stop a package until it is run again. Its file stays.", with(packages, stop)), Risk::Medium),
    ]
}

fn with<I, O, Fut>(
    packages: &Packages,
    handler: fn(Packages, I, Call) -> Fut,
) -> impl Fn(I, Call) -> BoxFuture<'static, Result<O, HandlerError>> + use<I, O, Fut>
where
    Fut: Future<Output = Result<O, Fault>> + Send + 'static,
{
    let packages = packages.clone();
    move |input, call| {
        let handling = handler(packages.clone(), input, call);
        Box::pin(async { handling.await.map_err(for_caller) })
    }
}

fn versioned(packages: &Packages, result: impl Serialize) -> Value {
    let mut result = json!(result);
    result["catalogVersion"] = packages.catalog.version().into();
    result
}

async fn list(packages: Packages, List { scope }: List, _: Call) -> Result<Value, Fault> {
    packages.refresh(None).await;
    let is_wanted = |it: &Scope| scope.is_none_or(|scope| scope == *it);
    let listed = Vec::from_iter(packages.all().into_iter().filter(|it| is_wanted(&it.id.scope)));
    let mut result = json!({ "packages": listed });
    let broken = Scope::ALL
        .into_iter()
        .filter(is_wanted)
        .filter_map(|it| Some((it.to_string(), json!(packages.broken(it)?))));
    if let Some(broken) = Some(Map::from_iter(broken)).filter(|it| !it.is_empty()) {
        result["diagnostics"] = broken.into();
    }
    Ok(versioned(&packages, result))
}

async fn inspect(packages: Packages, input: Inspect, _: Call) -> Result<Value, Fault> {
    let id = Id { scope: input.scope, name: input.name };
    packages.refresh_for(&id).await;
    let mut result = json!(packages.get(&id)?);
    if input.include_source {
        result["source"] = json!(packages.source(&id));
    }
    Ok(versioned(&packages, result))
}

async fn list_tools(packages: Packages, input: ListTools, call: Call) -> Result<Value, Fault> {
    packages.refresh(None).await;
    if let Some((scope, name)) = input.scope.zip(input.package.clone()) {
        packages.get(&Id { scope, name })?;
    }
    // First, so that a change during the listing makes it stale.
    let version = packages.catalog.version();
    let tools = tools(&packages, &call, input.scope, input.package.as_deref()).await?;
    Ok(json!({ "tools": tools, "catalogVersion": version }))
}

/// Those that this caller may see.
async fn tools(
    packages: &Packages,
    call: &Call,
    scope: Option<Scope>,
    package: Option<&str>,
) -> Result<Vec<Value>, Fault> {
    let filter = Filter::default().behind("cordis.invoke");
    let listings = packages.agent.describe(call.actor(), call.surface(), &filter).await;
    let mut listings = listings.map_err(|error| Fault::new("runtime_error", error.to_string()))?;
    listings.sort_by(|a, b| a.id.cmp(&b.id));
    let described = listings.iter().filter_map(|it| {
        let [its_scope, its_package, name] = *Vec::from_iter(it.id.splitn(3, '.')) else {
            return None;
        };
        let is_wanted = scope.is_none_or(|scope| scope.to_string() == its_scope)
            && package.is_none_or(|package| package == its_package);
        is_wanted.then(|| {
            json!({
                "scope": its_scope,
                "package": its_package,
                "name": name,
                "description": it.description,
                "inputSchema": it.input_schema,
                "sideEffect": it.side_effect,
                "risk": it.risk,
            })
        })
    });
    Ok(described.collect())
}

async fn forward(packages: Packages, input: Invoke) -> Result<Forward, Fault> {
    let id = Id { scope: input.scope, name: input.package };
    packages.refresh_for(&id).await;
    let (package, version) = (packages.get(&id)?, packages.catalog.version());
    if let Some(stale) = input.catalog_version.filter(|it| *it != version) {
        let message =
            format!("the catalog is at version {version}, not {stale}; list the tools again");
        return Err(Fault::new("stale_catalog", message));
    } else if !package.running {
        let why = package.diagnostic.map_or("use cordis_run".to_owned(), |it| it.to_string());
        return Err(Fault::new(
            "package_not_running",
            format!("`{}` is not running: {why}", id.name),
        ));
    }
    let timeout = input.timeout_ms.map(Duration::from_millis);
    let forward = Forward::new(format!("{id}.{}", input.tool), input.arguments.into());
    Ok(timeout.into_iter().fold(forward, Forward::timeout))
}

/// Makes a change, and tells of the package as it is afterwards.
async fn changed<Fut>(
    packages: Packages,
    id: Id,
    call: Call,
    change: impl FnOnce(QueueHead) -> Fut + Send + 'static,
) -> Result<Value, Fault>
where
    Fut: Future<Output = Result<(), Fault>> + Send + 'static,
{
    packages.queue(id.clone(), change).await?;
    let mut result = json!(packages.get(&id)?);
    result["tools"] =
        tools(&packages, &call, Some(id.scope), Some(&id.name)).await.unwrap_or_default().into();
    Ok(versioned(&packages, result))
}

async fn define(packages: Packages, input: Define, call: Call) -> Result<Value, Fault> {
    let Define { scope, name, source, activate } = input;
    let id = Id { scope, name };
    let granted = packages.settings.allowed.offered_to(&id);
    changed(packages, id, call, move |head| head.define(source, granted, activate)).await
}

async fn preview_define(packages: Packages, input: Define, _: Call) -> Result<Preview, Fault> {
    let id = Id { scope: input.scope, name: input.name };
    let granted = packages.settings.allowed.offered_to(&id);
    show_saving(&packages, "Define", &id, &input.source, &granted, input.activate).await
}

impl Promote {
    /// The package that it becomes, and its module as the file has it. That gains no grant by being
    /// promoted, since the caller has only named it, and it may have come with a clone.
    async fn plan(&self, packages: &Packages) -> Result<(Id, Version), Fault> {
        let origin = Id { scope: Scope::Scratch, name: self.name.clone() };
        let listed = packages.listed(&origin).await?.ok_or_else(|| fault::not_found(&origin))?;
        let version = listed.version.map_err(fault::recode(BAD_SOURCE))?;
        Ok((
            Id { scope: Scope::Project, name: self.target_name.clone().unwrap_or(origin.name) },
            version,
        ))
    }
}

async fn promote(packages: Packages, input: Promote, call: Call) -> Result<Value, Fault> {
    let (id, Version { source, granted, .. }) = input.plan(&packages).await?;
    as_approved(&call)(&source)?;
    changed(packages, id, call, move |head| {
        head.define(source.to_string(), granted, input.activate)
    })
    .await
}

async fn preview_promote(packages: Packages, input: Promote, _: Call) -> Result<Preview, Fault> {
    let (id, Version { source, granted, .. }) = input.plan(&packages).await?;
    let verb = format!("Promote scratch.{} to", input.name);
    show_saving(&packages, &verb, &id, &source, &granted, input.activate).await
}

async fn remove(packages: Packages, id: Id, _: Call) -> Result<Value, Fault> {
    packages.queue(id.clone(), QueueHead::remove).await?;
    Ok(versioned(&packages, json!({ "scope": id.scope, "name": id.name, "removed": true })))
}

async fn preview_remove(packages: Packages, id: Id, _: Call) -> Result<Preview, Fault> {
    packages.check_writable(&id).await?;
    let listed = packages.listed(&id).await?.ok_or_else(|| fault::not_found(&id))?;
    let (source, granted) = listed.version.map(|it| (it.source, it.granted)).unwrap_or_default();
    Ok(show("Remove", &id, &granted, "", &source))
}

async fn preview_start(packages: Packages, id: Id, _: Call) -> Result<Preview, Fault> {
    let listed = packages.listed(&id).await?.ok_or_else(|| fault::not_found(&id))?;
    let Version { source, granted, .. } = listed.version?;
    Ok(show("Run", &id, &granted, "", &source))
}

async fn show_saving(
    packages: &Packages,
    verb: &str,
    id: &Id,
    source: &str,
    granted: &GrantSet,
    activates: bool,
) -> Result<Preview, Fault> {
    packages.check_writable(id).await?;
    let old = packages.listed(id).await?.and_then(|it| it.version.ok());
    let replaces = old.map(|it| format!(" It replaces SHA-256 {}.", sha256(&it.source)));
    let notes = replaces.unwrap_or_default() + if activates { "" } else { " It is left stopped." };
    Ok(show(verb, id, granted, &notes, source))
}

/// One line of heading, and then the source.
fn show(verb: &str, id: &Id, granted: &GrantSet, notes: &str, source: &str) -> Preview {
    let reach = allowed::describe(granted);
    Preview::binding(format!("{verb} {id}, which may {reach}.{notes}\n{}", with_digest(source)))
}

/// Refuses a source other than the one shown. A file can change after the pipeline's own check.
fn as_approved(call: &Call) -> impl FnOnce(&str) -> Result<(), Fault> + use<> {
    let approved = call.approved_preview().and_then(|shown| shown.split_once('\n'));
    let approved = approved.map(|(_heading, shown)| shown.to_owned());
    move |source| {
        if approved.is_some_and(|shown| shown != with_digest(source)) {
            let message = "its source has changed since it was approved; ask again";
            return Err(Fault::new("APPROVAL_RESUME_MISMATCH", message));
        }
        Ok(())
    }
}

fn with_digest(source: &str) -> String {
    format!("SHA-256 {}\n\n{source}", sha256(source))
}

async fn run(packages: Packages, id: Id, call: Call) -> Result<Value, Fault> {
    let admit = as_approved(&call);
    changed(packages, id, call, |head| head.start(false, admit)).await
}

async fn reload(packages: Packages, id: Id, call: Call) -> Result<Value, Fault> {
    let admit = as_approved(&call);
    changed(packages, id, call, |head| head.start(true, admit)).await
}

async fn stop(packages: Packages, id: Id, call: Call) -> Result<Value, Fault> {
    changed(packages, id, call, QueueHead::disable).await
}
