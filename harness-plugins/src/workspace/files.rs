//! The `files.*` capabilities.

use std::{borrow::Cow, num::NonZeroUsize, sync::Arc};

use futures::future::BoxFuture;
use harness_agent::{Call, Capability, HandlerError, Preview, Risk};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::{
    budget::{self, RESULT_BYTES},
    edit, for_caller,
};
use crate::{
    access::{Access, List, Search, Target},
    sandbox::Refusal,
};

const MAX_LISTED: usize = 500;
const MAX_MATCHES: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListInput {
    /// A folder. By default, the workspace itself.
    path: Option<String>,
    /// How many levels to list; 1 by default. Beyond 1, what Git ignores is left out.
    depth: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ReadInput {
    path: String,
    /// The first line to give, from 1.
    start_line: Option<NonZeroUsize>,
    /// The last line to give.
    end_line: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SearchInput {
    /// Exact text, unless `regex` is set.
    query: String,
    /// A folder or file. By default, the workspace itself.
    path: Option<String>,
    /// Only files that match, such as `*.rs`.
    glob: Option<String>,
    #[serde(default)]
    regex: bool,
    #[serde(default)]
    ignore_case: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EditInput {
    path: String,
    /// A passage that is in the file exactly once, with its indentation.
    old_text: String,
    /// What takes its place.
    new_text: String,
}

#[derive(Deserialize, JsonSchema)]
struct WriteInput {
    path: String,
    /// The whole file.
    content: String,
}

pub(super) struct Files {
    access: Arc<Access>,
    /// Two edits of one file must not start from the same text.
    writing: Mutex<()>,
}

/// An edit or a write, worked out against the file as it is now.
struct Change {
    /// As the caller named it.
    path: String,
    target: Target,
    text: String,
}

type Plan<I> = fn(&Access, I) -> Result<Change, Refusal>;

impl Files {
    pub(super) fn new(access: Arc<Access>) -> Arc<Self> {
        Arc::new(Self { access, writing: Mutex::default() })
    }

    pub(super) fn capabilities(self: &Arc<Self>) -> [Capability; 5] {
        let search = "Find lines in the workspace's files, leaving out what Git ignores.";
        let edit = "Replace one passage of a file. Prefer this to writing the file again.";
        let write = "Create a file, with any folders it needs, or replace all of one.";
        [
            Capability::read("files.list", "List a folder.", self.reading(Self::list))
                .risk(Risk::Low),
            Capability::read(
                "files.read",
                "Read a text file or some of its lines, or look at an image or a PDF.",
                self.reading(Self::read),
            )
            .risk(Risk::Low),
            Capability::read("files.search", search, self.reading(Self::search)).risk(Risk::Low),
            self.changing("files.edit", edit, plan_edit),
            self.changing("files.write", write, plan_write),
        ]
    }

    fn reading<I: Send + 'static>(
        self: &Arc<Self>,
        read: fn(&Self, I, &Call, &CancellationToken) -> Result<Value, Refusal>,
    ) -> impl Fn(I, Call) -> BoxFuture<'static, Result<Value, HandlerError>> + use<I> {
        let files = Arc::clone(self);
        move |input, call| {
            files.blocking(move |files, unwanted| read(files, input, &call, unwanted))
        }
    }

    /// An approval of it covers its diff, and no other.
    fn changing<I: DeserializeOwned + JsonSchema + Send + Sync + 'static>(
        self: &Arc<Self>,
        id: &str,
        description: &str,
        plan: Plan<I>,
    ) -> Capability {
        let (files, viewer) = (Arc::clone(self), Arc::clone(self));
        let apply = move |input, call| files.blocking(move |it, _| it.apply(plan, input, &call));
        let preview = move |input, _| {
            viewer.blocking(move |it, _| Ok(Preview::binding(plan(&it.access, input)?.diff())))
        };
        Capability::write(id, description, apply).preview(preview).risk(Risk::High)
    }

    fn blocking<O: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &CancellationToken) -> Result<O, Refusal> + Send + 'static,
    ) -> BoxFuture<'static, Result<O, HandlerError>> {
        let (files, access) = (Arc::clone(self), Arc::clone(&self.access));
        Box::pin(async move {
            access.blocking(move |_, unwanted| work(&files, unwanted)).await.map_err(for_caller)
        })
    }

    fn list(
        &self,
        ListInput { path, depth }: ListInput,
        _: &Call,
        unwanted: &CancellationToken,
    ) -> Result<Value, Refusal> {
        let entries = self.access.list(&List { path, depth: depth.map(usize::from) }, unwanted)?;
        let paths = entries.iter().take(MAX_LISTED).map(|entry| match entry.kind {
            "directory" => format!("{}/", entry.path),
            _ => entry.path.clone(),
        });
        let mut paths = Vec::from_iter(paths);
        let truncated = budget::truncate(&mut paths) || entries.len() > MAX_LISTED;
        Ok(json!({ "entries": paths, "truncated": truncated }))
    }

    fn read(&self, input: ReadInput, call: &Call, _: &CancellationToken) -> Result<Value, Refusal> {
        let whole = self.access.read_text(&input.path);
        // A PDF can be all ASCII, and then its lines can be asked for too.
        let may_be_media = match &whole {
            Ok(text) => text.starts_with("%PDF-") && input.start_line.or(input.end_line).is_none(),
            Err(refusal) => refusal.code == "NOT_TEXT",
        };
        if may_be_media && let Ok(attachment) = self.access.read_attachment(&input.path) {
            let output =
                json!({ "mediaType": attachment.media_type(), "bytes": attachment.size() });
            return call.attach(attachment).map(|()| output).map_err(Refusal::invalid);
        }
        let whole = whole?;
        let (start, total) = (input.start_line.map_or(1, usize::from), whole.lines().count());
        let wanted = input.end_line.map_or(total, usize::from).min(total);
        if start > wanted.max(1) {
            let message = format!("there are no such lines; `{}` has {total}", input.path);
            return Err(Refusal::invalid(message));
        }
        let (mut text, mut end, mut truncated) = (String::new(), start - 1, false);
        let mut room = RESULT_BYTES;
        for line in whole.split_inclusive('\n').take(wanted).skip(start - 1) {
            let part = budget::start(line, room);
            truncated = part.len() < line.len();
            // Only a line that could never be given whole is given in part.
            if !truncated || text.is_empty() {
                (text, end, room) = (text + part, end + 1, room - budget::size(part));
            }
            if truncated {
                break;
            }
        }
        Ok(
            json!({ "text": text, "startLine": start, "endLine": end, "totalLines": total, "truncated": truncated }),
        )
    }

    fn search(
        &self,
        input: SearchInput,
        _: &Call,
        unwanted: &CancellationToken,
    ) -> Result<Value, Refusal> {
        let SearchInput { query, path, glob, regex, ignore_case } = input;
        let search =
            Search { query, path, glob, regex, ignore_case, max_results: Some(MAX_MATCHES) };
        let mut found = self.access.search(&search, unwanted)?;
        found.truncated |= budget::truncate(&mut found.matches);
        Ok(json!(found))
    }

    fn apply<I>(&self, plan: Plan<I>, input: I, call: &Call) -> Result<Value, Refusal> {
        let _writing = self.writing.lock();
        let change = plan(&self.access, input)?;
        // The pipeline has compared them too, but another change may have come in between.
        if call.approved_preview().is_some_and(|approved| approved != change.diff()) {
            let message = format!("{} has changed since this was approved; ask again", change.path);
            return Err(Refusal::invalid(message));
        }
        self.access.write_text(&change.path, &change.text)?;
        Ok(json!({ "path": change.path, "bytes": change.text.len() }))
    }
}

fn plan_edit(access: &Access, input: EditInput) -> Result<Change, Refusal> {
    let (EditInput { path, old_text, new_text }, target) = (&input, access.target(&input.path)?);
    let text = match target.content.as_deref().map(str::from_utf8) {
        None => Err("there is no such file".to_owned()),
        Some(Err(_)) => Err("it is not UTF-8 text".to_owned()),
        Some(Ok(old)) => edit::replace(old, old_text, new_text),
    };
    let text = text.map_err(|fault| Refusal::invalid(format!("{path}: {fault}")))?;
    Ok(Change { path: input.path, target, text })
}

fn plan_write(access: &Access, input: WriteInput) -> Result<Change, Refusal> {
    let (target, WriteInput { path, content }) = (access.target(&input.path)?, input);
    if path.ends_with('/') {
        return Err(Refusal::invalid(format!("{path}: name a file, not a folder")));
    }
    Ok(Change { path, target, text: content })
}

impl Change {
    fn diff(&self) -> String {
        let Target { path, content, other_names } = &self.target;
        let old = content.as_deref().map(|bytes| {
            str::from_utf8(bytes).map(Cow::from).unwrap_or_else(|_| {
                let (length, hash) = (bytes.len(), hex::encode(Sha256::digest(bytes)));
                format!("(a file that is not text: {length} bytes, SHA-256 {hash})\n").into()
            })
        });
        let diff = edit::diff(path, old.as_deref(), &self.text);
        match other_names {
            0 => diff,
            _ => format!("{diff}\\ The file's other hard links ({other_names}) change with it\n"),
        }
    }
}
