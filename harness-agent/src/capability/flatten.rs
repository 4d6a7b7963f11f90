//! An input schema as a model sees it.
//!
//! Providers refuse a whole request over one schema that has no `properties`, or has a choice at its
//! top. So a model sees the fields of every branch, and the real schema checks what it sends.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::schema::BRANCHES;

const REFUSED_AT_THE_TOP: [&str; 6] = ["allOf", "anyOf", "oneOf", "enum", "const", "not"];
/// Where the branches are kept, if a `$ref` leads into one.
const KEPT: &str = "branches";

pub(crate) fn for_model(schema: &Value) -> Value {
    let (top, rest) = schema
        .as_object()
        .cloned()
        .unwrap_or_default()
        .into_iter()
        .partition::<Map<_, _>, _>(|(keyword, _)| REFUSED_AT_THE_TOP.contains(&&**keyword));
    let mut seen = Value::Object(rest);
    if seen["properties"].is_null() {
        seen["properties"] = json!({});
    }
    if top.is_empty() {
        return seen;
    }
    let mut fields = Fields { root: schema, forms: BTreeMap::new(), followed: BTreeSet::new() };
    let required = fields.gather(schema);
    seen["required"] = json!(required);
    for (name, forms) in
        fields.forms.into_iter().filter(|(it, _)| schema["properties"][it].is_null())
    {
        seen["properties"][name] = match forms[..] {
            [only] => only.clone(),
            _ => json!({ "anyOf": forms }),
        };
    }
    if redirect(&mut seen) {
        let mut top = Value::Object(top);
        redirect(&mut top);
        seen["$defs"][KEPT] = top;
    }
    seen
}

struct Fields<'a> {
    root: &'a Value,
    /// Each field's schemas, from all branches.
    forms: BTreeMap<&'a str, Vec<&'a Value>>,
    /// Each `$ref` is followed once, since a schema may refer to itself.
    followed: BTreeSet<&'a str>,
}

impl<'a> Fields<'a> {
    /// Takes in the fields of `schema`, and gives those that it requires whichever branch holds.
    fn gather(&mut self, schema: &'a Value) -> BTreeSet<&'a str> {
        for (name, form) in schema["properties"].as_object().into_iter().flatten() {
            let forms = self.forms.entry(name).or_default();
            forms.extend((!forms.contains(&form)).then_some(form));
        }
        let list = |keyword| schema[keyword].as_array().into_iter().flatten();
        let mut required: BTreeSet<_> = list("required").filter_map(Value::as_str).collect();
        let place = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        let referred =
            place.filter(|it| self.followed.insert(it)).and_then(|it| self.root.pointer(it));
        for part in list("allOf").chain(referred) {
            required.append(&mut self.gather(part));
        }
        for choice in ["anyOf", "oneOf"] {
            let each = list(choice).map(|branch| self.gather(branch));
            required.extend(each.reduce(|common, next| &common & &next).unwrap_or_default());
        }
        required
    }
}

/// Points each `$ref` into a branch at where those are kept. Gives whether there was any.
fn redirect(schema: &mut Value) -> bool {
    let place = schema["$ref"].as_str().and_then(|it| it.strip_prefix("#/"));
    let moved = place.filter(|it| BRANCHES.iter().any(|keyword| it.starts_with(keyword)));
    let moved = moved.map(|place| format!("#/$defs/{KEPT}/{place}"));
    let any = moved.map(|to| schema["$ref"] = to.into()).is_some();
    match schema {
        Value::Array(items) => items.iter_mut().fold(any, |any, it| redirect(it) | any),
        Value::Object(parts) => parts.values_mut().fold(any, |any, it| redirect(it) | any),
        _ => any,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn branch(by: &str, field: &str, form: Value) -> Value {
        json!({ "properties": { "by": { "const": by }, field: form }, "required": ["by", field] })
    }

    #[test]
    fn a_plain_schema_only_gains_its_properties() {
        let bare = json!({ "type": "object" });
        assert_eq!(for_model(&bare), json!({ "type": "object", "properties": {} }));
    }

    #[test]
    fn a_choice_becomes_its_fields_and_what_they_all_require() {
        let text = json!({ "type": "string" });
        let defs = json!({ "Cash": branch("cash", "till", text.clone()) });
        let choice = json!([branch("card", "digits", text.clone()), { "$ref": "#/$defs/Cash" }]);
        let all = json!([{ "properties": { "sum": true }, "required": ["sum"] }, { "$ref": "#" }]);
        let seen = for_model(&json!({ "$defs": defs, "oneOf": choice, "allOf": [all[0]] }));
        let by = json!({ "anyOf": [{ "const": "card" }, { "const": "cash" }] });
        let fields = json!({ "by": by, "digits": text, "till": text, "sum": true });
        assert_eq!(seen, json!({ "$defs": defs, "properties": fields, "required": ["by", "sum"] }));
        assert_eq!(for_model(&json!({ "allOf": all }))["required"], json!(["sum"]));
    }

    #[test]
    fn a_reference_into_a_branch_still_leads_there() {
        let to = branch("b", "to", json!({ "$ref": "#/anyOf/0/properties/from" }));
        let seen =
            for_model(&json!({ "anyOf": [branch("a", "from", json!({ "maximum": 9 })), to] }));
        let schema = jsonschema::validator_for(&seen).unwrap();
        assert_eq!(
            [9, 10].map(|to| schema.is_valid(&json!({ "by": "b", "to": to }))),
            [true, false]
        );
    }
}
