//! The forms in which schemas are sent.

use std::collections::HashMap;

use harness_agent::provider::schema::{Closed, Form};
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
enum Level {
    /// Quiet.
    Low,
    /// Loud.
    High,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Order {
    /// How loud.
    level: Level,
    spare: Option<Level>,
    count: u8,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Tree {
    anything: Value,
    children: Vec<Tree>,
}

fn object(field: Value) -> Value {
    json!({"type": "object", "properties": {"a": field}})
}

#[test]
fn a_documented_enum_shows_its_values_and_their_meanings() {
    let plain = Form::Plain.of(schema_for!(Order).as_value());
    let description = "How loud.\n\"Low\": Quiet.\n\"High\": Loud.";
    let level = json!({"type": "string", "enum": ["Low", "High"], "description": description});
    assert_eq!(plain["properties"]["level"], level);
    assert_eq!(plain["properties"]["spare"]["anyOf"][0]["enum"], level["enum"]);
    assert!(!plain.to_string().contains('$'), "{plain}");
}

#[test]
fn only_schemas_are_rewritten_and_never_names_or_data() {
    let data = json!({"default": {"const": true, "oneOf": [true]}});
    let fields = json!({"const": true, "oneOf": {"type": "array"}, "title": data});
    let schema = json!({"properties": fields, "additionalProperties": false});
    let fields = json!({"const": {}, "oneOf": {"type": "array", "items": {}}, "title": data});
    for form in [Form::Plain, Form::Bare] {
        assert_eq!(form.of(&schema), json!({"properties": fields, "additionalProperties": false}));
    }
}

#[test]
fn the_plain_form_allows_what_the_schema_allows() {
    let tagged = |tag| json!({"$ref": "#/$defs/Card", "properties": {"by": {"const": tag}}, "required": ["by"]});
    let mut schema = object(json!({"oneOf": [tagged("debit"), {"allOf": [tagged("credit")]}]}));
    schema["$defs"]["Card"] =
        json!({"properties": {"pin": {"type": "integer"}}, "required": ["pin"]});
    let plain = Form::Plain.of(&schema);
    assert!(!plain.to_string().contains("$ref"), "{plain}");
    for (value, fits) in [
        (json!({"by": "debit", "pin": 1}), true),
        (json!({"by": "credit", "pin": 1}), true),
        (json!({"by": "cash", "pin": 1}), false),
        (json!({"by": "debit", "pin": "1"}), false),
        (json!({"by": "debit"}), false),
    ] {
        let verdicts = [&schema, &plain].map(|it| jsonschema::is_valid(it, &json!({"a": value})));
        assert_eq!(verdicts, [fits; 2], "{value}");
    }
}

#[test]
fn references_stay_where_they_recur_or_would_multiply() {
    let tree = Form::Plain.of(schema_for!(Tree).as_value());
    assert_eq!(
        tree["properties"],
        json!({"anything": {}, "children": {"type": "array", "items": {"$ref": "#"}}})
    );

    let next = |level: u8| json!({"$ref": format!("#/$defs/{}", level + 1)});
    let level = |n: u8| (n.to_string(), json!({"properties": {"a": next(n), "b": next(n)}}));
    let mut doubling = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..20).map(level))});
    doubling["$defs"]["20"] = json!({});
    assert_eq!(Form::Plain.of(&doubling), doubling);
}

#[test]
fn the_bare_form_tells_in_words_what_it_leaves_out() {
    let date = json!({"type": "string", "format": "date", "title": "Day", "examples": ["1"]});
    let told = json!({"type": "string", "description": "format: \"date\""});
    assert_eq!(Form::Bare.of(&object(date)), object(told));
    let sum = json!({"type": "number", "format": "double", "exclusiveMinimum": 0, "maximum": 9});
    let told = json!({"type": "number", "maximum": 9, "description": "exclusiveMinimum: 0"});
    assert_eq!(Form::Bare.of(&object(sum)), object(told));
}

#[test]
fn the_closed_form_requires_what_may_be_null_and_has_no_bounds() {
    let Closed { schema, optional, unions, .. } =
        Closed::of(schema_for!(Order).as_value()).unwrap();
    assert_eq!((optional, unions, &schema["additionalProperties"]), (0, 1, &json!(false)));
    assert_eq!(schema["required"].as_array().unwrap().len(), 3);
    let count = &schema["properties"]["count"];
    assert_eq!(count.as_object().unwrap().len(), 2, "{count}");
    assert!(count["description"].as_str().unwrap().contains("maximum: 255"), "{count}");

    let nullable = object(json!({"type": ["string", "null"], "enum": ["a", null]}));
    let split = json!({"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "null"}]});
    assert_eq!(Closed::of(&nullable).unwrap().schema["properties"]["a"], split);
}

#[test]
fn what_no_grammar_can_say_has_no_closed_form() {
    let map = schema_for!(HashMap<String, u8>).to_value();
    let schemas = [object(json!(true)), object(map), object(json!({"type": "object"}))];
    for schema in
        schemas.into_iter().chain([schema_for!(Tree).to_value(), json!({"type": "string"})])
    {
        assert!(Closed::of(&schema).is_none(), "{schema}");
    }
}
