//! Adding an entry to a list's text, and cutting one out, in the style of the lines around it.

use std::ops::Range;

use yaml_edit::{Sequence, TextPosition, YamlFile};

pub(super) struct Layout<'a> {
    text: &'a str,
    /// The text with its comments blanked, in which to look for punctuation.
    bare: String,
    comments: Vec<Range<usize>>,
}

fn bytes(position: TextPosition) -> Range<usize> {
    position.start as usize..position.end as usize
}

impl<'a> Layout<'a> {
    pub(super) fn new(text: &'a str, file: &YamlFile) -> Self {
        let comments = Vec::from_iter(file.comments().map(|it| bytes(it.byte_range())));
        let mut bare = text.as_bytes().to_vec();
        comments.iter().for_each(|comment| bare[comment.clone()].fill(b' '));
        Self { text, bare: String::from_utf8_lossy(&bare).into(), comments }
    }

    pub(super) fn comments(&self, within: Range<usize>) -> impl Iterator<Item = &str> {
        let wanted = self.comments.iter().filter(move |it| within.contains(&it.start));
        wanted.map(|it| self.text[it.clone()].trim_end())
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |it| it + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |it| at + it + 1)
    }

    fn indent_to(&self, at: usize) -> String {
        " ".repeat(at - self.line_start(at))
    }

    /// Where the YAML before `at` ends, without comments and white space.
    fn end_before(&self, at: usize) -> usize {
        self.bare[..at].trim_end().len()
    }

    fn start_after(&self, at: usize) -> usize {
        self.bare.len() - self.bare[at..].trim_start().len()
    }

    pub(super) fn add(&self, root: Option<&Sequence>, fields: &[String]) -> Option<String> {
        let (mut text, mut indent) = (self.text.to_owned(), String::new());
        if let Some(root) = root {
            let Range { start, end } = bytes(root.byte_range());
            if !root.is_flow_style() {
                indent = self.indent_to(self.start_after(start));
            } else if root.is_empty() {
                text.remove(self.bare[..end].rfind(']')?);
                text.remove(self.bare[..end].rfind('[')?);
            } else {
                return self.add_in_flow(root, fields);
            }
        }
        let last_line = self.line_start(self.end_before(self.bare.len()));
        let has_end_marker = self.bare[last_line..].trim_end() == "...";
        let tail = if has_end_marker { &self.text[last_line..] } else { "" };
        text.truncate(text.len() - tail.len());
        if text.trim().is_empty() {
            text.clear();
        } else if !text.ends_with('\n') {
            text.push('\n');
        }
        Some(format!("{text}{indent}- {}\n{tail}", fields.join(&format!("\n{indent}  "))))
    }

    fn add_in_flow(&self, list: &Sequence, fields: &[String]) -> Option<String> {
        let close = self.bare[..bytes(list.byte_range()).end].rfind(']')?;
        let (last, entry) = (self.end_before(close), format!("{{ {} }}", fields.join(", ")));
        let comma = if self.bare[..last].ends_with(',') { "" } else { "," };
        let (at, entry) = match self.line_start(close) {
            line if line > last => {
                let indent =
                    self.indent_to(self.start_after(bytes(list.last()?.byte_range()).start));
                (line, format!("{indent}{entry}\n"))
            }
            _ => (last, format!(" {entry}")),
        };
        Some([&self.text[..last], comma, &self.text[last..at], &entry, &self.text[at..]].concat())
    }

    /// The entry's own comments stay, since they may speak of more than it.
    pub(super) fn remove(
        &self,
        list: &Sequence,
        index: usize,
        is_in_group: bool,
    ) -> Option<String> {
        let item = bytes(list.get(index)?.byte_range());
        let item = self.start_after(item.start)..self.end_before(item.end);
        if list.is_flow_style() {
            return self.remove_in_flow(item);
        }
        let dash =
            ["- ", "-\n", "-\r"].iter().filter_map(|it| self.bare[..item.start].rfind(it)).max()?;
        let (start, end) = (self.line_start(dash), self.line_end(item.end));
        let indent = self.indent_to(dash);
        let mut kept: String =
            self.comments(start..end).map(|it| format!("{indent}{it}\n")).collect();
        if is_in_group && list.len() == 1 {
            kept += &format!("{indent}  []\n");
        }
        Some([&self.text[..start], &kept, &self.text[end..]].concat())
    }

    fn remove_in_flow(&self, item: Range<usize>) -> Option<String> {
        // From the separator, since an anchor is no part of the item.
        let separator = self.bare[..item.start].rfind([',', '['])?;
        let (mut start, next) = (self.start_after(separator + 1), self.start_after(item.end));
        let mut end = if self.bare[next..].starts_with(',') { next + 1 } else { item.end };
        end = self.text.len() - self.text[end..].trim_start_matches(' ').len();
        let indent = self.indent_to(start);
        let kept: String = self.comments(start..end).map(|it| format!("{it}\n{indent}")).collect();
        let line = self.line_start(start)..self.line_end(end);
        let rest = [&self.text[line.start..start], &kept, &self.text[end..line.end]].concat();
        if rest.trim().is_empty() {
            (start, end) = (line.start, line.end);
        }
        // A comment needs white space before it.
        let is_comment_next = kept.starts_with('#') || self.text[end..].starts_with('#');
        let gap = if is_comment_next && start == separator + 1 { " " } else { "" };
        Some([&self.text[..start], gap, &kept, &self.text[end..]].concat())
    }
}
