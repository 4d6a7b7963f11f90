//! Listing and searching a folder. Both block, and pass over what the script could not read.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks::Lossy};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Access, files, grant::Need, io_error, workspace::Reach};
use crate::sandbox::Refusal;

const MAX_ENTRIES: usize = 50_000;
const MAX_MATCHES: usize = 10_000;
const MAX_SHOWN_BYTES: usize = 500;
/// How much of a longer line is shown before its match.
const LEAD_BYTES: usize = 200;
/// A file with a longer line is searched only up to it.
const MAX_LINE_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct List {
    pub(crate) path: Option<String>,
    /// Beyond 1, it also leaves out what Git ignores.
    pub(crate) depth: Option<usize>,
}

#[derive(Serialize)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) path: String,
    #[serde(rename = "type")]
    pub(crate) kind: &'static str,
    pub(crate) size: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Search {
    pub(crate) query: String,
    pub(crate) path: Option<String>,
    pub(crate) glob: Option<String>,
    #[serde(default)]
    pub(crate) regex: bool,
    #[serde(default)]
    pub(crate) ignore_case: bool,
    pub(crate) max_results: Option<usize>,
}

#[derive(Serialize)]
pub(crate) struct Found {
    pub(crate) matches: Vec<Match>,
    /// Whether anything was left out: a match, or a part of a line or of a file.
    pub(crate) truncated: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Match {
    path: String,
    line: u64,
    text: String,
    /// Whether `text` is only the part of its line around the match.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

impl Match {
    fn new(path: &Path, line: u64, text: &str, matcher: &RegexMatcher) -> Self {
        let (path, found) = (path.to_string_lossy().into(), matcher.find(text.as_bytes()));
        let text = text.trim_end();
        if text.len() <= MAX_SHOWN_BYTES {
            return Self { path, line, text: text.to_owned(), truncated: false };
        }
        let lead = found.ok().flatten().map_or(0, |it| it.start().saturating_sub(LEAD_BYTES));
        let start = text.ceil_char_boundary(lead.min(text.len() - MAX_SHOWN_BYTES));
        let end = text.floor_char_boundary(start + MAX_SHOWN_BYTES);
        let [before, after] =
            [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
        Self { path, line, text: [before, &text[start..end], after].concat(), truncated: true }
    }
}

impl Access {
    pub(crate) fn list(
        &self,
        list: &List,
        unwanted: &CancellationToken,
    ) -> Result<Vec<Entry>, Refusal> {
        let (asked, depth) = (list.path.as_deref().unwrap_or("."), list.depth.unwrap_or(1));
        let (reach, real) = self.reach(Need::Read, asked)?;
        reach.workspace.folder(&real, false).map_err(io_error(asked))?;
        let mut walk = walker(&reach, &real, depth > 1);
        let found =
            walk.max_depth(Some(depth)).sort_by_file_name(Ord::cmp).build().flatten().skip(1);
        let entries = found.take_while(|_| !unwanted.is_cancelled()).filter_map(|entry| {
            let (path, about) = (readable(&reach, &entry)?, entry.metadata().ok()?);
            let kinds = [
                (about.is_dir(), "directory"),
                (about.is_file(), "file"),
                (about.is_symlink(), "symlink"),
            ];
            Some(Entry {
                name: entry.file_name().to_string_lossy().into(),
                path: path.to_string_lossy().into(),
                kind: kinds.iter().find(|(is_so, _)| *is_so).map_or("other", |(_, kind)| kind),
                size: if about.is_file() { about.len() } else { 0 },
            })
        });
        let entries: Vec<Entry> = entries.take(MAX_ENTRIES + 1).collect();
        if entries.len() > MAX_ENTRIES {
            let message = format!("{asked}: a list may have {MAX_ENTRIES} entries");
            return Err(Refusal::new("TOO_LARGE", message));
        }
        Ok(entries)
    }

    pub(crate) fn search(
        &self,
        search: &Search,
        unwanted: &CancellationToken,
    ) -> Result<Found, Refusal> {
        let asked = search.path.as_deref().unwrap_or(".");
        let (reach, real) = self.reach(Need::Read, asked)?;
        reach.workspace.root().join(&real).metadata().map_err(io_error(asked))?;
        let hunt = Hunt::new(search, reach)?;
        walker(&hunt.reach, &real, true).build_parallel().run(|| {
            let mut searcher = SearcherBuilder::new();
            searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE_BYTES));
            // A matcher of its own spares each thread a shared cache.
            let (hunt, matcher, mut searcher) = (&hunt, hunt.matcher.clone(), searcher.build());
            Box::new(move |entry| match entry {
                _ if unwanted.is_cancelled() => WalkState::Quit,
                Ok(entry) => hunt.visit(&entry, &matcher, &mut searcher),
                Err(_) => WalkState::Continue,
            })
        });
        let mut matches = hunt.matches.into_inner();
        let truncated = matches.len() > hunt.limit
            || matches.iter().any(|it| it.truncated)
            || hunt.has_given_up.into_inner();
        matches.sort_unstable();
        matches.truncate(hunt.limit);
        Ok(Found { matches, truncated })
    }
}

struct Hunt<'a> {
    reach: Reach<'a>,
    matcher: RegexMatcher,
    glob: Option<GlobMatcher>,
    limit: usize,
    matches: Mutex<Vec<Match>>,
    /// Whether some file could not be searched to its end.
    has_given_up: AtomicBool,
}

impl<'a> Hunt<'a> {
    fn new(search: &Search, reach: Reach<'a>) -> Result<Self, Refusal> {
        let limit = search.max_results.unwrap_or(200);
        if search.query.is_empty() {
            return Err(Refusal::invalid("the query is empty"));
        } else if limit > MAX_MATCHES {
            return Err(Refusal::invalid(format!("`maxResults` may be at most {MAX_MATCHES}")));
        }
        let mut matcher = RegexMatcherBuilder::new();
        matcher.fixed_strings(!search.regex).case_insensitive(search.ignore_case);
        let matcher = matcher.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
        let matcher = matcher.build(&search.query).map_err(Refusal::invalid)?;
        // As in .gitignore, a glob with no `/` is of a name at any depth.
        let anywhere = |glob: &String| match glob.contains('/') {
            true => glob.trim_start_matches("./").trim_start_matches('/').to_owned(),
            false => format!("**/{glob}"),
        };
        let glob = search.glob.as_ref().map(anywhere);
        let glob = glob.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build());
        let glob = glob.transpose().map_err(Refusal::invalid)?.map(|glob| glob.compile_matcher());
        Ok(Self {
            reach,
            matcher,
            glob,
            limit,
            matches: Mutex::default(),
            has_given_up: false.into(),
        })
    }

    fn visit(
        &self,
        entry: &DirEntry,
        matcher: &RegexMatcher,
        searcher: &mut Searcher,
    ) -> WalkState {
        let Some(path) = readable(&self.reach, entry) else { return WalkState::Skip };
        let is_wanted = entry.file_type().is_some_and(|it| it.is_file())
            && self.glob.as_ref().is_none_or(|glob| glob.is_match(path));
        let file =
            is_wanted.then(|| files::open(&self.reach.workspace.handle, path).ok()).flatten();
        let Some(file) = file else { return WalkState::Continue };

        let mut has_room = true;
        let note = Lossy(|line, text: &str| {
            let found = Match::new(path, line, text, matcher);
            let mut matches = self.matches.lock();
            matches.push(found);
            has_room = matches.len() <= self.limit;
            Ok(has_room)
        });
        let is_searched = match self.reach.credentials_in(path) {
            None => searcher.search_reader(matcher, file, note).is_ok(),
            // Masked first, or a series of queries could spell a credential out.
            Some(credentials) => files::read(&self.reach, path, "").is_ok_and(|bytes| {
                let text = credentials.mask_file(&String::from_utf8_lossy(&bytes));
                searcher.search_slice(matcher, text.as_bytes(), note).is_ok()
            }),
        };
        self.has_given_up.fetch_or(!is_searched, Ordering::Relaxed);
        if has_room { WalkState::Continue } else { WalkState::Quit }
    }
}

/// It follows no link. Hidden files are wanted, since `.github` is part of a project.
fn walker(reach: &Reach<'_>, real: &Path, as_git_sees_it: bool) -> WalkBuilder {
    let start: PathBuf = reach.workspace.root().iter().chain(real).collect();
    // A .gitignore counts with no repository, but one above a repository does not count within it.
    let is_in_git = as_git_sees_it && start.ancestors().any(|it| it.join(".git").exists());
    let mut walk = WalkBuilder::new(start);
    walk.standard_filters(as_git_sees_it).hidden(false).git_global(false).require_git(is_in_git);
    walk.filter_entry(move |entry| !as_git_sees_it || entry.file_name() != ".git");
    walk
}

fn readable<'e>(reach: &Reach<'_>, entry: &'e DirEntry) -> Option<&'e Path> {
    entry.path().strip_prefix(reach.workspace.root()).ok().filter(|path| reach.allows(path))
}
