//! A plugin's files, read once. These bytes are what is hashed, stored and run.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use cap_std::{ambient_authority, fs::Dir};
use harness_bridge::Publication;
use harness_core::PluginIdentity;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use sha2::{Digest, Sha256};

use crate::{
    diagnostic::Diagnostic,
    key::PublicKey,
    manifest::{InsidePath, MANIFEST, MAX_SCRIPT_BYTES, Manifest, Need, Pattern, WORKSPACE_FOLDER},
};

const VERSION_TAG: &[u8] = b"harness-revision-1";
/// How many names may be looked at in search of those that a pattern selects.
const MAX_ENTRIES: usize = 100_000;

pub(crate) type Files = BTreeMap<String, Vec<u8>>;

pub(crate) struct Revision {
    /// The SHA-256 of `files`, in hex.
    pub(crate) id: String,
    pub(crate) manifest: Manifest,
    pub(crate) files: Files,
    /// Present if it came as a package.
    pub(crate) signer: Option<PublicKey>,
}

impl Revision {
    /// Reads the manifest and what it declares. It blocks.
    pub(crate) fn read(root: &Path, max_bytes: usize) -> Result<Self, Diagnostic> {
        // Through a directory handle, no path can leave the folder, not even by a symlink.
        let folder = Dir::open_ambient_dir(root, ambient_authority()).map_err(|error| {
            let message = format!("the folder {} cannot be opened: {error}", root.display());
            Diagnostic::new("FILE_UNREADABLE", message)
        })?;
        let mut reader = Reader { folder, files: Files::new(), max_bytes, bytes: 0, entries: 0 };
        let manifest = Manifest::parse(reader.add(MANIFEST)?)?;

        if let Some(InsidePath(bundle)) = manifest.client.as_ref().map(|client| &client.bundle)
            && matches!(reader.folder.try_exists(bundle), Ok(false))
        {
            let hint = "it does not exist; build it first, as with `npm install && npm run build`";
            return Err(unreadable(bundle)(io::Error::other(hint)));
        }
        manifest.named_files().try_for_each(|path| reader.add(path).map(drop))?;
        if let Some(command) = manifest.command() {
            reader.add_words(&command.words)?;
        }
        if let Some(backend) = &manifest.backend {
            backend.files.iter().try_for_each(|pattern| reader.add_matches(pattern))?;
        }
        Self::checked(manifest, reader.files, None)?.without_bare_dot()
    }

    pub(crate) fn packaged(files: Files, signer: PublicKey) -> Result<Self, Diagnostic> {
        let manifest = Manifest::parse(files.get(MANIFEST).ok_or_else(|| missing(MANIFEST))?)?;
        Self::checked(manifest, files, Some(signer))?.without_bare_dot()
    }

    /// Whoever gives a server `.` means their own folder, which is not where it runs. This is asked
    /// only of a new revision, so that a stored one still opens.
    fn without_bare_dot(self) -> Result<Self, Diagnostic> {
        let command = self.manifest.command().filter(|it| it.cwd.is_none());
        let has_dot = command.is_some_and(|it| it.words.iter().any(|it| it == "." || it == "./"));
        if !has_dot || self.has_own_files() {
            return Ok(self);
        }
        let message = format!(
            "`.` in `command` would be a folder in the host's state. For the workspace, write \
             \"{WORKSPACE_FOLDER}\" in its place, or set `cwd = \"{WORKSPACE_FOLDER}\"`"
        );
        Err(Diagnostic::new("MANIFEST_INVALID", message).in_file(MANIFEST))
    }

    /// Whether this is one of its server's files, rather than the manifest or the browser half's.
    pub(crate) fn is_own_file(&self, path: &str) -> bool {
        let mut others = self.manifest.named_files().chain([MANIFEST]);
        self.files.contains_key(path) && others.all(|other| other != path)
    }

    pub(crate) fn has_own_files(&self) -> bool {
        self.files.keys().any(|path| self.is_own_file(path))
    }

    fn checked(
        manifest: Manifest,
        files: Files,
        signer: Option<PublicKey>,
    ) -> Result<Self, Diagnostic> {
        if let Some(path) = manifest.named_files().find(|path| !files.contains_key(*path)) {
            return Err(missing(path));
        }
        if let Some(path) = manifest.script().filter(|path| files[*path].len() > MAX_SCRIPT_BYTES) {
            return Err(
                too_large(format!("a script may have {MAX_SCRIPT_BYTES} bytes")).in_file(path)
            );
        }
        Ok(Self { id: digest(&files), manifest, files, signer })
    }

    /// The files that a script may import: those that are text, but for the browser's.
    #[cfg(feature = "script")]
    pub(crate) fn sources(&self) -> crate::sandbox::Sources {
        let bundle = self.manifest.client.as_ref().map(|client| &client.bundle.0);
        let own = self.files.iter().filter(|(path, _)| Some(*path) != bundle);
        own.filter_map(|(path, it)| Some((path.clone(), str::from_utf8(it).ok()?.into()))).collect()
    }

    /// Its browser half, if it has one.
    pub(crate) fn publication(&self) -> Option<Publication> {
        let Manifest { client, protocol, activation, .. } = &self.manifest;
        let (client, identity) = (client.as_ref()?, self.identity());
        let publication = Publication::new(identity, self.bundle()?);
        let schema = protocol.iter().filter_map(|protocol| self.files.get(&protocol.schema.0));
        let publication = client
            .roles
            .iter()
            .fold(schema.fold(publication, Publication::protocol), Publication::roles);
        Some(publication.required(activation.client == Need::Required))
    }

    pub(crate) fn bundle(&self) -> Option<&Vec<u8>> {
        self.files.get(&self.manifest.client.as_ref()?.bundle.0)
    }

    pub(crate) fn identity(&self) -> PluginIdentity {
        PluginIdentity::new(self.manifest.id(), &*self.id)
    }
}

fn digest(files: &Files) -> String {
    let mut hash = Sha256::new();
    let parts = files.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]);
    for part in [VERSION_TAG].into_iter().chain(parts) {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}

struct Reader {
    folder: Dir,
    files: Files,
    max_bytes: usize,
    bytes: usize,
    entries: usize,
}

impl Reader {
    fn add(&mut self, path: &str) -> Result<&[u8], Diagnostic> {
        if !self.files.contains_key(path) {
            // Checked first, since opening a pipe would wait for a writer.
            if !self.folder.metadata(path).map_err(unreadable(path))?.is_file() {
                return Err(unreadable(path)(io::Error::other("it is not a regular file")));
            }
            let (mut bytes, room) = (Vec::new(), self.max_bytes - self.bytes);
            let file = self.folder.open(path).map_err(unreadable(path))?;
            file.take((room as u64).saturating_add(1))
                .read_to_end(&mut bytes)
                .map_err(unreadable(path))?;
            if bytes.len() > room {
                let limit = self.max_bytes;
                return Err(too_large(format!(
                    "the plugin is over {limit} bytes (`plugin_bytes`)"
                )));
            }
            self.bytes += bytes.len();
            self.files.insert(path.to_owned(), bytes);
        }
        Ok(&self.files[path])
    }

    /// A word of a command that names one of the plugin's files declares it.
    fn add_words(&mut self, words: &[String]) -> Result<(), Diagnostic> {
        words.iter().try_for_each(|word| match word.clone().try_into() {
            Ok(InsidePath(path)) if self.folder.is_file(&path) => self.add(&path).map(drop),
            _ => Ok(()),
        })
    }

    fn add_matches(&mut self, Pattern(pattern): &Pattern) -> Result<(), Diagnostic> {
        // Only the folder before the first wildcard can hold a match, and only so deep.
        let glob = pattern.glob().glob();
        let fixed = &glob[..glob.find(['*', '?', '[', '{']).unwrap_or(glob.len())];
        let start = fixed.rfind('/').map_or("", |slash| &fixed[..=slash]);
        let depth = if glob.contains("**") { usize::MAX } else { glob.matches('/').count() };

        let (mut folders, mut is_used) = (vec![start.to_owned()], false);
        while let Some(folder) = folders.pop() {
            for entry in self.folder.read_dir(format!("./{folder}")).map_err(unreadable(glob))? {
                let entry = entry.map_err(unreadable(&folder))?;
                let path = folder.clone() + &entry.file_name().to_string_lossy();
                self.entries += 1;
                if self.entries > MAX_ENTRIES {
                    return Err(too_large(format!("`files` searches over {MAX_ENTRIES} names")));
                } else if entry.file_type().map_err(unreadable(&path))?.is_dir() {
                    folders.extend((path.matches('/').count() < depth).then(|| path + "/"));
                } else if pattern.is_match(&path) {
                    is_used = true;
                    self.add(&path)?;
                }
            }
        }
        let unused = || unreadable(glob)(io::Error::other("it matches no file"));
        is_used.then_some(()).ok_or_else(unused)
    }
}

fn unreadable(path: &str) -> impl Fn(io::Error) -> Diagnostic {
    move |error| Diagnostic::new("FILE_UNREADABLE", error.to_string()).in_file(path)
}

fn missing(path: &str) -> Diagnostic {
    unreadable(path)(io::Error::other("the package does not have it"))
}

pub(crate) fn too_large(message: String) -> Diagnostic {
    Diagnostic::new("PLUGIN_TOO_LARGE", message)
}

/// A revision as it is stored. All else follows from it.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// Each in Base64.
    files: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signer: Option<PublicKey>,
}

impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let files = self.files.iter().map(|(path, it)| (path.clone(), BASE64_STANDARD.encode(it)));
        Stored { files: files.collect(), signer: self.signer }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Revision {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (stored, mut files) = (Stored::deserialize(deserializer)?, Files::new());
        for (path, text) in stored.files {
            let InsidePath(path) = path.try_into().map_err(D::Error::custom)?;
            files.insert(path, BASE64_STANDARD.decode(text).map_err(D::Error::custom)?);
        }
        let manifest = files.get(MANIFEST).ok_or_else(|| D::Error::missing_field(MANIFEST))?;
        let manifest = Manifest::parse(manifest).map_err(D::Error::custom)?;
        Self::checked(manifest, files, stored.signer).map_err(D::Error::custom)
    }
}
