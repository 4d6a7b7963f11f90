//! The text of logs. A fork holds the same entries as its source, and entries hold parts.

use std::{collections::HashMap, sync::Arc};

use crate::store::{Line, line::Part};

pub(super) struct Entry {
    head: String,
    last_part: Option<String>,
    /// With those of its parts.
    pub(super) bytes: usize,
}

/// Each part by its hash, with the number of entries and parts that name it.
#[derive(Default)]
pub(super) struct Parts(HashMap<String, (Part, usize)>);

impl Parts {
    pub(super) fn keep(&mut self, line: Line) -> Arc<Entry> {
        let (last_part, part_bytes) = line.tail();
        for part in line.parts.into_iter().rev() {
            let (_, holders) = self.0.entry(part.hash.clone()).or_insert((part, 0));
            *holders += 1;
            if *holders > 1 {
                break;
            }
        }
        Arc::new(Entry { bytes: line.head.len() + part_bytes, head: line.head, last_part })
    }

    pub(super) fn text(&self, entry: &Entry) -> String {
        let part = |hash: &Option<String>| hash.as_ref().map(|hash| &self.0[hash].0);
        let parts = std::iter::successors(part(&entry.last_part), |it| part(&it.parent));
        let mut texts = Vec::from_iter(parts.map(|part| &*part.text).chain([&*entry.head]));
        texts.reverse();
        texts.concat()
    }

    pub(super) fn release(&mut self, entry: Arc<Entry>) {
        let mut released = Arc::into_inner(entry).and_then(|entry| entry.last_part);
        while let Some(hash) = released.take()
            && let Some((_, holders)) = self.0.get_mut(&hash)
        {
            *holders -= 1;
            if *holders == 0 {
                released = self.0.remove(&hash).and_then(|(part, _)| part.parent);
            }
        }
    }

    #[cfg(test)]
    pub(super) fn bytes_with<'a>(&self, entries: impl Iterator<Item = &'a Arc<Entry>>) -> usize {
        let heads: HashMap<_, _> = entries.map(|it| (Arc::as_ptr(it), it.head.len())).collect();
        heads.into_values().chain(self.0.values().map(|(part, _)| part.text.len())).sum()
    }
}
