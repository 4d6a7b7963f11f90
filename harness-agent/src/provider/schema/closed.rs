use serde_json::{Value, json};

use super::{Form, Node, children, has_type, names, tell_instead};

const KEPT: [&str; 8] = [
    "additionalProperties",
    "anyOf",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "type",
];
/// Without these a schema would mean something else, and no description could make up for that.
const BEYOND_GRAMMARS: [&str; 6] =
    ["$ref", "allOf", "not", "oneOf", "patternProperties", "prefixItems"];

/// A schema in the form that providers compile into a grammar.
///
/// Its objects allow no other fields, those that may be null are required, and its bounds are told
/// in descriptions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Closed {
    /// The schema.
    pub schema: Value,
    /// How many of its fields may still be left out.
    pub optional: usize,
    /// How many of its values may be of several types.
    pub unions: usize,
}

impl Closed {
    /// `None` unless `schema` is of an object, is not recursive, and names all fields and types.
    pub fn of(schema: &Value) -> Option<Self> {
        let mut schema = Some(Form::Plain.of(schema)).filter(|it| it["type"] == "object")?;
        let mut closed = Self { schema: Value::Null, optional: 0, unions: 0 };
        closed.close(&mut schema)?;
        Some(Self { schema, ..closed })
    }

    /// The closed form and `true` if that leaves no field optional, which is what OpenAI calls
    /// strict. Otherwise the plain form and `false`.
    pub fn or_plain(schema: &Value) -> (Value, bool) {
        match Self::of(schema) {
            Some(Self { schema, optional: 0, .. }) => (schema, true),
            _ => (Form::Plain.of(schema), false),
        }
    }

    fn close(&mut self, schema: &mut Value) -> Option<()> {
        let node = schema.as_object_mut()?;
        let has = |keyword: &str| node.contains_key(keyword);
        if BEYOND_GRAMMARS.into_iter().any(has) || has("type") == has("anyOf") {
            return None;
        }
        node.retain(|keyword, _| !matches!(&**keyword, "title" | "default" | "$comment" | "$id"));
        tell_instead(node, |keyword| !KEPT.contains(&keyword));
        if has_type(node, "object") {
            self.close_object(node)?;
        }
        split_nullable_enum(node);
        let has_types = node.get("type").is_some_and(Value::is_array);
        self.unions += usize::from(has_types || node.contains_key("anyOf"));
        children(node).try_for_each(|child| self.close(child))
    }

    fn close_object(&mut self, node: &mut Node) -> Option<()> {
        let others = node.insert("additionalProperties".to_owned(), false.into());
        let fields = node.get("properties")?.as_object()?;
        // An object that names no field, or that allows others in so many words, is a map.
        if others.map_or(fields.is_empty(), |others| others != false) {
            return None;
        }
        let listed = node.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let listed = names(listed);
        let required = fields
            .iter()
            .filter(|(name, field)| listed.contains(name.as_str()) || allows_null(field));
        let required = Vec::from_iter(required.map(|(name, _)| json!(name)));
        self.optional += fields.len() - required.len();
        node.insert("required".to_owned(), required.into());
        Some(())
    }
}

fn allows_null(schema: &Value) -> bool {
    schema.as_object().is_some_and(|node| has_type(node, "null"))
        || schema["anyOf"].as_array().is_some_and(|branches| branches.iter().any(allows_null))
}

/// Anthropic refuses an `enum` beside a list of types.
fn split_nullable_enum(node: &mut Node) {
    let (Some(Value::Array(types)), Some(Value::Array(values))) =
        (node.get("type"), node.get("enum"))
    else {
        return;
    };
    if let [kind] = Vec::from_iter(types.iter().filter(|it| **it != "null"))[..] {
        let values = Vec::from_iter(values.iter().filter(|value| !value.is_null()));
        let branches = json!([{ "type": kind, "enum": values }, { "type": "null" }]);
        node.retain(|keyword, _| keyword != "type" && keyword != "enum");
        node.insert("anyOf".to_owned(), branches);
    }
}
