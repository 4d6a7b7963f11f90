//! Whether a model's text is the answer that a schema asks for.

use serde_json::Value;

use super::bounds::{self, MAX_ANSWER_DEPTH};
use crate::{capability::coerce, json, model::FinishReason, text::clip};

const FAULT_BYTES: usize = 300;

/// The answer as a value, or its faults in words for the model.
pub(super) fn judge(
    source: &Value,
    text: &str,
    ending: FinishReason,
    tree_bytes: usize,
) -> Result<Value, Vec<String>> {
    let fault = |fault: String| vec![clip(&fault, FAULT_BYTES, "…")];
    let parse = |text| json::parse_within::<Value>(text, tree_bytes);
    let parsed = parse(text).or_else(|error| fenced(text).map_or(Err(error), parse));
    // Some servers never give a reason. All JSON but a number shows by itself that it is whole.
    let is_whole = !ending.is_cut()
        || (ending == FinishReason::Unknown && parsed.as_ref().is_ok_and(|it| !it.is_number()));
    if ending == FinishReason::Refusal {
        return Err(fault("the model refused to answer".to_owned()));
    } else if !is_whole {
        return Err(fault("it was cut off before its end".to_owned()));
    }
    let shallow = |value: Value| match json::nests_within(&value, MAX_ANSWER_DEPTH) {
        true => Ok(value),
        false => Err(fault(format!("it is nested more than {MAX_ANSWER_DEPTH} deep"))),
    };
    let value =
        shallow(parsed.map_err(|error| fault(format!("it is not one JSON value: {error}")))?)?;
    let schema = bounds::compile(source).map_err(fault)?;
    let value = shallow(coerce((&schema, source), &value, Some(tree_bytes)).unwrap_or(value))?;

    if schema.fits(&value) {
        return Ok(value);
    } else if !bounds::can_list_faults(source, &value) {
        return Err(fault(
            "it breaks the schema, and is too large or deep to say where".to_owned(),
        ));
    }
    let details = schema.check(&value).err().unwrap_or_default();
    Err(details.iter().flat_map(|it| fault(describe(it))).collect())
}

fn describe(detail: &Value) -> String {
    let message = detail["message"].as_str().unwrap_or_default();
    match &detail["path"] {
        path if path == "" => message.to_owned(),
        path => format!("at {path}: {message}"),
    }
}

/// What is in the text's only Markdown fence.
fn fenced(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("```")?;
    let (inside, _) = rest.rsplit_once("```")?;
    Some(inside.strip_prefix("json").unwrap_or(inside))
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    fn faults(schema: &Value, text: &str, ending: FinishReason) -> String {
        judge(schema, text, ending, 1 << 20).err().unwrap_or_default().join("; ")
    }

    #[test]
    fn only_one_whole_value_is_an_answer() {
        use FinishReason::{ContentFilter, Length, Refusal, Stop, Unknown};
        let table = [
            (" [1] ", Stop, ""),
            ("Here:\n```json\n[1]\n```\nEnjoy.", Stop, ""),
            ("```\n[\"```\"]\n```", Stop, ""),
            ("[1]", Unknown, ""),
            ("```\n[1]\n``` or ```\n[2]\n```", Stop, "it is not one JSON value"),
            ("[1] [2]", Stop, "it is not one JSON value"),
            ("", Stop, "it is not one JSON value"),
            ("12", Unknown, "it was cut off"),
            ("12", Length, "it was cut off"),
            ("[1]", ContentFilter, "it was cut off"),
            ("[1]", Refusal, "the model refused"),
        ];
        for (text, ending, fault) in table {
            let found = faults(&json!({}), text, ending);
            assert!(
                found.starts_with(fault) && found.is_empty() == fault.is_empty(),
                "{text}: {found}"
            );
        }
    }

    #[test]
    fn formats_hold() {
        let schema = json!({ "prefixItems": [{ "format": "date" }, { "format": "uint32" }] });
        assert_eq!(faults(&schema, r#"["2026-01-31", 4294967295]"#, FinishReason::Stop), "");
        let found = faults(&schema, r#"["31/01/2026", 4294967296]"#, FinishReason::Stop);
        assert!(found.contains(r#"at "/0""#) && found.contains(r#"at "/1""#), "{found}");
    }

    #[test]
    fn the_deepest_answer_to_the_most_roundabout_schema_is_judged() {
        let link = |to: usize| json!({ "$ref": format!("#/$defs/{to}") });
        let mut links: Map<_, _> = (0..55).map(|at| (at.to_string(), link(at + 1))).collect();
        let again = json!({ "type": "array", "items": { "$ref": "#" } });
        links.insert("55".to_owned(), json!({ "anyOf": [again, again] }));
        let schema = json!({ "$ref": "#/$defs/0", "$defs": links });
        let judged = |depth: usize, core: &str| {
            faults(&schema, &["[".repeat(depth), "]".repeat(depth)].join(core), FinishReason::Stop)
        };
        assert_eq!(judged(MAX_ANSWER_DEPTH, ""), "");
        assert!(judged(MAX_ANSWER_DEPTH, "1").contains("too large or deep"));
        assert!(judged(MAX_ANSWER_DEPTH + 1, "").contains("nested more than"));
        assert!(judged(1, "1").contains("anyOf"));
    }
}
