//! The request's body, apart from its messages.

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    history::{History, WireMessage},
    models::Claude,
};
use crate::provider::{
    Fields, Outgoing, ToolChoice,
    schema::{Closed, Form},
};

const NAMES: [(&str, &str); 7] = [
    ("max_completion_tokens", "max_tokens"),
    ("max_tokens", "max_tokens"),
    ("stop", "stop_sequences"),
    ("thinking", "thinking"),
    ("temperature", "temperature"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
];
/// The protocol demands a limit, even for a model of which nothing is known.
const UNKNOWN_OUTPUT_LIMIT: u64 = 8192;
const LEAST_BUDGET: u64 = 1024;

/// The messages come last, so that each request begins as the one before it did.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    settings: Fields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[System<'a>; 1]>,
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct System<'a> {
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

pub(super) fn body<'a>(outgoing: &Outgoing<'a>, history: History<'a>) -> impl Serialize + use<'a> {
    let request = outgoing.request;
    let mut settings = settings(outgoing, &history);
    // At the top, the mark follows the end of the conversation, so no message ever changes. Those on
    // the tools and the prompt let other sessions share them.
    let mark = settings.remove("cache_control").unwrap_or_else(|| json!({ "type": "ephemeral" }));
    let mark = Some(mark).filter(Value::is_object);
    if let Some(mark) = &mark {
        settings.set("cache_control", mark.clone());
    }
    let mut tools = Vec::from_iter(request.tools.iter().map(|tool| Tool {
        name: tool.name(),
        description: tool.description(),
        input_schema: Form::Plain.parameters(tool),
        cache_control: None,
    }));
    if let Some(last) = tools.last_mut() {
        last.cache_control.clone_from(&mark);
    }
    let prompt = Some(&*request.prompt).filter(|prompt| !prompt.trim().is_empty());
    let system = prompt.map(|text| [System { text, cache_control: mark }]);
    let messages = history.messages;
    Body { model: &request.model, stream: true, settings, tools, system, messages }
}

fn settings(outgoing: &Outgoing<'_>, history: &History<'_>) -> Fields {
    let claude = Claude::named(&outgoing.request.model);
    // Many clients send a temperature unasked, which must not shut them out of the newer models.
    let names = if claude.is_some_and(Claude::refuses_sampling) { &NAMES[..4] } else { &NAMES };
    let mut settings = outgoing.settings(names);
    let limit = outgoing.request.output_limit.or(claude.map(Claude::output_limit));
    settings.set_default("max_tokens", limit.unwrap_or(UNKNOWN_OUTPUT_LIMIT));
    set_effort(&mut settings, outgoing, claude);

    let mut has_budget = settings.get("thinking.type").is_some_and(|it| it == "enabled");
    // With a budget, a turn must begin with thinking. Another model may have begun this one.
    if has_budget && claude.is_some() && history.lacks_thinking() {
        settings.remove("thinking");
        has_budget = false;
    }
    let can_force = !has_budget && !claude.is_some_and(Claude::refuses_forced_calls);
    set_tool_choice(&mut settings, outgoing, can_force);
    if let Some(schema) = outgoing.output_schema() {
        let schema = Closed::of(schema).map_or_else(|| schema.clone(), |closed| closed.schema);
        settings.set("output_config.format", json!({ "type": "json_schema", "schema": schema }));
    }
    settings
}

fn set_effort(settings: &mut Fields, outgoing: &Outgoing<'_>, claude: Option<Claude>) {
    let Some((effort, tokens)) = outgoing.effort().zip(outgoing.effort_tokens()) else { return };
    if tokens == 0 {
        settings.remove("thinking");
    } else if claude.is_some_and(Claude::thinks_adaptively) {
        settings.set_default("thinking.type", "adaptive");
        settings.set("output_config.effort", if effort == "minimal" { "low" } else { effort });
    } else {
        // The budget is part of the output limit.
        let room = settings.get("max_tokens").and_then(Value::as_u64).unwrap_or(0) / 2;
        if room >= LEAST_BUDGET {
            settings
                .set("thinking", json!({ "type": "enabled", "budget_tokens": tokens.min(room) }));
        }
    }
}

fn set_tool_choice(settings: &mut Fields, outgoing: &Outgoing<'_>, can_force: bool) {
    let request = outgoing.request;
    if request.tools.is_empty() {
        settings.remove("tool_choice");
        return;
    }
    match outgoing.tool_choice() {
        Some(ToolChoice::None) => return settings.set("tool_choice", json!({ "type": "none" })),
        Some(ToolChoice::Required) if can_force => {
            settings.set("tool_choice", json!({ "type": "any" }));
        }
        Some(ToolChoice::Named(name)) if can_force => {
            settings.set("tool_choice", json!({ "type": "tool", "name": name }));
        }
        Some(_) => settings.set("tool_choice", json!({ "type": "auto" })),
        None => {}
    }
    if request.sampling.get("parallel_tool_calls").is_some_and(|it| it == false) {
        settings.set_default("tool_choice.type", "auto");
        settings.set("tool_choice.disable_parallel_tool_use", true);
    }
}
