//! The one folder that scripts can reach, and where a path in it really leads.

use std::{
    ffi::OsStr,
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use cap_fs_ext::DirExt;
use cap_std::{ambient_authority, fs::Dir};

use super::{
    Access,
    credentials::Credentials,
    denied,
    grant::{Grants, Need, is_env_file},
    io_error,
};
use crate::sandbox::Refusal;

const MAX_LINKS: usize = 40;

/// The folder to which scripts' `read` and `write` permissions are relative.
///
/// Whatever is granted, nothing in `.git`, `.harness` or a catalog can be written, and a file
/// whose name starts with `.env` is reached only by a grant that names it. So are the
/// credentials in a file such as `.git/config`, which is otherwise read with them masked.
#[derive(Clone, Debug)]
#[must_use]
pub struct Workspace {
    root: PathBuf,
    pub(super) handle: Arc<Dir>,
    concealed: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    masks_credentials: bool,
}

impl Workspace {
    /// The folder of the gateway's modules, unless it is given another.
    pub(crate) const SCOPES: &str = ".harness";

    /// Fails unless `root` is a folder.
    pub fn open(root: impl AsRef<Path>) -> io::Result<Self> {
        let root = root.as_ref().canonicalize()?;
        let handle = Arc::new(Dir::open_ambient_dir(&root, ambient_authority())?);
        // The name `.git` is closed anyway, but it, or its `hooks`, may be a link.
        let protected = vec![root.join(".git"), root.join(Self::SCOPES)];
        // Within a workspace at `/`, it would show the host's own environment and memory.
        Ok(Self {
            root,
            handle,
            concealed: vec!["/proc".into()],
            protected,
            masks_credentials: true,
        })
    }

    /// Another folder, for the host's own use. What is concealed stays so.
    #[cfg(all(feature = "workspace", unix))]
    pub(crate) fn rooted_at(&self, root: &Path) -> io::Result<Self> {
        let (concealed, protected) = (self.concealed.clone(), Vec::new());
        Ok(Self { concealed, protected, masks_credentials: false, ..Self::open(root)? })
    }

    /// Its absolute path, with no symlink in it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Keeps a file or folder, such as the host's database, from being read or written. It need
    /// not exist yet.
    pub fn conceal(mut self, path: impl Into<PathBuf>) -> Self {
        self.concealed.push(path.into());
        self
    }

    /// Keeps a file or folder from being written, and with it whatever its children link to.
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.protected.push(path.into());
        self
    }

    /// The places, relative to the root, that no grant opens. Links may change, so they are
    /// followed anew for each operation.
    pub(super) fn closed_to(&self, need: Need) -> Vec<PathBuf> {
        let protected = self.protected.iter().filter(|_| need == Need::Write).flat_map(|folder| {
            let children = folder.read_dir().into_iter().flatten().flatten();
            let links = children.filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()));
            links.map(|link| link.path()).chain([folder.clone()])
        });
        let real =
            self.concealed.iter().cloned().chain(protected).filter_map(|path| follow(&path).ok());
        real.filter_map(|path| match path.strip_prefix(&self.root) {
            Ok(inside) => Some(inside.to_owned()),
            Err(_) => self.root.starts_with(&path).then(PathBuf::new),
        })
        .collect()
    }

    /// The files that the root's `.env*` links lead to, each after its link's name.
    fn env_links(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let names = self.root.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
        names.filter(|name| is_env_file(Component::Normal(name))).filter_map(|name| {
            let real = self.real(name.to_str()?).ok()?;
            (real != name && !self.root.join(&real).is_dir()).then(|| (name.into(), real))
        })
    }

    /// Where `path` is by its spelling alone, relative to the root.
    fn spelled(&self, path: &str) -> Result<PathBuf, Refusal> {
        let mut whole = PathBuf::new();
        for part in self.root.join(path).components() {
            match part {
                Component::ParentDir => drop(whole.pop()),
                _ => whole.push(part),
            }
        }
        self.inside(&whole, path)
    }

    /// Where `path` leads once its links are followed, relative to the root.
    pub(crate) fn real(&self, path: &str) -> Result<PathBuf, Refusal> {
        let real = follow(&self.root.join(self.spelled(path)?)).map_err(io_error(path))?;
        self.inside(&real, path)
    }

    fn inside(&self, whole: &Path, path: &str) -> Result<PathBuf, Refusal> {
        let inside = whole.strip_prefix(&self.root).map(Path::to_owned);
        inside.map_err(|_| denied(format!("`{path}` is outside the workspace")))
    }

    /// Follows no link, so one that was made after the checks leads nowhere.
    pub(super) fn folder(&self, real: &Path, create: bool) -> io::Result<Dir> {
        real.iter().try_fold(self.handle.try_clone()?, |folder, name| {
            if create {
                // If it matters, opening it fails too.
                folder.create_dir(name).ok();
            }
            folder.open_dir_nofollow(name)
        })
    }
}

/// Resolves the links in as much of `path` as exists, and any link to what does not exist yet.
fn follow(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (real, missing) = split_at_missing(&path)?;
        let mut parts = missing.components();
        path = match parts.next().and_then(|first| real.join(first).read_link().ok()) {
            Some(target) => real.join(target).components().chain(parts).collect(),
            // A folder that is not there has no parent.
            None if missing.components().any(|it| it == Component::ParentDir) => break,
            None => return Ok(real.iter().chain(missing).collect()),
        };
    }
    Err(io::ErrorKind::NotFound.into())
}

fn split_at_missing(path: &Path) -> io::Result<(PathBuf, &Path)> {
    for start in path.ancestors() {
        match start.canonicalize() {
            Ok(real) => return Ok((real, path.strip_prefix(start).map_err(io::Error::other)?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::ErrorKind::NotFound.into())
}

/// One script's right to read, or to write, as it stands for one operation.
pub(super) struct Reach<'a> {
    pub(super) workspace: &'a Workspace,
    grants: &'a Grants,
    need: Need,
    closed: Vec<PathBuf>,
    /// What a `.env*` link that is not granted leads to.
    secrets: Vec<PathBuf>,
    credentials: Option<Credentials>,
}

impl Access {
    /// Where `path` really is, if both its name and that place are granted.
    pub(super) fn reach(&self, need: Need, path: &str) -> Result<(Reach<'_>, PathBuf), Refusal> {
        let permissions = &self.grants.permissions;
        if (if need == Need::Write { &permissions.write } else { &permissions.read }).is_empty() {
            return Err(self.grants.refusal(need, path));
        } else if path.len() > 4096 {
            return Err(Refusal::invalid("a path may have 4096 bytes"));
        }
        let workspace = self.workspace()?;
        let secrets = workspace.env_links().filter(|(link, _)| !self.grants.covers(need, link));
        let secrets = secrets.map(|(_, real)| real).collect();
        let closed = workspace.closed_to(need);
        let credentials =
            workspace.masks_credentials.then(|| Credentials::find(&workspace.root, None));
        let reach = Reach { workspace, grants: &self.grants, need, closed, secrets, credentials };
        // First by name, so that a refusal tells nothing of what exists.
        reach.check(&workspace.spelled(path)?)?;
        let real = workspace.real(path)?;
        reach.check(&real)?;
        Ok((reach, real))
    }
}

impl Reach<'_> {
    pub(super) fn allows(&self, path: &Path) -> bool {
        !self.is_closed(path) && !self.is_secret(path) && self.grants.covers(self.need, path)
    }

    /// The credentials to mask in this file, if it may hold any and no grant names it.
    pub(super) fn credentials_in(&self, path: &Path) -> Option<&Credentials> {
        let credentials = self.credentials.as_ref().filter(|_| !self.grants.names(self.need, path));
        credentials.filter(|it| it.may_be_in(&self.workspace.root.join(path)))
    }

    fn is_secret(&self, path: &Path) -> bool {
        self.secrets.iter().any(|secret| secret == path)
    }

    fn is_closed(&self, path: &Path) -> bool {
        self.closed.iter().any(|closed| is_within_in_any_case(path, closed))
            || (self.need == Need::Write && path.iter().any(|it| it.eq_ignore_ascii_case(".git")))
    }

    fn check(&self, path: &Path) -> Result<(), Refusal> {
        let name = if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy() };
        if self.is_closed(path) {
            let verb = if self.need == Need::Write { "written" } else { "read" };
            return Err(denied(format!(
                "`{name}` belongs to the host or to Git, and is never {verb}"
            )));
        } else if self.is_secret(path) {
            return Err(denied(format!(
                "`{name}` is what a `.env` file links to, and may hold secrets"
            )));
        }
        self.allows(path).then_some(()).ok_or_else(|| self.grants.refusal(self.need, &name))
    }
}

/// A file system may ignore case, and what does not exist yet keeps the caller's spelling.
fn is_within_in_any_case(path: &Path, folder: &Path) -> bool {
    let folded = |name: &OsStr| name.to_string_lossy().to_uppercase();
    let mut names = path.iter();
    folder
        .iter()
        .all(|name| names.next().is_some_and(|it| it == name || folded(it) == folded(name)))
}
