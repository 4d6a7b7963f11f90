//! What the model sees of a tool result that is too long.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{json, record::ResultLimit, text::clip};

/// A part with less room than this could hold little more than the note of what it lacks.
const LEAST_ROOM: usize = 48;
/// Anything deeper is quoted as text, which bounds both the stack and the rereading.
const MAX_DEPTH: usize = 16;

/// At most `limit` bytes of `result`, with a note wherever something is left out.
pub(super) fn excerpt(result: &str, limit: ResultLimit) -> String {
    let ResultLimit { bytes, keeps_json } = limit;
    match serde_json::from_str(result) {
        Ok(value) if keeps_json && bytes >= LEAST_ROOM => fit(value, bytes, MAX_DEPTH),
        _ => clip(result, bytes, &format!("\n[cut: the whole result has {} bytes]", result.len())),
    }
}

/// Parts stay raw, so that what is kept of them, numbers above all, stays as it was written.
fn fit(value: &RawValue, room: usize, depth: usize) -> String {
    let raw = value.get();
    if raw.len() <= room {
        raw.to_owned()
    } else if let (1.., Ok(items)) = (depth, serde_json::from_str::<Vec<_>>(raw)) {
        fit_array(&items, room, depth - 1)
    } else if let (1.., Ok(fields)) = (depth, serde_json::from_str(raw)) {
        fit_object(&fields, room, depth - 1)
    } else {
        fit_text(&serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()), room)
    }
}

/// Keeps both ends, since the end of an output or an error often has its conclusion.
fn fit_text(text: &str, room: usize) -> String {
    let note = |bytes: usize| format!("[cut: {bytes} bytes left out]");
    let half = room.saturating_sub(note(text.len()).len() + 2) / 2;
    let (head, tail) = (within(text.chars(), half), within(text.chars().rev(), half));
    let end = (text.len() - tail).max(head);
    json::encode(&[&text[..head], &note(end - head), &text[end..]].concat())
}

/// The bytes of as many characters as take at most `room` in a JSON string.
fn within(characters: impl Iterator<Item = char>, room: usize) -> usize {
    let mut used = 0;
    let fits = |character: &char| {
        used += match character {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => character.len_utf8(),
        };
        used <= room
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// Keeps the first items whole, and as much of the next as there is room for.
fn fit_array(items: &[&RawValue], room: usize, depth: usize) -> String {
    let note = |count: usize| format!(r#""[cut: {count} more items]""#);
    let (mut kept, mut room) = (Vec::new(), room.saturating_sub(note(items.len()).len() + 2));
    for item in items {
        if room <= item.get().len().min(LEAST_ROOM) {
            break;
        }
        let text = fit(item, room - 1, depth);
        room = room.saturating_sub(item.get().len() + 1);
        kept.push(text);
    }
    kept.extend((kept.len() < items.len()).then(|| note(items.len() - kept.len())));
    format!("[{}]", kept.join(","))
}

/// Keeps small fields whole, such as a status beside an output. Large ones share the rest equally.
fn fit_object(fields: &BTreeMap<String, &RawValue>, room: usize, depth: usize) -> String {
    let note = |count: usize| format!(r#""[cut]":"{count} more fields""#);
    let (mut kept, mut spare) = (Vec::new(), room.saturating_sub(note(fields.len()).len() + 2));
    for (name, value) in fields {
        let (name, least) = (json::encode(name), value.get().len().min(LEAST_ROOM));
        if let Some(rest) = spare.checked_sub(name.len() + least + 2) {
            spare = rest;
            kept.push((name, *value, least));
        }
    }
    let mut by_size: Vec<_> = kept.iter_mut().collect();
    by_size.sort_by_key(|(_, value, _)| value.get().len());
    for (sharers, (_, value, room)) in (1..=by_size.len()).rev().zip(by_size) {
        let more = (value.get().len() - *room).min(spare / sharers);
        (*room, spare) = (*room + more, spare - more);
    }
    let shown =
        kept.iter().map(|(name, value, room)| format!("{name}:{}", fit(value, *room, depth)));
    let left_out = (kept.len() < fields.len()).then(|| note(fields.len() - kept.len()));
    format!("{{{}}}", shown.chain(left_out).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cut(result: &Value, bytes: usize) -> Value {
        let text = excerpt(&result.to_string(), ResultLimit::new(bytes));
        assert!(text.len() <= bytes, "{} > {bytes}: {text}", text.len());
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn an_output_keeps_its_ends_and_the_fields_beside_it() {
        let stdout = format!("first\n{}\nlast", "\u{1b}[31mred\n".repeat(500));
        let seen = cut(&json!({"data": {"stdout": stdout, "x": 3}, "status": "ok"}), 400);
        assert_eq!((&seen["status"], &seen["data"]["x"]), (&json!("ok"), &json!(3)));
        let stdout = seen["data"]["stdout"].as_str().unwrap();
        assert!(stdout.starts_with("first") && stdout.ends_with("last") && stdout.contains("[cut"));
    }

    #[test]
    fn a_list_keeps_its_first_items_and_counts_the_others() {
        let seen = cut(&Value::from_iter(100..1100), 80);
        let (note, kept) = seen.as_array().unwrap().split_last().unwrap();
        assert_eq!(kept, (100..).take(kept.len()).map(Value::from).collect::<Vec<_>>());
        assert_eq!(*note, format!("[cut: {} more items]", 1000 - kept.len()));
    }

    #[test]
    fn any_value_stays_json_within_any_limit() {
        fn any(random: &mut fastrand::Rng, depth: u32) -> Value {
            let size = random.usize(..6);
            match random.u8(..if depth == 0 { 2 } else { 4 }) {
                0 => json!(random.u64(..)),
                1 => json!(["a", "é\"", "\u{1}", "🦀\n"][size % 4].repeat(random.usize(..60))),
                2 => (0..size).map(|_| any(random, depth - 1)).collect(),
                _ => (0..size).map(|at| ("k".repeat(at * 9), any(random, depth - 1))).collect(),
            }
        }
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (value, limit) = (any(&mut random, 4), random.usize(LEAST_ROOM..1500));
            let seen = cut(&value, limit);
            assert!(seen == value || seen.to_string().contains("[cut"), "seed {seed}");
        }
    }
}
