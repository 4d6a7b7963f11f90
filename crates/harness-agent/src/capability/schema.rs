use jsonschema::Validator;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

/// A model that is told of a thousand faults fixes none of them.
const MAX_DETAILS: usize = 10;

/// A compiled JSON Schema. It never fetches a `$ref`.
pub(super) struct Schema(Validator);

impl Schema {
    pub(super) fn compile(schema: &Value) -> Result<Self, String> {
        // Said outright, since the application may switch on the features that fetch.
        jsonschema::options().offline().build(schema).map(Self).map_err(|error| error.to_string())
    }

    /// A `{path, message}` for each fault. The messages leave out the values at fault.
    pub(super) fn check(&self, value: &Value) -> Result<(), Vec<Value>> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let faults = self.0.iter_errors(value).take(MAX_DETAILS);
        Err(faults.map(|fault| detail(fault.instance_path().as_str(), fault.masked())).collect())
    }
}

pub(super) fn detail(path: &str, message: impl ToString) -> Value {
    json!({ "path": path, "message": message.to_string() })
}

pub(super) fn for_input<T: JsonSchema>() -> Value {
    let mut schema = derive::<T>(SchemaSettings::draft2020_12().for_deserialize());
    // OpenAI refuses an object schema that has no `properties`.
    if schema["type"] == "object" && schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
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
