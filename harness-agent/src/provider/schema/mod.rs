//! JSON Schemas in the forms that providers keep.
//!
//! A provider refuses some keywords, and silently drops others. These forms say what the schema
//! says as nearly as they can. What a model writes is still checked against the real schema.

mod closed;
mod inline;

use std::{borrow::Cow, collections::HashSet};

use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};

pub use self::closed::Closed;
use crate::model::ToolDefinition;

type Node = Map<String, Value>;

/// How far a schema is rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// With no `true`, `const` or `oneOf`, and no `$ref` unless it is recursive. A choice between
    /// plain values is one `enum`, and every array has `items`.
    Plain,
    /// Also with no annotations. Formats and exclusive bounds are told in the description.
    Bare,
}

impl Form {
    /// `schema` in this form.
    pub fn of(self, schema: &Value) -> Value {
        let mut rewritten = match inline::inlined(schema) {
            Some(inlined) => inlined,
            // Such a reference would lead nowhere once the branches have been rewritten.
            None if schema.to_string().contains("Of/") => return schema.clone(),
            None => schema.clone(),
        };
        self.rewrite(&mut rewritten);
        rewritten
    }

    /// The schema of a tool's arguments in this form. It is worked out only once.
    ///
    /// A strict tool's author has written it for the provider, so its plain form is as written.
    pub fn parameters(self, tool: &ToolDefinition) -> &RawValue {
        tool.forms[self as usize].get_or_init(|| {
            let mut schema = Cow::Borrowed(tool.parameters());
            if !tool.is_strict() || self != Self::Plain {
                schema = Cow::Owned(self.of(&schema));
                if let Some(root) = schema.to_mut().as_object_mut() {
                    root.entry("type").or_insert("object".into());
                    root.entry("properties").or_insert(json!({}));
                }
            }
            to_raw_value(&schema).expect("a value serialises")
        })
    }

    fn rewrite(self, schema: &mut Value) {
        if let Value::Bool(allows) = *schema {
            *schema = if allows { json!({}) } else { json!({ "not": {} }) };
        }
        let Some(node) = schema.as_object_mut() else { return };
        children(node).for_each(|child| self.rewrite(child));
        node.remove("$schema");
        if let Some(only) = node.remove("const") {
            if only.is_string() {
                node.entry("type").or_insert("string".into());
            }
            node.insert("enum".to_owned(), json!([only]));
        }
        if !node.contains_key("anyOf")
            && let Some(branches) = node.remove("oneOf")
        {
            node.insert("anyOf".to_owned(), branches);
        }
        fold_choice(node);
        if has_type(node, "array") {
            node.entry("items").or_insert(json!({}));
        }
        if self == Self::Bare {
            make_bare(node);
        }
    }
}

/// The schemas directly inside one. A `true` or `false` for other fields is a flag that all take.
fn children(node: &mut Node) -> impl Iterator<Item = &mut Value> {
    node.iter_mut().flat_map(|(keyword, value)| match (&**keyword, value) {
        ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
            named.values_mut().collect()
        }
        ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(list)) => {
            list.iter_mut().collect()
        }
        ("additionalProperties" | "unevaluatedProperties", Value::Bool(_)) => Vec::new(),
        (
            "items"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "contains"
            | "not"
            | "if"
            | "then"
            | "else",
            one,
        ) => vec![one],
        _ => Vec::new(),
    })
}

/// The names in a list such as `required`.
fn names(list: &[Value]) -> HashSet<&str> {
    list.iter().filter_map(Value::as_str).collect()
}

fn has_type(node: &Node, name: &str) -> bool {
    let Some(types) = node.get("type") else { return false };
    types == name || types.as_array().is_some_and(|types| types.iter().any(|it| it == name))
}

/// A documented Rust enum is a choice between constants, of which some servers show a model nothing.
fn fold_choice(node: &mut Node) {
    let Some(branches @ [first, ..]) = node.get("anyOf").and_then(Value::as_array).map(|it| &**it)
    else {
        return;
    };
    let is_plain = |branch: &Value| {
        let mut keywords = branch.as_object().into_iter().flat_map(Map::keys);
        keywords.all(|it| matches!(&**it, "enum" | "type" | "description" | "title"))
            && branch["enum"].is_array()
            && branch["type"] == first["type"]
    };
    if node.contains_key("enum") || !branches.iter().all(is_plain) {
        return;
    }
    let (mut values, mut meanings, kind) = (Vec::new(), Vec::new(), first.get("type").cloned());
    for branch in branches {
        let own = branch["enum"].as_array().map_or(&[][..], Vec::as_slice);
        let spelt = Vec::from_iter(own.iter().map(Value::to_string)).join(", ");
        meanings.extend(branch["description"].as_str().map(|it| format!("{spelt}: {it}")));
        values.extend_from_slice(own);
    }
    node.remove("anyOf");
    node.insert("enum".to_owned(), values.into());
    node.extend(kind.map(|kind| ("type".to_owned(), kind)));
    describe(node, &meanings);
}

fn make_bare(node: &mut Node) {
    if node.contains_key("$ref") {
        return node.retain(|keyword, _| keyword.starts_with('$'));
    }
    node.retain(|it, _| !matches!(&**it, "title" | "examples" | "discriminator" | "$comment"));
    tell_instead(node, |it| matches!(it, "format" | "exclusiveMinimum" | "exclusiveMaximum"));
}

/// Moves the keywords that a provider `refuses` into the description, where a model still reads them.
fn tell_instead(node: &mut Node, refuses: impl Fn(&str) -> bool) {
    // The format of a number is only its width in Rust.
    let is_text = has_type(node, "string");
    let mut lines = Vec::new();
    node.retain(|keyword, value| {
        let is_worth_telling = refuses(keyword) && (is_text || keyword != "format");
        lines.extend(is_worth_telling.then(|| format!("{keyword}: {value}")));
        !refuses(keyword)
    });
    describe(node, &lines);
}

fn describe(node: &mut Node, lines: &[String]) {
    if !lines.is_empty() {
        let description = node.entry("description").or_insert(Value::Null);
        let all = description.as_str().into_iter().chain(lines.iter().map(String::as_str));
        *description = Vec::from_iter(all).join("\n").into();
    }
}
