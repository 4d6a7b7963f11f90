//! An output schema may be any client's, so what it can cost the host is bounded here.

use std::{collections::HashSet, ptr};

use serde_json::{Map, Value};

use crate::{
    capability::{Schema, referred},
    json,
    text::clip,
};

const MAX_BYTES: usize = 128 << 10;
/// These two hold with each `$ref` written out, up to where it leads back into itself.
const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 100_000;
const MAX_PATTERNS: usize = 32;
const PATTERN_BYTES: usize = 1 << 20;
/// With [`MAX_DEPTH`], it bounds the validator's stack on a schema that refers to itself.
pub(super) const MAX_ANSWER_DEPTH: usize = 32;
/// For the list of an answer's faults, and for each besides its copy of the value at fault.
const LIST_BYTES: usize = 32 << 20;
const FAULT_BYTES: usize = 512;

/// What can be checked at once, before the schema is copied or hashed.
pub(in crate::turn) fn check_outline(schema: &Value) -> Result<(), String> {
    if !schema.is_object() {
        Err(refusal("must be a JSON object"))
    } else if !json::nests_within(schema, MAX_DEPTH) {
        Err(refusal(format!("is nested more than {MAX_DEPTH} deep")))
    } else if !json::fits_within(schema, MAX_BYTES) {
        Err(refusal(format!("is over {MAX_BYTES} bytes")))
    } else {
        json::unstorable(schema).map(refusal).map_or(Ok(()), Err)
    }
}

/// About what the schema takes once it is compiled.
pub(super) fn memory(schema: &Value) -> usize {
    json::cost(json::weight(schema)) + patterns(schema).min(MAX_PATTERNS) * PATTERN_BYTES
}

pub(super) fn compile(schema: &Value) -> Result<Schema, String> {
    check_references(schema).map_err(refusal)?;
    write_out(schema, schema, &mut Vec::new(), &mut { MAX_VALUES }).map_err(refusal)?;
    if patterns(schema) > MAX_PATTERNS {
        return Err(refusal(format!("has more than {MAX_PATTERNS} different patterns")));
    }
    Schema::for_answers(schema, PATTERN_BYTES)
        .map_err(|fault| refusal(format!("is not valid: {}", clip(&fault, 300, "…"))))
}

fn refusal(fault: impl AsRef<str>) -> String {
    format!("the output schema {}", fault.as_ref())
}

/// A `$ref` must mean the same to the validator as to [`referred`].
fn check_references(root: &Value) -> Result<(), String> {
    if root["$schema"].as_str().is_some_and(|it| it.contains("draft-04")) {
        return Err("is of draft 4; use draft 6 or later".to_owned());
    }
    for (at, object) in objects(root).into_iter().enumerate() {
        let text = |keyword: &str| object.get(keyword).and_then(Value::as_str);
        let mut refused = ["$dynamicRef", "$recursiveRef"].iter().chain(match at {
            0 => &[][..],
            _ => &["$id", "$schema"],
        });
        if let Some(keyword) = refused.find(|it| text(it).is_some()) {
            return Err(format!(
                "cannot have `{keyword}` there; use a `$ref` such as `#/$defs/Name`"
            ));
        }
        let is_local = |to: &&str| {
            to.strip_prefix('#').is_some_and(|it| !it.contains('%') && root.pointer(it).is_some())
        };
        if let Some(to) = text("$ref").filter(|to| !is_local(to)) {
            let to = clip(to, 200, "…");
            return Err(format!(
                "has the `$ref` {to:?}, which is not a place in it such as `#/$defs/Name`"
            ));
        }
    }
    Ok(())
}

/// Counts `value` against `left`. `path` has the values that it is inside.
fn write_out<'a>(
    root: &'a Value,
    value: &'a Value,
    path: &mut Vec<&'a Value>,
    left: &mut usize,
) -> Result<(), String> {
    let too_many = || format!("has over {MAX_VALUES} values once each `$ref` is written out");
    *left = left.checked_sub(1).ok_or_else(too_many)?;
    if path.len() > MAX_DEPTH {
        return Err(format!(
            "is nested more than {MAX_DEPTH} deep once each `$ref` is written out"
        ));
    }
    path.push(value);
    let target = referred(root, value).filter(|to| !path.iter().any(|it| ptr::eq(*it, *to)));
    children(value).chain(target).try_for_each(|inner| write_out(root, inner, path, left))?;
    path.pop();
    Ok(())
}

fn patterns(schema: &Value) -> usize {
    let mut all = HashSet::new();
    for object in objects(schema) {
        all.extend(object.get("pattern").and_then(Value::as_str));
        let named = object.get("patternProperties").and_then(Value::as_object);
        all.extend(named.into_iter().flat_map(Map::keys).map(String::as_str));
    }
    all.len()
}

/// Whether all of an answer's faults surely fit in memory. The validator lists those of every
/// branch, so on a schema that refers to itself their number can double with each level.
pub(super) fn can_list_faults(schema: &Value, answer: &Value) -> bool {
    Listing { root: schema, bytes_left: LIST_BYTES }.visit(schema, answer, 0).is_some()
}

struct Listing<'a> {
    root: &'a Value,
    bytes_left: usize,
}

impl Listing<'_> {
    /// Charges for a fault wherever the validator could find one.
    fn visit(&mut self, schema: &Value, value: &Value, depth: usize) -> Option<()> {
        let depth = Some(depth + 1).filter(|it| *it <= 4 * MAX_DEPTH)?;
        let Value::Object(keywords) = schema else {
            self.charge(1, value)?;
            let mut list = schema.as_array().into_iter().flatten();
            return list.try_for_each(|it| self.visit(it, value, depth));
        };
        self.charge(1 + schema["required"].as_array().map_or(0, Vec::len), value)?;
        for (keyword, inner) in keywords {
            let mut visit = |schema, value| self.visit(schema, value, depth);
            match keyword.as_str() {
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => visit(inner, value),
                "dependencies" | "dependentRequired" | "dependentSchemas" => {
                    children(inner).try_for_each(|it| visit(it, value))
                }
                "properties" => {
                    (inner.as_object().into_iter().flatten()).try_for_each(|(name, it)| {
                        value.get(name).map_or(Some(()), |field| visit(it, field))
                    })
                }
                "patternProperties" => children(inner)
                    .try_for_each(|it| children(value).try_for_each(|field| visit(it, field))),
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames" => children(value).try_for_each(|child| visit(inner, child)),
                _ => Some(()),
            }?;
        }
        referred(self.root, schema).map_or(Some(()), |target| self.visit(target, value, depth))
    }

    fn charge(&mut self, faults: usize, value: &Value) -> Option<()> {
        let bytes = faults.saturating_mul(FAULT_BYTES + json::weight(value));
        self.bytes_left = self.bytes_left.checked_sub(bytes)?;
        Some(())
    }
}

/// Each object in `value`, itself first, whether or not it is a schema, since a `$ref` can make it one.
fn objects(value: &Value) -> Vec<&Map<String, Value>> {
    let (mut found, mut left) = (Vec::new(), vec![value]);
    while let Some(value) = left.pop() {
        found.extend(value.as_object());
        left.extend(children(value));
    }
    found
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|it| it.values());
    value.as_array().into_iter().flatten().chain(fields)
}
