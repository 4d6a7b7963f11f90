//! Holds what the API sends against schemas/openapi.json.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub(super) static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document =
        serde_json::from_str(include_str!("../../../../schemas/openapi.json")).unwrap();
    close_objects(&mut document);
    // Otherwise any code that is not documented would pass for a hook's.
    document["components"]["schemas"]["StopCode"]["const"] = "OVER_BUDGET".into();
    document
});

/// Clients must tolerate new fields, but here one that is not documented is a failure.
fn close_objects(node: &mut Value) {
    match node {
        Value::Object(fields) => {
            if fields.contains_key("properties") {
                fields.entry("additionalProperties").or_insert(false.into());
            }
            fields.values_mut().for_each(close_objects);
        }
        Value::Array(items) => items.iter_mut().for_each(close_objects),
        _ => {}
    }
}

pub(super) fn operation(method: &str, path: &str) -> Option<&'static Value> {
    let fits = |template: &str| {
        let (wanted, given) = (template.split('/'), path.split('/'));
        wanted.clone().count() == given.clone().count()
            && wanted.zip(given).all(|(a, b)| a == b || (a.starts_with('{') && !b.is_empty()))
    };
    let (_, item) = DOCUMENT["paths"].as_object()?.iter().find(|(template, _)| fits(template))?;
    item.get(method.to_lowercase())
}

/// The schema of a response's body, or of each of its events. Without a body there is none.
pub(super) fn response_schema(
    method: &str,
    path: &str,
    status: u16,
    media_type: Option<&str>,
) -> Option<Schema> {
    let Some(operation) = operation(method, path) else {
        let is_chat = path.starts_with("/v1/") || path == "/chat/completions";
        let error = &DOCUMENT["components"]["schemas"][if is_chat { "ChatError" } else { "Error" }];
        return media_type.map(|_| Schema::new(error));
    };
    let response = resolve(&operation["responses"][status.to_string()]);
    assert!(response.is_object(), "{method} {path} does not document {status}");
    assert_eq!(media_type.is_some(), response.get("content").is_some(), "{method} {path} {status}");
    media_type.map(|media_type| Schema::new(&response["content"][media_type]["schema"]))
}

pub(super) fn resolve(node: &'static Value) -> &'static Value {
    let Some(target) = node["$ref"].as_str() else { return node };
    DOCUMENT.pointer(&target[1..]).unwrap_or_else(|| panic!("{target} does not exist"))
}

pub(super) struct Schema(jsonschema::Validator);

impl Schema {
    pub(super) fn new(schema: &Value) -> Self {
        assert!(schema.is_object(), "the media type is not documented");
        let root = json!({ "allOf": [schema], "components": DOCUMENT["components"] });
        Self(jsonschema::draft202012::new(&root).unwrap())
    }

    pub(super) fn accepts(&self, value: &Value) -> bool {
        self.0.is_valid(value)
    }

    pub(super) fn check(&self, value: &Value) {
        if let Err(error) = self.0.validate(value) {
            panic!("{value} is not as documented, at `{}`: {error}", error.instance_path());
        }
    }
}
