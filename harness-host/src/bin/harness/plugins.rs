//! `harness plugin`. It reads a plugin and changes it as read, and never retries a conflict.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    Result,
    args::{PluginAction, PluginArgs, PluginId},
    authoring,
    client::Client,
    commands::{items, text},
    packages, scaffold,
    terminal::{note, print_line, print_table, spelled_out},
};

pub(crate) async fn plugin(args: PluginArgs) -> Result {
    let (connect, as_json) = (|| Client::new(&args.client), args.client.json);
    let operation = match &args.action {
        PluginAction::New(new) => return scaffold::write(new),
        PluginAction::Check { trial, workspace } => {
            return authoring::check(trial, workspace.as_deref(), as_json).await;
        }
        PluginAction::Test(trial) => return authoring::test(trial, as_json).await,
        PluginAction::Keygen { out } => return packages::keygen(out, as_json),
        PluginAction::Pack(pack) => return packages::pack(pack, as_json),
        PluginAction::List => return list(&connect()?, as_json).await,
        PluginAction::Show(PluginId { id }) => {
            let client = connect()?;
            let plugin = client.json(client.control(Method::GET, &["plugins", id])).await?;
            return Ok(if as_json { print_line(plugin) } else { show(&plugin) }?);
        }
        PluginAction::Install(install) => {
            packages::install(&connect()?, install, args.client.state.as_deref()).await?
        }
        PluginAction::Enable(which) => mutate(&connect()?, which, "enable").await?,
        PluginAction::Disable(which) => mutate(&connect()?, which, "disable").await?,
        PluginAction::Update(which) => mutate(&connect()?, which, "update").await?,
        PluginAction::Rollback(which) => mutate(&connect()?, which, "rollback").await?,
        PluginAction::Uninstall(which) => mutate(&connect()?, which, "uninstall").await?,
    };
    let plugin = &operation["plugin"];
    match plugin {
        _ if as_json => print_line(&operation)?,
        Value::Null => print_line("uninstalled")?,
        _ => print_line(
            ["pluginId", "state"].map(|field| text(&plugin[field])).join(" is ")
                + " at "
                + &short(&plugin["revision"]),
        )?,
    }
    match operation["outcome"] == "succeeded" {
        true => Ok(()),
        false => Err(diagnostic(&plugin["diagnostic"]).into()),
    }
}

async fn mutate(client: &Client, PluginId { id }: &PluginId, verb: &str) -> Result<Value> {
    let plugin = client.json(client.control(Method::GET, &["plugins", id])).await?;
    let mut body = json!({
        "expectedRevision": plugin["revision"],
        "expectedMutationVersion": plugin["mutationVersion"],
    });
    if verb == "rollback" {
        let previous = plugin["previousRevision"].as_str();
        body["targetRevision"] =
            previous.ok_or_else(|| format!("`{id}` has no previous revision"))?.into();
    }
    Ok(client.json(client.control(Method::POST, &["plugins", id, verb]).json(&body)).await?)
}

async fn list(client: &Client, as_json: bool) -> Result {
    let body = client.pages(|| client.control(Method::GET, &["plugins"]), "plugins").await?;
    if as_json {
        return Ok(print_line(body)?);
    }
    let rows = items(&body["plugins"]).map(|it| {
        let (id, version, state) =
            (text(&it["pluginId"]), text(&it["version"]), text(&it["state"]));
        [id, version, short(&it["revision"]), state, pages(it), trouble(it)]
    });
    print_table(["ID", "VERSION", "REVISION", "STATE", "PAGES", "DIAGNOSTIC"], rows)?;
    for folder in items(&body["watcher"]["refused"]) {
        note(format_args!(
            "{} is not installed: {}",
            text(&folder["root"]),
            diagnostic(&folder["diagnostic"])
        ));
    }
    Ok(())
}

fn show(plugin: &Value) -> std::io::Result<()> {
    let fields = [
        "pluginId",
        "version",
        "state",
        "desiredEnabled",
        "revision",
        "previousRevision",
        "root",
        "signer",
        "permissions",
    ];
    let values = fields.map(|field| (field, text(&plugin[field])));
    let all = values.into_iter().chain([("pages", pages(plugin)), ("diagnostic", trouble(plugin))]);
    all.filter(|(_, value)| !matches!(&**value, "" | "null"))
        .try_for_each(|(field, value)| print_line(format_args!("{field:18}{value}")))
}

/// How many of the pages that are sent its browser half are in each state.
fn pages(plugin: &Value) -> String {
    let counts = ["active", "pending", "failed"].into_iter().filter_map(|state| {
        let count = plugin["clientActivation"]["pages"][state].as_u64()?;
        (count > 0).then(|| format!("{count} {state}"))
    });
    counts.collect::<Vec<_>>().join(", ")
}

/// The host's diagnostic, or else a page's: of one on which it failed, before one on which it waits.
fn trouble(plugin: &Value) -> String {
    let reports = items(&plugin["clientActivation"]["diagnostics"]);
    match reports.min_by_key(|it| it["state"] != "failed") {
        Some(report) if plugin["diagnostic"].is_null() => {
            let cause = report["error"].as_str().unwrap_or("no cause was given");
            // Anyone who may chat can write this, so it must not pass for more fields.
            let cause = spelled_out(cause).replace('\n', " ");
            format!("{} on a page: {cause}", text(&report["state"]))
        }
        _ => diagnostic(&plugin["diagnostic"]),
    }
}

fn short(revision: &Value) -> String {
    text(revision).chars().take(12).collect()
}

pub(crate) fn diagnostic(it: &Value) -> String {
    let message = it["message"].as_str().unwrap_or_default();
    match (it["file"].as_str(), it["line"].as_u64()) {
        (Some(file), Some(line)) => format!("{file}, line {line}: {message}"),
        (Some(file), None) => format!("{file}: {message}"),
        (None, _) => message.to_owned(),
    }
}
