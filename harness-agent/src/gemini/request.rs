//! The request's body, apart from its contents.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{json, value::RawValue};

use super::{
    history::{self, Content, Part},
    names::{generation, to_wire},
};
use crate::provider::{Fields, Outgoing, ToolChoice, schema::Form};

const NAMES: [(&str, &str); 9] = [
    ("frequency_penalty", "generationConfig.frequencyPenalty"),
    ("max_completion_tokens", "generationConfig.maxOutputTokens"),
    ("max_tokens", "generationConfig.maxOutputTokens"),
    ("presence_penalty", "generationConfig.presencePenalty"),
    ("seed", "generationConfig.seed"),
    ("stop", "generationConfig.stopSequences"),
    ("temperature", "generationConfig.temperature"),
    ("top_k", "generationConfig.topK"),
    ("top_p", "generationConfig.topP"),
];

/// The contents come last, so that each request begins as the one before it did.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(flatten)]
    settings: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tools<'a>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Instruction<'a>>,
    contents: Vec<Content<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Function<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Function<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    /// Under `parameters`, it would take only a part of OpenAPI's schemas.
    parameters_json_schema: &'a RawValue,
}

#[derive(Serialize)]
struct Instruction<'a> {
    parts: [Part<'a>; 1],
}

pub(super) fn body<'a>(outgoing: &Outgoing<'a>) -> impl Serialize + use<'a> {
    let request = outgoing.request;
    let functions = request.tools.iter().map(|tool| Function {
        name: to_wire(tool.name()),
        description: tool.description(),
        parameters_json_schema: Form::Bare.parameters(tool),
    });
    let tools = Tools { function_declarations: functions.collect() };
    Body {
        settings: settings(outgoing),
        tools: (!request.tools.is_empty()).then_some([tools]),
        system_instruction: Part::text(&request.prompt).map(|part| Instruction { parts: [part] }),
        contents: history::contents(outgoing),
    }
}

fn settings(outgoing: &Outgoing<'_>) -> Fields {
    let (request, mut settings) = (outgoing.request, outgoing.settings(&NAMES));
    if let Some((effort, tokens)) = outgoing.effort().zip(outgoing.effort_tokens()) {
        let level = match effort {
            "none" | "minimal" => "MINIMAL",
            "low" => "LOW",
            "medium" => "MEDIUM",
            _ => "HIGH",
        };
        let thinking = match generation(&request.model) {
            Some(..3) => json!({ "thinkingBudget": tokens, "includeThoughts": tokens > 0 }),
            _ => json!({ "thinkingLevel": level, "includeThoughts": tokens > 0 }),
        };
        settings.set("generationConfig.thinkingConfig", thinking);
    }
    if request.tools.is_empty() {
        settings.remove("toolConfig");
    }
    if let Some(choice) = outgoing.tool_choice() {
        let calling = match choice {
            ToolChoice::Auto => json!({ "mode": "AUTO" }),
            ToolChoice::None => json!({ "mode": "NONE" }),
            ToolChoice::Required => json!({ "mode": "ANY" }),
            ToolChoice::Named(it) => {
                json!({ "mode": "ANY", "allowedFunctionNames": [to_wire(it)] })
            }
        };
        settings.set("toolConfig.functionCallingConfig", calling);
    }
    let schema = outgoing.output_schema();
    if schema.is_some() || outgoing.wants_json() {
        settings.set("generationConfig.responseMimeType", "application/json");
    }
    if let Some(schema) = schema {
        settings.set("generationConfig.responseJsonSchema", Form::Bare.of(schema));
    }
    settings
}
