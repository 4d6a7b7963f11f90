//! The `files.*` capabilities.

use std::{num::NonZeroUsize, sync::Arc};

use futures::future::BoxFuture;
use harness_agent::{Call, Capability, HandlerError, Preview, Risk};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::{edit, for_caller};
use crate::{
    access::{Access, List, Search},
    sandbox::Refusal,
};

/// Of one read, so that it fits in what a model is shown of a result.
const MAX_READ_BYTES: usize = 40 << 10;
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

type Work<I, O> = fn(&Files, I, &CancellationToken) -> Result<O, Refusal>;

impl Files {
    pub(super) fn new(access: Arc<Access>) -> Arc<Self> {
        Arc::new(Self { access, writing: Mutex::default() })
    }

    pub(super) fn capabilities(self: &Arc<Self>) -> [Capability; 5] {
        let search = "Find lines in the workspace's files, leaving out what Git ignores.";
        let edit = "Replace one passage of a file. Prefer this to writing the file again.";
        let write = "Create a file, with any folders it needs, or replace all of one.";
        [
            Capability::read("files.list", "List a folder.", self.handler(Self::list))
                .risk(Risk::Low),
            Capability::read(
                "files.read",
                "Read a text file, or some of its lines.",
                self.handler(Self::read),
            )
            .risk(Risk::Low),
            Capability::read("files.search", search, self.handler(Self::search)).risk(Risk::Low),
            Capability::write("files.edit", edit, self.handler(Self::edit))
                .preview(self.handler(Self::preview_edit))
                .risk(Risk::High),
            Capability::write("files.write", write, self.handler(Self::write))
                .preview(self.handler(Self::preview_write))
                .risk(Risk::High),
        ]
    }

    fn handler<I: Send + 'static, O: Send + 'static>(
        self: &Arc<Self>,
        work: Work<I, O>,
    ) -> impl Fn(I, Call) -> BoxFuture<'static, Result<O, HandlerError>> + use<I, O> {
        let files = Arc::clone(self);
        move |input, _| {
            let (files, access) = (Arc::clone(&files), Arc::clone(&files.access));
            Box::pin(async move {
                access
                    .blocking(move |_, unwanted| work(&files, input, unwanted))
                    .await
                    .map_err(for_caller)
            })
        }
    }

    fn list(
        &self,
        ListInput { path, depth }: ListInput,
        unwanted: &CancellationToken,
    ) -> Result<Value, Refusal> {
        let entries = self.access.list(&List { path, depth: depth.map(usize::from) }, unwanted)?;
        let paths = entries.iter().take(MAX_LISTED).map(|entry| match entry.kind {
            "directory" => format!("{}/", entry.path),
            _ => entry.path.clone(),
        });
        Ok(json!({ "entries": Vec::from_iter(paths), "truncated": entries.len() > MAX_LISTED }))
    }

    fn read(&self, input: ReadInput, _: &CancellationToken) -> Result<Value, Refusal> {
        let whole = self.access.read_text(&input.path)?;
        let (start, total) = (input.start_line.map_or(1, usize::from), whole.lines().count());
        let wanted = input.end_line.map_or(total, usize::from).min(total);
        if start > wanted.max(1) {
            let message = format!("there are no such lines; `{}` has {total}", input.path);
            return Err(Refusal::invalid(message));
        }
        let (mut text, mut end, mut truncated) = (String::new(), start - 1, false);
        for line in whole.split_inclusive('\n').take(wanted).skip(start - 1) {
            truncated = text.len() + line.len() > MAX_READ_BYTES;
            // Only a line that could never be given whole is given in part.
            if !truncated || text.is_empty() {
                (text, end) = (text + &line[..line.floor_char_boundary(MAX_READ_BYTES)], end + 1);
            }
            if truncated {
                break;
            }
        }
        Ok(
            json!({ "text": text, "startLine": start, "endLine": end, "totalLines": total, "truncated": truncated }),
        )
    }

    fn search(&self, input: SearchInput, unwanted: &CancellationToken) -> Result<Value, Refusal> {
        let SearchInput { query, path, glob, regex, ignore_case } = input;
        let search =
            Search { query, path, glob, regex, ignore_case, max_results: Some(MAX_MATCHES) };
        Ok(json!(self.access.search(&search, unwanted)?))
    }

    /// The file before and after.
    fn plan_edit(
        &self,
        EditInput { path, old_text, new_text }: &EditInput,
    ) -> Result<[String; 2], Refusal> {
        let old = self.access.read_text(path)?;
        let new = edit::replace(&old, old_text, new_text);
        Ok([old, new.map_err(|fault| Refusal::invalid(format!("{path}: {fault}")))?])
    }

    /// An earlier edit may move the passage, and this one is no different for that.
    fn preview_edit(&self, input: EditInput, _: &CancellationToken) -> Result<Preview, Refusal> {
        let (real, [old, new]) = (self.access.writable(&input.path)?, self.plan_edit(&input)?);
        Ok(Preview::informative(edit::diff(&real, Some(&old), &new)))
    }

    fn edit(&self, input: EditInput, _: &CancellationToken) -> Result<Value, Refusal> {
        let _writing = self.writing.lock();
        let [_, new] = self.plan_edit(&input)?;
        self.access.write_text(&input.path, &new)?;
        Ok(json!({ "path": input.path, "bytes": new.len() }))
    }

    /// It must not replace more than the approver saw go.
    fn preview_write(&self, input: WriteInput, _: &CancellationToken) -> Result<Preview, Refusal> {
        let real = self.access.writable(&input.path)?;
        if input.path.ends_with('/') {
            return Err(Refusal::invalid(format!("{}: name a file, not a folder", input.path)));
        }
        let old = match self.access.read(&input.path) {
            Err(absent) if absent.code == "NOT_FOUND" => None,
            read => Some(String::from_utf8(read?).unwrap_or_else(|binary| {
                let (length, hash) = (binary.as_bytes().len(), Sha256::digest(binary.as_bytes()));
                format!(
                    "(a file that is not text: {length} bytes, SHA-256 {})\n",
                    hex::encode(hash)
                )
            })),
        };
        Ok(Preview::binding(edit::diff(&real, old.as_deref(), &input.content)))
    }

    fn write(
        &self,
        WriteInput { path, content }: WriteInput,
        _: &CancellationToken,
    ) -> Result<Value, Refusal> {
        let _writing = self.writing.lock();
        self.access.write_text(&path, &content)?;
        Ok(json!({ "path": path, "bytes": content.len() }))
    }
}
