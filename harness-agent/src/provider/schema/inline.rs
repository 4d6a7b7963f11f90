//! Puts what each `$ref` leads to in its place, since some servers drop references.

use harness_core::json::weight;
use serde_json::Value;

use super::{Node, children, names};

/// Definitions that refer to each other can double a schema at each level.
const MOST_GROWTH: usize = 4;
const MOST_ADDED_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 48;

/// `None` if it is recursive, refers to another document, or would grow too much.
pub(super) fn inlined(root: &Value) -> Option<Value> {
    let mut schema = root.clone();
    let room = (MOST_GROWTH * weight(root)).min(MOST_ADDED_BYTES);
    Inliner { root, room }.inline(&mut schema, 0)?;
    Some(schema)
}

struct Inliner<'a> {
    root: &'a Value,
    room: usize,
}

impl Inliner<'_> {
    fn inline(&mut self, schema: &mut Value, depth: usize) -> Option<()> {
        let Some(node) = schema.as_object_mut() else { return Some(()) };
        if depth > MAX_DEPTH {
            return None;
        }
        node.retain(|keyword, _| keyword != "$defs" && keyword != "definitions");
        let part = if let Some(reference) = node.remove("$ref") {
            let target = self.root.pointer(reference.as_str()?.strip_prefix('#')?)?;
            self.room = self.room.checked_sub(weight(target))?;
            target.clone()
        } else if node.get("allOf").and_then(Value::as_array).is_some_and(|it| it.len() == 1) {
            // Older drafts allow nothing beside a reference, so it is often wrapped like this.
            node.remove("allOf")?[0].take()
        } else {
            return children(node).try_for_each(|child| self.inline(child, depth + 1));
        };
        merge(node, part)?;
        self.inline(schema, depth + 1)
    }
}

/// `None` if the two say different things that one schema cannot.
fn merge(node: &mut Node, part: Value) -> Option<()> {
    let Value::Object(part) = part else { return (part == true).then_some(()) };
    for (keyword, value) in part {
        match (&*keyword, node.get_mut(&keyword), value) {
            (_, None, value) => drop(node.insert(keyword, value)),
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                for (name, schema) in more {
                    own.entry(name).or_insert(schema);
                }
            }
            ("required", Some(Value::Array(own)), Value::Array(mut more)) => {
                let known = names(own);
                more.retain(|name| name.as_str().is_some_and(|name| !known.contains(name)));
                own.append(&mut more);
            }
            ("description" | "title" | "default" | "examples", ..) => {}
            (_, Some(own), value) => (*own == value).then_some(())?,
        }
    }
    Some(())
}
