//! From flags and the file to a running Harness, for `serve` and `run` alike.

use std::time::Duration;

use harness_agent::{AskUser, Compaction, Retention, Retry};
use harness_host::{
    HarnessBuilder,
    plugins::{Plugins, bridge},
    prelude::*,
};

use crate::{
    Result,
    args::HostArgs,
    builtin,
    config::{Config, set},
    policies, providers, scripts,
    signals::Signals,
    state::{StateFolder, open_store},
    terminal, workspace,
};

/// For `run`. It checks all that can be checked without touching the database.
pub(crate) fn builder(args: &HostArgs, config: &mut Config) -> Result<HarnessBuilder> {
    with_tools(agent(args, config)?, args, config)
}

/// The same for `serve`, which installs the plugins of all its catalogs for good.
pub(crate) fn server(args: &HostArgs, config: &mut Config) -> Result<HarnessBuilder> {
    let plugins = args.plugins.iter().fold(plugins(args, config)?, Plugins::catalog);
    Ok(with_builtins(agent(args, config)?).plugin(plugins))
}

fn agent(args: &HostArgs, config: &mut Config) -> Result<HarnessBuilder> {
    let builder = workspace::equip(governed(args, config), args, config)?;
    let mut builder = builder.plugin(retention(config)).plugin(AskUser::default());
    let is_offline = providers::asks_for_offline(&config.provider, args);
    let routes = providers::routes(std::mem::take(&mut config.provider), args, &config.limits)?;
    // `--model offline` sets the file's models aside, and this one with them.
    if let Some(name) = config.agent.summary_model.as_ref().filter(|_| !is_offline) {
        let route = providers::find(name, &routes)
            .map_err(|fault| format!("[agent] summary_model: {fault}"))?;
        if config.agent.compaction != Some(false) {
            builder = builder.plugin(Compaction::default().route(route));
        }
    }
    Ok(routes.into_iter().fold(builder, HarnessBuilder::model))
}

/// Adds the built-in capabilities and the plugins, for `run` and `mcp`. What their flags bring in
/// holds for this process, or it would then run in every other repository too.
pub(crate) fn with_tools(
    builder: HarnessBuilder,
    args: &HostArgs,
    config: &Config,
) -> Result<HarnessBuilder> {
    let plugins = args.plugins.iter().fold(plugins(args, config)?, Plugins::local_catalog);
    Ok(with_builtins(builder).plugin(plugins.store_changes(args.config.is_none())))
}

fn with_builtins(builder: HarnessBuilder) -> HarnessBuilder {
    builtin::capabilities().into_iter().fold(builder, HarnessBuilder::plugin)
}

/// The file's policies and settings, with no model and no capability.
pub(crate) fn governed(args: &HostArgs, config: &Config) -> HarnessBuilder {
    let mut builder =
        policies::from_config(config).fold(Harness::builder(), HarnessBuilder::plugin);
    let Config { agent, limits, .. } = config;
    if let Some(text) = &agent.system_prompt {
        builder = builder.plugin(PromptSection::new("system", text));
    }
    if let Some(retries) = args.retries.or(agent.retries) {
        builder = builder.retry(Retry::new(retries));
    }
    builder.configure(|settings| {
        set(&mut settings.max_steps, agent.max_steps);
        set(&mut settings.output_retries, agent.output_retries);
        set(&mut settings.compaction, agent.compaction);
        set(&mut settings.lease, agent.lease_seconds);
        set(&mut settings.shutdown_grace, agent.shutdown_grace_seconds);
        set(&mut settings.required_policies, agent.required_policies.clone());
        set(&mut settings.strict_audit, agent.strict_audit);
        set(&mut settings.trace_actor_ids, agent.trace_actor_ids);
        set(&mut settings.queued_turns, limits.queued_turns);
        set(&mut settings.pending_approvals, limits.pending_approvals);
        set(&mut settings.running_turns, limits.running_turns);
        set(&mut settings.in_flight_bytes, limits.in_flight_bytes);
        set(&mut settings.json_tree_bytes, limits.json_tree_bytes);
        set(&mut settings.tool_result_bytes, limits.tool_result_bytes);
        set(&mut settings.model_tool_result_bytes, limits.model_tool_result_bytes);
        set(&mut settings.attachment_bytes, limits.attachment_bytes);
    })
}

fn retention(Config { retention: table, .. }: &Config) -> Retention {
    type Age = fn(Retention, Duration) -> Retention;
    let ages: [(_, Age); 4] = [
        (table.sessions_days, Retention::sessions),
        (table.approvals_days, Retention::approvals),
        (table.audit_days, Retention::audit),
        (table.idempotency_keys_days, Retention::idempotency_keys),
    ];
    let given = ages.into_iter().filter_map(|(days, set)| Some((days?.0, set)));
    given.fold(Retention::default(), |retention, (age, set)| set(retention, age))
}

fn plugins(args: &HostArgs, config: &Config) -> Result<Plugins> {
    let Config { plugins: table, plugin: overrides, limits, .. } = config;
    let mut plugins = table.catalogs.iter().fold(Plugins::new(), Plugins::catalog);
    // A host with a database elsewhere need not have a home folder.
    #[cfg(unix)]
    if let Ok(state) = StateFolder::locate(args.state.as_deref()) {
        plugins = plugins.data_dir(state.plugin_data());
    }
    plugins = table.trusted_keys.iter().copied().fold(plugins, Plugins::trust);
    for (id, with) in overrides {
        plugins = plugins.overriding(id, with.clone());
    }
    if args.watch || table.watch {
        plugins = plugins.watch(table.on_create, table.on_delete);
    }
    let mut bridge = bridge::Limits::default();
    set(&mut bridge.frame_bytes, limits.bridge_frame_bytes);
    set(&mut bridge.calls_per_page, limits.bridge_calls);
    set(&mut bridge.connections, limits.bridge_connections);
    set(&mut bridge.backlog_bytes, limits.bridge_backlog_bytes);
    set(&mut bridge.page_timeout, limits.bridge_page_seconds);
    set(&mut bridge.call_timeout, limits.bridge_call_seconds);
    plugins = plugins.sandbox(scripts::sandbox(config)).bridge_limits(bridge);
    plugins = scripts::workspace(args, config)?.into_iter().fold(plugins, Plugins::workspace);
    Ok(limits.plugin_bytes.map(usize::from).into_iter().fold(plugins, Plugins::max_bytes))
}

/// A mistyped id would silently leave a plugin with the permissions that it asks for.
fn unused_overrides(config: &Config, harness: &Harness) -> impl Iterator<Item = String> {
    let is_absent = |id: &&String| harness.plugins().is_none_or(|all| all.plugin(id).is_err());
    let absent = config.plugin.keys().filter(is_absent);
    absent.map(|id| format!("[plugin.{id:?}] matches no installed plugin"))
}

/// For a command whose log shows only errors.
pub(crate) fn report_broken_plugins(harness: &Harness) {
    let Some(manager) = harness.plugins() else { return };
    let failed =
        manager.plugins().into_iter().filter_map(|it| Some((it.plugin_id, it.diagnostic?)));
    let refused =
        manager.watcher().refused.into_iter().map(|(root, why)| (root.display().to_string(), why));
    for (name, diagnostic) in failed.chain(refused) {
        terminal::report(&format_args!("warning: {name}: {diagnostic}"));
    }
}

/// Runs `work` on a started Harness, and shuts down whatever its outcome.
///
/// A signal ends the start, which a plugin that hangs could otherwise hold until its timeout.
pub(crate) async fn with_harness(
    builder: HarnessBuilder,
    args: &HostArgs,
    config: &Config,
    mut signals: Signals,
    work: impl AsyncFnOnce(&Harness, Signals) -> Result,
) -> Result {
    let store = tokio::select! {
        opened = open_store(args) => opened?,
        signal = signals.next() => return Err(signal.into()),
    };
    let outcome = async {
        let harness = tokio::select! {
            started = builder.store(store.clone()).start() => started?,
            signal = signals.next() => return Err(signal.into()),
        };
        let warnings = policies::warnings(config, &harness.agent().catalog());
        for warning in warnings.into_iter().chain(unused_overrides(config, &harness)) {
            terminal::report(&format_args!("warning: {warning}"));
        }
        let outcome = work(&harness, signals).await;
        outcome.and(harness.shutdown().await.map_err(Into::into))
    };
    let outcome = outcome.await;
    store.close().await;
    outcome
}
