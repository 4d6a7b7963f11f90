//! `--workspace` and its flags, and `harness workspace`.

use std::path::Path;

use harness_agent::Envelope;
use harness_host::{HarnessBuilder, prelude::*};
use harness_plugins::{Diagnostic, Gateway, TrustedModule, WorkspaceTools};
use serde_json::json;

use crate::{
    Result, actors,
    args::{HostArgs, InitArgs, ModuleArgs, TrustArgs},
    commands::{items, text},
    config::{Config, TOKEN_VARIABLE},
    plugins,
    providers::{DEEPSEEK_KEY, maker},
    scripts,
    state::open_store,
    terminal::{note, print_line},
};

/// For `run` and `serve`: the file tools, and with `--gateway` the gateway.
pub(crate) fn equip(
    builder: HarnessBuilder,
    args: &HostArgs,
    config: &Config,
) -> Result<HarnessBuilder> {
    let Some(workspace) = scripts::workspace(args, config)? else { return Ok(builder) };
    let secrets = secret_variables(args, config);
    let variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let builder = builder.plugin(
        WorkspaceTools::new(workspace).passing(variables.filter(|it| !secrets.contains(it))),
    );
    match args.gateway {
        true => {
            Ok(builder.plugin(gateway(args, config)?.expose([Surface::Agent, Surface::Direct])))
        }
        false if args.modules.has_grants() => {
            Err("the --allow flags are for modules; add --gateway".into())
        }
        false => Ok(builder),
    }
}

/// Those of the host's own, which no command has a use for.
fn secret_variables(args: &HostArgs, config: &Config) -> Vec<String> {
    let maker = maker(&config.provider, args);
    let providers = config.provider.iter().chain(&maker);
    let keys = providers.filter_map(|it| it.api_key_env.as_ref()).chain(&args.api_key_env);
    let named = keys.chain(config.token.iter().map(|token| &token.env)).map(String::as_str);
    let fixed = [
        TOKEN_VARIABLE,
        DEEPSEEK_KEY,
        "PGPASSWORD",
        "OTEL_EXPORTER_OTLP_HEADERS",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    ];
    named.chain(fixed).map(str::to_owned).collect()
}

pub(crate) fn gateway(args: &HostArgs, config: &Config) -> Result<Gateway> {
    type Allow = fn(Gateway, &str) -> Result<Gateway, Diagnostic>;

    let ModuleArgs { project_dir, scratch_dir, allow_write, allow_run, allow_net, allow_env } =
        &args.modules;
    let workspace = scripts::workspace(args, config)?.ok_or("the gateway needs --workspace")?;
    let mut gateway = Gateway::new(workspace).sandbox(scripts::sandbox(config));
    gateway = project_dir.iter().fold(gateway, Gateway::project_dir);
    gateway = scratch_dir.iter().fold(gateway, Gateway::scratch_dir);
    let flags: [(&str, _, Allow); 4] = [
        ("write", allow_write, Gateway::allow_write),
        ("run", allow_run, Gateway::allow_run),
        ("net", allow_net, Gateway::allow_net),
        ("env", allow_env, Gateway::allow_env),
    ];
    for (flag, grants, allow) in flags {
        for grant in grants {
            gateway = allow(gateway, grant)
                .map_err(|fault| format!("--allow-{flag} {grant}: {fault}"))?;
        }
    }
    Ok(gateway)
}

/// For a command whose log shows only errors.
pub(crate) async fn report_broken_modules(harness: &Harness) {
    let listed =
        harness.agent().call(CallRequest::new(actors::operator(), "cordis.list", json!({})));
    let Ok(Ok(listed)) = listed.await.map(Envelope::into_result) else { return };
    let scopes = listed["diagnostics"].as_object().into_iter().flatten();
    let packages = items(&listed["packages"]).map(|it| (text(&it["name"]), &it["diagnostic"]));
    for (name, fault) in scopes.map(|(scope, fault)| (scope.clone(), fault)).chain(packages) {
        if !fault.is_null() {
            note(format_args!("warning: {name}: {}", plugins::diagnostic(fault)));
        }
    }
    for package in items(&listed["packages"]).filter(|it| it["enabled"] == true) {
        let id = format!("{}.{}", text(&package["scope"]), text(&package["name"]));
        let flags = Vec::from_iter(items(&package["withheld"]).map(text)).join(" ");
        if !flags.is_empty() {
            note(format_args!(
                "warning: {id} runs without {flags}; read it, and then run `harness workspace trust {id}`"
            ));
        }
    }
}

pub(crate) async fn trust(args: TrustArgs) -> Result {
    let TrustArgs { packages, workspace, state, database, modules } = args;
    if matches!(database.as_deref(), Some("memory" | "sqlite::memory:")) {
        return Err("a database in memory would forget what is accepted".into());
    }
    let host =
        HostArgs { workspace: Some(workspace), state, database, modules, ..Default::default() };
    let (gateway, store) = (gateway(&host, &Config::default())?, open_store(&host).await?);
    let trusted = gateway.trust(&store, &Vec::from_iter(packages.iter().map(String::as_str))).await;
    store.close().await;

    let trusted = trusted?;
    if trusted.is_empty() {
        return Err("nothing was accepted, since the grants are for no such module".into());
    }
    for TrustedModule { package, file, sha256, grants, .. } in trusted {
        let grants = grants.join(" ");
        print_line(format_args!("accepted {package} for {grants}\n  {file:?}, SHA-256 {sha256}"))?;
    }
    Ok(())
}

/// Defines each starter as an agent would, unless the project has a package or a file of its name.
pub(crate) async fn init(args: InitArgs) -> Result {
    let workspace = scripts::open_workspace(&args.workspace)?;
    let root = workspace.root().to_owned();
    let project = args.project_dir.as_deref().map(std::path::absolute).transpose()?;
    let gateway = Gateway::new(workspace).sandbox(scripts::isolated()).expose([Surface::Direct]);
    let harness = Harness::builder()
        .plugin(project.iter().fold(gateway, Gateway::project_dir))
        .start()
        .await?;
    let defined =
        define_starters(&harness, &project.clone().unwrap_or(root.join(".harness"))).await;
    harness.shutdown().await?;
    defined?;

    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut flags = vec!["mcp".to_owned(), "--workspace".to_owned(), text(&root)];
    flags.extend(project.iter().flat_map(|folder| ["--project-dir".to_owned(), text(folder)]));
    flags.extend(
        ["--allow-run", "git_worktree=git", "--allow-env", "git_worktree=HOME"].map(str::to_owned),
    );
    let server = json!({ "command": text(&std::env::current_exe()?), "args": flags });
    note(
        "\nAdd this to your MCP client's configuration. For network_probe, add --allow-net HOST.\n",
    );
    Ok(print_line(format_args!("{:#}", json!({ "mcpServers": { "harness": server } })))?)
}

async fn define_starters(harness: &Harness, project: &Path) -> Result {
    let call = async |id: &str, input| -> Result<serde_json::Value> {
        let envelope =
            harness.agent().call(CallRequest::new(actors::operator(), id, input)).await?;
        Ok(envelope.into_result().map_err(|error| error.message)?)
    };
    let listed = call("cordis.list", json!({ "scope": "project" })).await?;
    for (name, source) in Gateway::STARTERS {
        let file = project.join(format!("plugins/{name}.mjs"));
        let is_listed = items(&listed["packages"]).any(|it| it["name"] == *name);
        if is_listed || std::fs::read(&file).is_ok_and(|bytes| bytes != source.as_bytes()) {
            note(format_args!("kept   {name}, which is there already"));
        } else {
            call("cordis.define", json!({ "scope": "project", "name": name, "source": source }))
                .await?;
            note(format_args!("wrote  {}", file.display()));
        }
    }
    Ok(())
}
