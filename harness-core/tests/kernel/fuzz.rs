//! The outline check, with `serde_json` as the oracle.

use std::fmt;

use harness_core::json::check_outline;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};

use crate::fuzzing::{AWKWARD, Case, JSON_TOKENS, Tally, cases};

const RESERVED_KEYS: &str = "$serde_json::private::";

/// What the parser sees. A `Value` would lose a repeated key, and expand a reserved one.
#[derive(Default)]
struct Outline {
    depth: usize,
    has_reserved_key: bool,
    is_digits: bool,
}

impl Outline {
    fn add(&mut self, child: Self) {
        self.depth = self.depth.max(child.depth + 1);
        self.has_reserved_key |= child.has_reserved_key;
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_unit(), visit_bool(bool), visit_str(&str));
    scalars!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    // With `arbitrary_precision` a number comes as a map to its digits, the only owned string.
    fn visit_string<E>(self, _: String) -> Result<Self, E> {
        Ok(Self { is_digits: true, ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        self.depth = 1;
        while let Some(item) = items.next_element()? {
            self.add(item);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        self.depth = 1;
        while let Some((key, value)) = fields.next_entry::<String, Self>()? {
            if value.is_digits {
                return Ok(Self::default());
            }
            self.has_reserved_key |= key.starts_with(RESERVED_KEYS);
            self.add(value);
        }
        Ok(self)
    }
}

/// A string that may start like a reserved key, with some of its characters as escapes.
fn string(case: &mut Case) -> String {
    let start = case.pick(&["", "", "", "", RESERVED_KEYS, &RESERVED_KEYS[..20]]);
    let text = start.to_owned() + &case.text(AWKWARD, 3);
    let spell = |it: char| match it {
        '"' | '\\' => format!("\\{it}"),
        '\0'..='\x7f' if it < ' ' || case.one_in(8) => format!("\\u{:04x}", u32::from(it)),
        _ => it.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(spell)))
}

fn document(case: &mut Case, depth: usize) -> String {
    let gap = case.pick(&["", "", " ", "\r\n\t"]);
    let field = |it: &mut Case| format!("{}{gap}:{gap}{}", string(it), document(it, depth - 1));
    match case.random.u8(..if depth == 0 { 1 } else { 5 }) {
        0 => string(case),
        1 | 2 => format!("[{gap}{}]", case.several(3, |it| document(it, depth - 1)).join(",")),
        _ => format!("{{{}{gap}}}", case.several(2, field).join(",")),
    }
}

#[test]
fn the_outline_of_any_json_is_the_one_that_the_parser_finds() {
    let mut tally = Tally::default();
    for mut case in cases(10_000) {
        let whole = document(&mut case, 5);
        let text = case.mutate(whole, JSON_TOKENS);
        let limit = case.random.usize(..6);
        let verdict = check_outline(&text, limit);
        let Ok(outline) = serde_json::from_slice::<Outline>(&text) else { continue };
        let faults = [outline.depth > limit, outline.has_reserved_key];
        assert_eq!(verdict.is_err(), faults.contains(&true), "{limit}: {}", text.escape_ascii());
        tally.note(format!("{faults:?}"));
    }
    tally.assert_kinds(4);
}
