//! Reads a value as the type that its schema wants, where that can mean only one thing.

use std::{collections::HashSet, ptr};

use jsonschema::{JsonType, JsonTypeSet};
use serde_json::{Number, Value};

use super::schema::{BRANCHES, Schema};
use crate::json;

/// Up to here, a float that is whole stands for exactly one integer.
const EXACT: f64 = (1_u64 << 53) as f64;

/// `value` with `2.0` as `2` where `source` wants an integer, or `None` if nothing changes.
///
/// With `text_bytes`, a value that does not fit also has `"2"`, `"true"` or `"[1]"` read as JSON,
/// wherever no string is allowed. All that is read so may take that much memory.
pub(crate) fn coerce(
    (schema, source): (&Schema, &Value),
    value: &Value,
    text_bytes: Option<usize>,
) -> Option<Value> {
    if !json::nests_within(value, json::MAX_DEPTH) {
        return None;
    }
    let text_bytes = text_bytes.filter(|_| !schema.fits(value));
    if text_bytes.is_none() && !has_whole_float(value) {
        return None;
    }
    let (mut reader, mut read) = (Reader { root: source, text_bytes }, value.clone());
    reader.read(&mut read, &reader.forms(vec![source]), json::MAX_DEPTH);
    (read != *value).then_some(read)
}

struct Reader<'a> {
    root: &'a Value,
    text_bytes: Option<usize>,
}

/// Every schema that may apply at one place, whichever branch holds, and each type that any allows.
struct Forms<'a> {
    schemas: Vec<&'a Value>,
    types: JsonTypeSet,
}

impl<'a> Reader<'a> {
    fn read(&mut self, value: &mut Value, forms: &Forms<'a>, depth: usize) {
        if forms.schemas.is_empty() {
            return;
        }
        if let Some(parsed) = value.as_str().and_then(|text| self.parse(text, forms.types, depth)) {
            *value = parsed;
        }
        match value {
            Value::Number(number) if forms.types.contains(JsonType::Integer) => {
                *number = as_integer(number).map_or_else(|| number.clone(), Number::from);
            }
            Value::Array(items) => {
                for (at, item) in items.iter_mut().enumerate() {
                    let inner = forms.schemas.iter().filter_map(|it| of_item(it, at));
                    self.read(item, &self.forms(inner.collect()), depth - 1);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    let inner = forms.schemas.iter().filter_map(|it| of_field(it, name));
                    self.read(field, &self.forms(inner.collect()), depth - 1);
                }
            }
            _ => {}
        }
    }

    fn parse(&mut self, text: &str, wanted: JsonTypeSet, depth: usize) -> Option<Value> {
        let left = self.text_bytes.as_mut().filter(|_| !wanted.contains(JsonType::String))?;
        let parsed: Value = json::parse_within(text, *left).ok()?;
        *left = left.saturating_sub(json::weight(&parsed));
        let is_integer =
            parsed.as_number().is_some_and(|it| !it.is_f64() || as_integer(it).is_some());
        let is_wanted = wanted.contains(JsonType::from(&parsed))
            || (is_integer && wanted.contains(JsonType::Integer));
        (is_wanted && json::nests_within(&parsed, depth)).then_some(parsed)
    }

    /// Each schema is taken once, so one that refers to itself or branches often costs no more.
    fn forms(&self, mut choices: Vec<&'a Value>) -> Forms<'a> {
        let mut forms = Forms { schemas: Vec::new(), types: JsonTypeSet::empty() };
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        while let Some((schema, is_choice)) =
            choices.pop().map(|it| (it, true)).or_else(|| parts.pop().map(|it| (it, false)))
        {
            if *schema == false || !seen.insert(ptr::from_ref(schema)) {
                continue;
            }
            let list = |keyword| schema[keyword].as_array().into_iter().flatten();
            let named = list("type").chain([&schema["type"]]).filter_map(Value::as_str);
            let listed = list("enum").chain(schema.get("const")).map(type_of);
            let mut types = named.filter_map(|name| name.parse().ok()).chain(listed).peekable();
            let target = referred(self.root, schema);
            // A choice that says nothing of types allows a string too.
            let is_open = is_choice
                && types.peek().is_none()
                && target.is_none()
                && BRANCHES.iter().all(|it| schema.get(it).is_none());
            let types = types.chain(is_open.then_some(JsonType::String));
            forms.types = types.fold(forms.types, JsonTypeSet::insert);
            forms.schemas.push(schema);
            choices.extend(list("anyOf").chain(list("oneOf")).chain(target));
            parts.extend(list("allOf"));
        }
        forms
    }
}

/// What the `$ref` of `schema` points at, if that is a place in `root`.
pub(crate) fn referred<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
}

fn of_item(schema: &Value, at: usize) -> Option<&Value> {
    // Before draft 2020-12, a list under `items` was what `prefixItems` is now.
    let (first, rest) = match schema.get("items") {
        Some(Value::Array(_)) => ("items", "additionalItems"),
        _ => ("prefixItems", "items"),
    };
    schema[first].get(at).or_else(|| schema.get(rest))
}

fn of_field<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let has_patterns = schema.get("patternProperties").is_some();
    let others = schema.get("additionalProperties").filter(|_| !has_patterns);
    schema["properties"].get(name).or(others)
}

fn type_of(value: &Value) -> JsonType {
    if value.is_i64() || value.is_u64() { JsonType::Integer } else { value.into() }
}

fn as_integer(number: &Number) -> Option<i64> {
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < EXACT).then_some(float as i64)
}

fn has_whole_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => as_integer(number).is_some(),
        Value::Array(items) => items.iter().any(has_whole_float),
        Value::Object(fields) => fields.values().any(has_whole_float),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(source: &Value, value: &Value) -> Option<Value> {
        coerce((&Schema::compile(source).unwrap(), source), value, Some(1 << 20))
    }

    fn of(kind: impl Into<Value>) -> Value {
        json!({ "type": kind.into() })
    }

    #[test]
    fn a_value_is_read_as_the_one_thing_that_it_can_mean() {
        let integers = json!({ "type": "array", "items": of("integer") });
        let tree = json!({ "properties": { "n": of("integer"), "next": { "$ref": "#" } } });
        let table = [
            (of("integer"), json!("2"), json!(2)),
            (of("integer"), json!(" 2.0 "), json!(2)),
            (of("integer"), json!(-2.0), json!(-2)),
            (of("integer"), json!("9007199254740993"), json!(9_007_199_254_740_993_u64)),
            (of("number"), json!("2.5"), json!(2.5)),
            (of("number"), json!("2"), json!(2)),
            (of("boolean"), json!("false"), json!(false)),
            (of(["integer", "null"]), json!("null"), json!(null)),
            (of("object"), json!(r#"{"a": "1"}"#), json!({ "a": "1" })),
            (json!({ "enum": [1, 2] }), json!("2"), json!(2)),
            (json!({ "anyOf": [integers, of("null")] }), json!(r#"["1", 2.0]"#), json!([1, 2])),
            (json!({ "allOf": [of("integer"), { "minimum": 1 }] }), json!("2"), json!(2)),
            (
                json!({ "prefixItems": [of("string"), of("number")] }),
                json!(["1", "1"]),
                json!(["1", 1]),
            ),
            (
                json!({ "additionalProperties": of("boolean") }),
                json!({ "a": "true" }),
                json!({ "a": true }),
            ),
            (
                tree,
                json!({ "next": { "n": "1" }, "n": 2.0 }),
                json!({ "next": { "n": 1 }, "n": 2 }),
            ),
        ];
        for (schema, value, expected) in table {
            assert_eq!(read(&schema, &value), Some(expected), "{value} for {schema}");
        }
    }

    #[test]
    fn a_value_that_fits_or_could_mean_something_else_is_left_alone() {
        let short = json!({ "type": "string", "maxLength": 1 });
        let either = json!({ "anyOf": [{ "properties": { "n": of("integer") } }, of("object")] });
        let table = [
            (of("string"), json!("2")),
            (of("string"), json!(2)),
            (of("number"), json!(2.0)),
            (of("integer"), json!("2.5")),
            (of("integer"), json!("007")),
            (of("integer"), json!("1,000")),
            (of("integer"), json!("")),
            (of("integer"), json!(1e17)),
            (of("number"), json!("NaN")),
            (of("number"), json!("1e999")),
            (of("boolean"), json!("1")),
            (of("boolean"), json!("yes")),
            (of("array"), json!("1")),
            (of("object"), json!(r#"{"$serde_json::private::RawValue": "1"}"#)),
            (json!({ "anyOf": [short, of("integer")] }), json!("22")),
            (json!({ "anyOf": [{ "maxLength": 1 }, of("integer")] }), json!("22")),
            (either, json!({ "n": "2" })),
        ];
        for (schema, value) in table {
            assert_eq!(read(&schema, &value), None, "{value} for {schema}");
        }
    }

    #[test]
    fn text_gets_no_further_past_the_limits_than_json_does() {
        let lists = json!({ "type": "array", "items": { "$ref": "#" } });
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(read(&lists, &json!([nested(json::MAX_DEPTH - 1)])).is_some());
        assert_eq!(read(&lists, &json!([nested(json::MAX_DEPTH)])), None);

        let wide = json!(vec![json!([]); 10_000]).to_string();
        let many = read(&lists, &json!(vec![wide; 8])).unwrap();
        assert!(many[0].is_array() && many[7].is_string());
    }
}
