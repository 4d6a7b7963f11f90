//! The tool by which a model gives a typed answer where its provider has no mode for that.

use std::{collections::BTreeMap, mem::take, sync::Arc};

use serde_json::{Value, json, value::RawValue};

use crate::{
    capability::for_model,
    json,
    model::{Answer, AssistantMessage, ModelRequest, ToolCall, ToolDefinition},
};

const NAME: &str = "final_answer";
const DESCRIPTION: &str = "Gives your final answer, and ends your turn. Call it once, with no \
    other call, when you have all that you need.";
/// A tool's arguments are an object, so an answer of another kind goes in this field.
const FIELD: &str = "value";
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

pub(in crate::turn) struct FinalTool {
    name: String,
    is_wrapped: bool,
}

impl FinalTool {
    /// Adds it to `request`, under a name that none of its tools has.
    pub(super) fn offer(schema: &Value, request: &mut ModelRequest) -> Self {
        let mut name = NAME.to_owned();
        while request.tools.iter().any(|tool| tool.name() == name) {
            name.push('_');
        }
        let is_wrapped = schema["type"] != "object";
        let parameters = if is_wrapped { wrap(schema.clone()) } else { for_model(schema) };
        request.tools.push(Arc::new(ToolDefinition::new(&name, DESCRIPTION, parameters)));
        let gap = if request.prompt.is_empty() { "" } else { "\n\n" };
        request.prompt +=
            &format!("{gap}Give your final answer by calling `{name}`, and not as text.");
        Self { name, is_wrapped }
    }

    pub(super) fn is_called_by(&self, call: &ToolCall) -> bool {
        call.name == self.name
    }

    /// If `answer` calls this tool and no other, puts what it passes at the end of its text instead,
    /// and gives that.
    pub(super) fn make_text(&self, answer: &mut Answer, tree_bytes: usize) -> Option<String> {
        let AssistantMessage { content, reasoning, calls, .. } = &mut answer.message;
        if calls.is_empty() || !calls.iter().all(|call| self.is_called_by(call)) {
            return None;
        }
        let passed = calls.iter().map(|call| self.unwrap(&call.arguments, tree_bytes));
        let text = Vec::from_iter(passed).join("\n");
        let gap = if content.is_empty() { "" } else { "\n\n" };
        // What the provider has signed would tell of a call that is no longer there.
        let (content, reasoning) = (take(content) + gap + &text, take(reasoning));
        let message = AssistantMessage { content, reasoning, ..AssistantMessage::default() };
        *answer = Answer::new(message, answer.finish_reason, answer.usage);
        Some(text)
    }

    fn unwrap<'a>(&self, arguments: &'a str, tree_bytes: usize) -> &'a str {
        let parse =
            || json::parse_within::<BTreeMap<String, &RawValue>>(arguments, tree_bytes).ok();
        let fields = self.is_wrapped.then(parse).flatten();
        fields.and_then(|mut it| it.remove(FIELD)).map_or(arguments, RawValue::get)
    }
}

/// Definitions move to the new root, where providers look for them.
fn wrap(mut schema: Value) -> Value {
    redirect(&mut schema);
    let mut wrapper = json!({ "type": "object", "required": [FIELD] });
    if let Value::Object(keywords) = &mut schema {
        keywords.retain(|keyword, _| keyword != "$schema" && keyword != "$id");
        for (keyword, all) in DEFINITIONS.iter().filter_map(|it| keywords.remove_entry(*it)) {
            wrapper[keyword] = all;
        }
    }
    wrapper["properties"] = json!({ FIELD: schema });
    wrapper
}

fn redirect(schema: &mut Value) {
    let place = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
    let stays = |place: &str| place.split('/').nth(1).is_some_and(|it| DEFINITIONS.contains(&it));
    if let Some(place) = place.filter(|it| !stays(it)) {
        schema["$ref"] = format!("#/properties/{FIELD}{place}").into();
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(redirect),
        Value::Object(parts) => parts.values_mut().for_each(redirect),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_schema_still_finds_what_it_refers_to() {
        let items = json!({ "anyOf": [{ "$ref": "#" }, { "$ref": "#/$defs/Leaf" }] });
        let tree = json!({ "type": "array", "items": items, "$defs": { "Leaf": { "const": 1 } } });
        let wrapped = jsonschema::validator_for(&wrap(tree)).unwrap();
        assert!(wrapped.is_valid(&json!({ "value": [1, [1, []]] })));
        assert!(!wrapped.is_valid(&json!({ "value": [1, [2]] })));
        assert!(!wrapped.is_valid(&json!({})));
    }
}
