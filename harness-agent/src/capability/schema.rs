use std::mem::take;

use jsonschema::{PatternOptions, ValidationOptions, Validator, error::ValidationErrorKind};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Number, Value, json};

use super::pattern;
use crate::record::SideEffect;

/// A model that is told of a thousand faults fixes none of them.
const MAX_DETAILS: usize = 10;
pub(super) const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A JSON Schema that is read as a capability's is, for a policy that selects calls by their input.
/// It never fetches a `$ref`, and its patterns are JavaScript's.
///
/// ```
/// use serde_json::json;
///
/// let large = harness_agent::Schema::compile(&json!({ "properties": { "amount": { "minimum": 500 } } }))?;
/// assert!(large.may_match(&json!({ "amount": 900 })));
/// assert!(!large.may_match(&json!({ "amount": 9 })));
/// # Ok::<(), String>(())
/// ```
#[derive(Debug)]
pub struct Schema(Validator);

impl Schema {
    /// The error says what is wrong with the schema.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        validator(schema, jsonschema::options()).map(Self)
    }

    /// For a typed answer. It holds formats too, as the caller's own types will. Its schema may be
    /// a stranger's, so a pattern may take only `pattern_bytes`.
    pub(crate) fn for_answers(schema: &Value, pattern_bytes: usize) -> Result<Self, String> {
        let patterns =
            PatternOptions::fancy_regex().size_limit(pattern_bytes).backtrack_limit(100_000);
        let within = |low: f64, high: f64| {
            move |number: &Number| number.as_f64().is_some_and(|it| (low..=high).contains(&it))
        };
        let options = jsonschema::options()
            .should_validate_formats(true)
            .with_number_format("int32", within(i32::MIN.into(), i32::MAX.into()))
            .with_number_format("uint32", within(0.0, u32::MAX.into()))
            .with_pattern_options(patterns);
        validator(schema, options).map(Self)
    }

    /// Whether `value` fits. A pattern that is too costly to decide counts as a match, so that a
    /// rule which restricts a call still applies.
    pub fn may_match(&self, value: &Value) -> bool {
        let fault = self.0.validate(value).err();
        fault.is_none_or(|it| {
            matches!(it.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. })
        })
    }

    pub(crate) fn fits(&self, value: &Value) -> bool {
        self.0.is_valid(value)
    }

    /// A `{path, message}` for each fault. The messages leave out the values at fault.
    pub(crate) fn check(&self, value: &Value) -> Result<(), Vec<Value>> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let faults = self.0.iter_errors(value).take(MAX_DETAILS);
        Err(faults.map(|fault| detail(fault.instance_path().as_str(), fault.masked())).collect())
    }
}

fn validator(schema: &Value, options: ValidationOptions<'_>) -> Result<Validator, String> {
    // Said outright, since the application may switch on the features that fetch.
    let options = options.offline();
    options.build(schema).or_else(|_| {
        let mut respelled = schema.clone();
        respell_patterns(&mut respelled);
        options.build(&respelled).map_err(|error| error.to_string())
    })
}

/// Changes only the patterns that the validator refuses.
fn respell_patterns(schema: &mut Value) {
    let respell =
        |text: String| match jsonschema::options().offline().build(&json!({ "pattern": text })) {
            Ok(_) => text,
            Err(_) => pattern::respell(&text),
        };
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(schemas) => return schemas.iter_mut().for_each(respell_patterns),
        _ => return,
    };
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("pattern", Value::String(text)) => *text = respell(take(text)),
            ("patternProperties", Value::Object(named)) => {
                *named = take(named).into_iter().map(|(text, it)| (respell(text), it)).collect();
                named.values_mut().for_each(respell_patterns);
            }
            ("properties" | "$defs" | "definitions" | "dependentSchemas", Value::Object(named)) => {
                named.values_mut().for_each(respell_patterns);
            }
            ("const" | "enum" | "default" | "examples", _) => {}
            (_, inner) => respell_patterns(inner),
        }
    }
}

pub(super) fn detail(path: &str, message: impl ToString) -> Value {
    json!({ "path": path, "message": message.to_string() })
}

pub(super) fn for_input<T: JsonSchema>(side_effect: SideEffect) -> Value {
    let mut schema = derive::<T>(SchemaSettings::draft2020_12().for_deserialize());
    // OpenAI refuses an object schema that has no `properties`.
    if schema["type"] == "object" && schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    if !side_effect.is_read_only() {
        close(&mut schema, true);
    }
    schema
}

/// Refuses the fields that serde would drop. One such as `"dry_run": true` would mislead an
/// approver, and make a repeated write look like another.
fn close(schema: &mut Value, is_whole: bool) {
    let Value::Object(schema) = schema else { return };
    let has_fields = schema.contains_key("properties");
    // A flattened enum spreads one object's fields over several schemas.
    let is_spread = schema.contains_key("allOf")
        || (has_fields && BRANCHES.iter().any(|it| schema.contains_key(*it)));
    let is_decided =
        ["additionalProperties", "unevaluatedProperties"].iter().any(|it| schema.contains_key(*it));
    if is_whole && !is_decided && (has_fields || is_spread) {
        let keyword = if is_spread { "unevaluatedProperties" } else { "additionalProperties" };
        schema.insert(keyword.to_owned(), false.into());
    }
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("items" | "additionalProperties", inner) => close(inner, true),
            ("properties" | "$defs", Value::Object(named)) => {
                named.values_mut().for_each(|it| close(it, true))
            }
            ("prefixItems", Value::Array(items)) => items.iter_mut().for_each(|it| close(it, true)),
            (keyword, Value::Array(branches)) if BRANCHES.contains(&keyword) => {
                branches.iter_mut().for_each(|it| close(it, is_whole && !is_spread));
            }
            _ => {}
        }
    }
}

/// What a model must write for it to be read as a `T`.
pub(crate) fn for_answer<T: JsonSchema>() -> Value {
    derive::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

pub(super) fn for_output<T: JsonSchema>() -> Value {
    derive::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// Self-contained and without Rust's type names, which is how providers take schemas best.
fn derive<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    (settings.meta_schema, settings.inline_subschemas) = (None, true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

#[cfg(test)]
mod tests {
    #![expect(dead_code, reason = "only their schemas are used")]

    use super::*;

    #[derive(JsonSchema)]
    struct Line {
        amount: u32,
    }

    #[derive(JsonSchema)]
    #[serde(tag = "by")]
    enum Method {
        Card { last_four: String },
        Cash,
    }

    #[derive(JsonSchema)]
    struct Payment {
        lines: Vec<Line>,
        tip: Option<Line>,
        #[serde(flatten)]
        method: Method,
    }

    #[test]
    fn a_write_refuses_unknown_fields_at_any_depth() {
        let accepts = |side_effect, input: &Value| {
            Schema::compile(&for_input::<Payment>(side_effect)).unwrap().check(input).is_ok()
        };
        let line = json!({ "amount": 1 });
        let payment = json!({ "lines": [line], "tip": line, "by": "Card", "last_four": "4242" });
        assert!(accepts(SideEffect::Write, &payment));

        for place in ["", "/lines/0", "/tip"] {
            let mut padded = payment.clone();
            padded.pointer_mut(place).unwrap()["dry_run"] = true.into();
            assert!(!accepts(SideEffect::Write, &padded), "{padded}");
            assert!(accepts(SideEffect::Read, &padded), "{padded}");
        }
    }
}
