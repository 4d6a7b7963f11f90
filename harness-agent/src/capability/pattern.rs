//! Respells the patterns that JavaScript accepts and the validator does not, such as `^[\w-.]+$`.
//!
//! A JavaScript engine could run them as they are, but it backtracks without a bound, and a
//! sandboxed script chooses both a pattern and its input. The validator's engine has a bound.

use std::ops::RangeInclusive;

const LEAD_SURROGATES: RangeInclusive<u32> = 0xD800..=0xDBFF;
const TRAIL_SURROGATES: RangeInclusive<u32> = 0xDC00..=0xDFFF;

/// The same pattern without the leniencies of ECMA-262's Annex B. One that JavaScript refuses
/// stays invalid.
pub(super) fn respell(pattern: &str) -> String {
    let (mut reader, mut strict) = (Reader(pattern), String::new());
    while let Some(next) = reader.next() {
        match next {
            '\\' => strict += &reader.escape_outside_class(),
            '[' => strict += &reader.class(),
            '{' if let Some(counts) = reader.counts() => strict.extend(["{", counts]),
            '{' | '}' | ']' => strict.extend(['\\', next]),
            _ => strict.push(next),
        }
    }
    strict
}

enum Atom {
    /// A code point, which may be half of a surrogate pair.
    Point(u32),
    /// An escape that needs no change, such as `\w`.
    Verbatim(String),
}

impl Atom {
    fn in_class(self) -> String {
        match self {
            Self::Point(point) => range(point, point),
            Self::Verbatim(escape) => escape,
        }
    }
}

/// What is left of a pattern.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.0.chars().next()?;
        self.take(next.len_utf8());
        Some(next)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(bytes);
        taken
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    /// The rest of `{2}`, `{2,}` or `{2,3}`. Any other brace stands for itself.
    fn counts(&mut self) -> Option<&'a str> {
        let end = self.0.find(|c: char| !c.is_ascii_digit() && c != ',')?;
        let is_counts = self.0[end..].starts_with('}')
            && self.0.starts_with(|c: char| c.is_ascii_digit())
            && self.0[..end].matches(',').count() < 2;
        is_counts.then(|| self.take(end + 1))
    }

    fn escape_outside_class(&mut self) -> String {
        // Whoever writes these means them as Python and Rust do, and not as letters.
        if self.skip("A") {
            return "^".to_owned();
        } else if self.skip("Z") || self.skip("z") {
            return "$".to_owned();
        } else if self.0.starts_with(|c| matches!(c, 'b' | 'B' | '1'..='9'))
            || self.0.starts_with("k<")
        {
            return format!("\\{}", self.take(1));
        }
        match self.escape() {
            Atom::Verbatim(escape) => escape,
            point => class_of(&point.in_class()),
        }
    }

    fn class(&mut self) -> String {
        let (is_negated, mut members) = (self.skip("^"), String::new());
        if self.skip("]") {
            return if is_negated { r"[\s\S]" } else { r"[^\s\S]" }.to_owned();
        }
        while !self.skip("]") {
            let Some(first) = self.member() else { return "[".to_owned() };
            let is_range = !self.0.starts_with("-]") && self.skip("-");
            members += &match (first, is_range.then(|| self.member()).flatten()) {
                (Atom::Point(first), Some(Atom::Point(last))) => range(first, last),
                // Beside an escape such as `\w`, a hyphen stands for itself.
                (first, Some(last)) => format!(r"{}\-{}", first.in_class(), last.in_class()),
                (first, None) => first.in_class(),
            };
        }
        match members.as_str() {
            "" if is_negated => r"[\s\S]".to_owned(),
            _ if is_negated => format!("[^{members}]"),
            _ => class_of(&members),
        }
    }

    fn member(&mut self) -> Option<Atom> {
        Some(match self.next()? {
            '\\' => self.escape(),
            plain => Atom::Point(plain.into()),
        })
    }

    /// What follows a backslash. A character that has no meaning there stands for itself.
    fn escape(&mut self) -> Atom {
        if let Some(octal) = (1..=3).rev().find_map(|digits| self.number(digits, 8, 0o377)) {
            return Atom::Point(octal);
        }
        let Some(letter) = self.next() else { return Atom::Verbatim("\\".to_owned()) };
        let braces = self.0.starts_with('{').then(|| self.0.find('}')).flatten();
        Atom::Point(match letter {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Atom::Verbatim(format!("\\{letter}")),
            'p' | 'P' | 'u' if let Some(end) = braces => {
                return Atom::Verbatim(format!("\\{letter}{}", self.take(end + 1)));
            }
            'b' => 0x08,
            't' => 0x09,
            'n' => 0x0A,
            'v' => 0x0B,
            'f' => 0x0C,
            'r' => 0x0D,
            'c' if self.0.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                u32::from(self.take(1).as_bytes()[0] % 32)
            }
            'x' if let Some(point) = self.number(2, 16, 0xFF) => point,
            'u' if let Some(unit) = self.number(4, 16, 0xFFFF) => self.paired(unit),
            _ => letter.into(),
        })
    }

    /// Joins a lead surrogate with the trail that follows it, if one does.
    fn paired(&mut self, unit: u32) -> u32 {
        let mut ahead = Reader(self.0);
        let is_lead = LEAD_SURROGATES.contains(&unit) && ahead.skip(r"\u");
        match ahead.number(4, 16, 0xFFFF) {
            Some(trail) if is_lead && TRAIL_SURROGATES.contains(&trail) => {
                *self = ahead;
                code_point(unit, trail)
            }
            _ => unit,
        }
    }

    fn number(&mut self, digits: usize, radix: u32, max: u32) -> Option<u32> {
        let text = self.0.get(..digits).filter(|it| it.chars().all(|c| c.is_digit(radix)))?;
        let number = u32::from_str_radix(text, radix).ok().filter(|it| *it <= max)?;
        self.take(digits);
        Some(number)
    }
}

/// No members are left of a class of trail surrogates, whose lead has matched the whole character.
fn class_of(members: &str) -> String {
    if members.is_empty() { "(?:)".to_owned() } else { format!("[{members}]") }
}

/// A Rust string has no surrogates, so a lead stands for the characters that start with it.
fn range(first: u32, last: u32) -> String {
    if first > last {
        return format!("{}-{}", literal(first), literal(last));
    }
    let (leads, trails) = (LEAD_SURROGATES.into_inner(), TRAIL_SURROGATES.into_inner());
    let (first_lead, last_lead) = (first.max(leads.0), last.min(leads.1));
    let astral = (first_lead <= last_lead)
        .then(|| (code_point(first_lead, trails.0), code_point(last_lead, trails.1)));
    let others = [(first, last.min(leads.0 - 1)), (first.max(trails.1 + 1), last)];
    let parts = others.into_iter().filter(|(first, last)| first <= last).chain(astral);
    parts
        .map(|(first, last)| match first == last {
            true => literal(first),
            false => format!("{}-{}", literal(first), literal(last)),
        })
        .collect()
}

fn code_point(lead: u32, trail: u32) -> u32 {
    0x10000 + ((lead - LEAD_SURROGATES.start()) << 10) + (trail - TRAIL_SURROGATES.start())
}

/// As a member of a class. It stays readable, since a model is shown the pattern that it missed.
fn literal(point: u32) -> String {
    match char::from_u32(point) {
        Some(special @ ('\\' | '[' | ']' | '^' | '-')) => format!("\\{special}"),
        Some(plain @ ' '..='}') if plain != '&' => plain.to_string(),
        _ => format!("\\u{{{point:X}}}"),
    }
}
