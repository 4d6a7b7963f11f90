//! Seeded cases for the `fuzz` modules of every crate.
//!
//! `HARNESS_FUZZ_CASES` is how many each test runs, and `HARNESS_FUZZ_SEED` the first one's seed.
#![allow(dead_code, reason = "each crate uses a part")]

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

const CASES: &str = "HARNESS_FUZZ_CASES";
const SEED: &str = "HARNESS_FUZZ_SEED";

/// Pieces of text that some layer has to escape, or could take for structure.
pub(crate) const AWKWARD: &[&str] = &[
    "a",
    "b c",
    "é",
    "😀",
    "\"",
    "\\",
    "\\ud83d",
    "\n",
    "\r",
    "\0",
    "\u{2028}",
    "\u{feff}",
    "[",
    "]",
    "{",
    "}",
    ":",
    ",",
    "$",
    "`",
    "data: ",
    "__proto__",
];
pub(crate) const JSON_TOKENS: &[&str] = &[
    "[", "]", "{", "}", "\"", "\\", ":", ",", " ", "null", "true", "0", "-1", "1e999", "\"\"",
    "[]", "{}", "\\u0000", "\\ud800", "é",
];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

pub(crate) fn cases(by_default: u64) -> impl Iterator<Item = Case> {
    let (first, count) = (setting(SEED).unwrap_or(0), setting(CASES).unwrap_or(by_default));
    (first..first + count).map(|seed| Case { seed, random: Rng::with_seed(seed) })
}

/// One case's random choices. A panic while it lives says how to run it again.
pub(crate) struct Case {
    seed: u64,
    pub(crate) random: Rng,
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("to run this case alone: {SEED}={} {CASES}=1", self.seed);
        }
    }
}

impl Case {
    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// Up to `most` of whatever `make` gives.
    pub(crate) fn several<T>(
        &mut self,
        most: usize,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.random.usize(..=most)).map(|_| make(self)).collect()
    }

    pub(crate) fn text(&mut self, pieces: &[&str], most: usize) -> String {
        self.several(most, |case| case.pick(pieces)).concat()
    }

    /// Its numbers are exact in JavaScript too.
    pub(crate) fn json(&mut self, depth: usize) -> Value {
        match self.random.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => self.pick(&[json!(null), json!(true), json!(0), json!(-7), json!(0.5)]),
            1 | 2 => self.text(AWKWARD, 4).into(),
            3 | 4 => self.several(3, |case| case.json(depth - 1)).into(),
            _ => Value::from_iter(self.several(3, |it| (it.text(AWKWARD, 2), it.json(depth - 1)))),
        }
    }

    /// Replaces or removes one part of `value`, or adds one.
    pub(crate) fn mutate_json(&mut self, value: &mut Value, choices: &[Value]) {
        match value {
            Value::Array(items) if !items.is_empty() && !self.one_in(6) => {
                let at = self.random.usize(..items.len());
                self.mutate_json(&mut items[at], choices);
            }
            Value::Object(fields) if !fields.is_empty() && !self.one_in(12) => {
                let key = self.pick(&Vec::from_iter(fields.keys())).clone();
                match self.random.u8(..10) {
                    0 => drop(fields.remove(&key)),
                    1 => drop(fields.insert(self.text(AWKWARD, 2), self.json(1))),
                    _ => self.mutate_json(&mut fields[&key], choices),
                }
            }
            _ if self.one_in(2) => *value = self.pick(choices),
            _ => *value = self.json(2),
        }
    }

    /// Makes up to three small changes, some of which put in one of `tokens`.
    pub(crate) fn mutate(&mut self, bytes: impl AsRef<[u8]>, tokens: &[&str]) -> Vec<u8> {
        let mut bytes = bytes.as_ref().to_vec();
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 3]) {
            let start = self.random.usize(..=bytes.len());
            let length = self.pick(&[1, 1, 2, 5, 20]);
            let end = bytes.len().min(start + length);
            let (replaced, by) = match self.random.u8(..12) {
                0..=4 => (start..start, self.pick(tokens).into()),
                5 | 6 => (start..end, self.pick(tokens).into()),
                7 | 8 => (start..end, Vec::new()),
                9 => (start..start, bytes[start..end].to_vec()),
                10 => (start..bytes.len().min(start + 1), vec![self.random.u8(..)]),
                _ => (start..bytes.len(), Vec::new()),
            };
            bytes.splice(replaced, by);
        }
        bytes
    }

    pub(crate) fn mutate_text(&mut self, text: &str, tokens: &[&str]) -> String {
        String::from_utf8_lossy(&self.mutate(text, tokens)).into()
    }

    /// Into parts that are not empty.
    pub(crate) fn split<'a>(&mut self, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
        let longest = self.pick(&[3, 16, 200]);
        let next = || {
            let size = self.random.usize(1..=longest).min(bytes.len());
            bytes.split_off(..size).filter(|part| !part.is_empty())
        };
        std::iter::from_fn(next).collect()
    }
}

/// How the cases ended, which shows whether they reach both sides of a check.
#[derive(Default)]
pub(crate) struct Tally(BTreeMap<String, usize>);

impl Tally {
    pub(crate) fn note(&mut self, outcome: impl ToString) {
        *self.0.entry(outcome.to_string()).or_default() += 1;
    }

    /// Only the default cases are held to it, since a chosen few may all end alike.
    #[track_caller]
    pub(crate) fn assert_kinds(self, least: usize) {
        println!("{:?}", self.0);
        assert!(self.0.len() >= least || setting(CASES).is_some(), "it tried too little");
    }
}
