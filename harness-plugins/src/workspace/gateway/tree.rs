//! YAML as a tree that keeps each value's line and tag.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Spanned, Tagged};

use super::fault::{BAD_CONFIG, Fault};

pub(super) const FILE: &str = "cordis.yaml";

#[derive(Clone, Deserialize)]
#[serde(from = "Spanned<Tagged<Shape>>")]
pub(super) struct Node {
    pub(super) line: usize,
    tag: Option<String>,
    pub(super) shape: Shape,
}

#[derive(Clone)]
pub(super) enum Shape {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let root: Option<Self> =
            serde_saphyr::from_str_with_options(text, options).map_err(|error| {
                let line = error.location().map(|it| it.line() as usize);
                // The parser's own advice is for a Rust programmer.
                let message = match error.to_string() {
                    it if it.contains("from_str_multiple") => "expected one YAML document".into(),
                    it => it,
                };
                Fault { line, ..Fault::new(BAD_CONFIG, message).in_file(FILE) }
            })?;
        Ok(root.unwrap_or(Self { line: 1, tag: None, shape: Shape::List(Vec::new()) }))
    }

    pub(super) fn fault(&self, message: impl Into<String>) -> Fault {
        Fault { line: Some(self.line), ..Fault::new(BAD_CONFIG, message).in_file(FILE) }
    }

    pub(super) fn fields(&self) -> &[(String, Self)] {
        if let Shape::Map(fields) = &self.shape { fields } else { &[] }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.fields().iter().find_map(|(name, value)| (name == key).then_some(value))
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        if let Shape::Scalar(value) = &self.shape { value.as_str() } else { None }
    }

    /// Fails at a tag, which only Node could give a meaning.
    pub(super) fn to_json(&self) -> Result<Value, Fault> {
        self.walk(&|node, value| match node
            .tag
            .as_deref()
            .map(|tag| tag.replace("tag:yaml.org,2002:", "!!"))
        {
            None => Ok(value),
            Some(tag) => match &*tag {
                "!!str" | "!!int" | "!!float" | "!!bool" | "!!null" | "!!seq" | "!!map" => {
                    Ok(value)
                }
                _ => {
                    Err(node.fault(format!("a `{tag}` value is not evaluated; write a plain one")))
                }
            },
        })
    }

    /// Equal for two trees that mean the same, tags and all.
    pub(super) fn meaning(&self) -> Value {
        let tagged = |node: &Self, value| {
            Ok(node.tag.iter().fold(value, |it, tag| serde_json::json!({ tag: it })))
        };
        self.walk(&tagged).unwrap_or_default()
    }

    fn walk(&self, finish: &impl Fn(&Self, Value) -> Result<Value, Fault>) -> Result<Value, Fault> {
        let value = match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => {
                items.iter().map(|item| item.walk(finish)).collect::<Result<_, _>>()?
            }
            Shape::Map(fields) => {
                let fields =
                    fields.iter().map(|(key, value)| Ok((key.clone(), value.walk(finish)?)));
                Value::Object(fields.collect::<Result<_, Fault>>()?)
            }
        };
        finish(self, value)
    }
}

impl From<Spanned<Tagged<Shape>>> for Node {
    fn from(Spanned { value: Tagged(shape, tag), referenced, .. }: Spanned<Tagged<Shape>>) -> Self {
        Self { line: referenced.line() as usize, tag, shape }
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyShape)
    }
}

struct AnyShape;

macro_rules! scalars {
    ($($visit:ident($type:ty)),+) => {$(
        fn $visit<E>(self, value: $type) -> Result<Shape, E> {
            Ok(Shape::Scalar(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for AnyShape {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON could hold")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Shape::Map)
    }
}
