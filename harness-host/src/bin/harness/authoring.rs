//! `harness plugin check` and `test`, which load a plugin with no host.

use std::path::Path;

use harness_plugins::{
    Plugins,
    testing::{Suite, TestPlugin, TestReport},
};
use serde_json::{Value, json};

use crate::{
    Result,
    args::TrialArgs,
    commands::{items, text},
    scripts,
    terminal::{print_line, print_table},
};

pub(crate) async fn check(args: &TrialArgs, workspace: Option<&Path>, as_json: bool) -> Result {
    check_folders(args)?;
    let workspace = workspace.map(scripts::open_workspace).transpose()?;
    let settings = Plugins::new().sandbox(scripts::isolated());
    let settings = workspace.into_iter().fold(settings, Plugins::workspace);
    let builder = TestPlugin::builder(&args.folder).settings(settings);
    let plugin =
        args.with.iter().fold(builder, |builder, other| builder.after(other)).start().await?;
    let mut found = json!({
        "pluginId": plugin.id(),
        "revision": plugin.revision(),
        "hasBrowserHalf": plugin.has_browser_half(),
        "tools": plugin.tools(),
        "permissions": plugin.permissions(),
    });
    found["leaks"] = plugin.unload().await.into();
    Ok(if as_json { print_line(found) } else { show(&found) }?)
}

fn check_folders(TrialArgs { folder, with }: &TrialArgs) -> Result {
    match [folder].into_iter().chain(with).find(|it| !it.join("plugin.toml").exists()) {
        Some(it) => Err(format!("{} is not a folder with a plugin.toml", it.display()).into()),
        None => Ok(()),
    }
}

fn show(found: &Value) -> std::io::Result<()> {
    let list = |values: &Value| items(values).map(text).collect::<Vec<_>>().join(", ");
    print_line(format_args!(
        "{} loads, at {}\n",
        text(&found["pluginId"]),
        text(&found["revision"])
    ))?;
    let tools = items(&found["tools"]).map(|it| {
        [
            text(&it["id"]),
            text(&it["sideEffect"]),
            text(&it["risk"]),
            list(&it["expose"]),
            text(&it["description"]),
        ]
    });
    print_table(["TOOL", "SIDE EFFECT", "RISK", "EXPOSED TO", "DESCRIPTION"], tools)?;

    let asked = found["permissions"].as_object().into_iter().flatten().filter_map(
        |(key, value)| match value {
            Value::Bool(true) => Some(key.clone()),
            _ => items(value).next().map(|_| format!("{key} {}", list(value))),
        },
    );
    let asked = asked.collect::<Vec<_>>().join("; ");
    print_line(format_args!("\npermissions: {}", if asked.is_empty() { "none" } else { &asked }))?;
    if found["hasBrowserHalf"] == true {
        print_line("browser half: not run; try it with `npm test`, or in a page")?;
    }
    items(&found["leaks"]).try_for_each(|leak| print_line(format_args!("leak: {}", text(leak))))
}

pub(crate) async fn test(args: &TrialArgs, as_json: bool) -> Result {
    check_folders(args)?;
    let suite = Suite::new(&args.folder, Plugins::new().sandbox(scripts::isolated()));
    let (mut passed, mut failed, mut printed) = (0, 0, Ok(()));
    let suite = args.with.iter().fold(suite, |suite, other| suite.after(other));
    let report = |test: TestReport| {
        *(if test.has_passed() { &mut passed } else { &mut failed }) += 1;
        if printed.is_ok() {
            printed = if as_json { print_line(json!(test)) } else { show_test(&test) };
        }
    };
    suite.run(report).await?;
    printed?;
    if failed > 0 {
        return Err(format!("{failed} of {} tests failed", passed + failed).into());
    }
    Ok(if as_json { Ok(()) } else { print_line(format_args!("{passed} passed")) }?)
}

fn show_test(test: &TestReport) -> std::io::Result<()> {
    let verdict = if test.has_passed() { "ok" } else { "FAILED" };
    print_line(format_args!("{verdict:7}{}: {}", test.file, test.name))?;
    let leaks = test.leaks.iter().map(|leak| format!("leak: {leak}"));
    test.failure
        .iter()
        .cloned()
        .chain(leaks)
        .try_for_each(|it| print_line(format_args!("{:7}{it}", "")))
}
