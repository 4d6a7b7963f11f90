//! One scope's files. All of it blocks.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::{
    Gateway,
    allowed::GrantSet,
    entries::{self, Entries, Entry, Settings},
    fault::{BAD_CONFIG, BAD_SOURCE, Fault, optional, unavailable},
    module::Version,
    package::Scope,
    tree::FILE,
};
use crate::{
    access::{Access, Grants, Workspace},
    manifest::MAX_SCRIPT_BYTES,
    permissions::Permissions,
};

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Folder {
    scope: Scope,
    pub(super) path: PathBuf,
    workspace: Workspace,
    /// A repository can make its `.harness` a link to anywhere. A folder that the operator has
    /// named is the operator's own choice.
    is_confined: bool,
    /// A link in place of the default scratch folder could lead to the project's modules.
    may_be_link: bool,
    /// The other scope, if that may lie inside this one.
    apart_from: Option<PathBuf>,
}

/// A folder that exists.
pub(super) struct Files {
    access: Access,
    apart_from: Option<PathBuf>,
}

/// What the files say of one package.
#[derive(Clone, PartialEq)]
pub(super) struct Listed {
    pub(super) module: String,
    pub(super) file: Option<String>,
    pub(super) is_enabled: bool,
    pub(super) is_in_disabled_group: bool,
    pub(super) settings: Result<Settings, Fault>,
    pub(super) version: Result<Version, Fault>,
}

impl Listed {
    /// What they will say once `version` has been saved over `old`.
    pub(super) fn of(old: Option<&Self>, version: &Version, is_enabled: bool) -> Self {
        let file = &version.settings.file;
        Self {
            module: old.map_or_else(|| format!("./{file}"), |old| old.module.clone()),
            file: Some(file.clone()),
            is_enabled,
            is_in_disabled_group: old.is_some_and(|old| old.is_in_disabled_group),
            settings: Ok(version.settings.clone()),
            version: Ok(version.clone()),
        }
    }
}

impl Folder {
    /// In the order of [`Scope::ALL`].
    pub(super) fn both(settings: &Gateway) -> Result<[Self; 2], Fault> {
        let [project, scratch] =
            Scope::ALL.map(|scope| std::path::absolute(settings.dir_of(scope)));
        let (project, scratch) = (project.map_err(unavailable)?, scratch.map_err(unavailable)?);
        let real = |path: &PathBuf| path.canonicalize().unwrap_or(path.clone());
        if real(&project).starts_with(real(&scratch)) {
            return Err(unavailable(
                "the project's folder cannot be the scratch folder, or inside it",
            ));
        }
        let (is_default, workspace) = (settings.project_dir.is_none(), &settings.workspace);
        let folder = |scope, path, is_confined, apart_from| Self {
            scope,
            path,
            workspace: workspace.clone(),
            is_confined,
            may_be_link: scope == Scope::Project || settings.scratch_dir.is_some(),
            apart_from,
        };
        Ok([
            folder(Scope::Project, project, is_default, Some(scratch.clone())),
            folder(Scope::Scratch, scratch, is_default && settings.scratch_dir.is_none(), None),
        ])
    }

    /// Every package with its source, or only one. The files cannot give it a grant.
    pub(super) fn read(&self, only: Option<&str>) -> Result<BTreeMap<String, Listed>, Fault> {
        let Some(files) = self.open()? else { return Ok(BTreeMap::new()) };
        let wanted =
            files.list()?.1.into_iter().filter(|(name, _)| only.is_none_or(|it| it == name));
        let version = |settings: Settings| {
            let absent = || Fault::new(BAD_SOURCE, "there is no such file").in_file(&settings.file);
            Ok(Version {
                source: files.module(&settings.file)?.ok_or_else(absent)?.into(),
                settings,
                granted: GrantSet::new(),
            })
        };
        let listed = wanted.map(|(name, entry)| {
            let (is_enabled, version) =
                (entry.is_enabled(), entry.settings.clone().and_then(version));
            let Entry { module, file, is_in_disabled_group, settings, .. } = entry;
            (name, Listed { module, file, is_enabled, is_in_disabled_group, settings, version })
        });
        Ok(listed.collect())
    }

    /// `None` until something has been defined in it.
    pub(super) fn open(&self) -> Result<Option<Files>, Fault> {
        self.check_confined()?;
        let root = match self.workspace.rooted_at(&self.path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            root => root.map_err(|error| self.unavailable(error))?,
        };
        let all = vec![".".to_owned()];
        let permissions = Permissions { read: all.clone(), write: all, ..Permissions::default() };
        let grants = Grants::new(permissions, |_, _| "it may hold secrets".to_owned());
        let apart_from = self.apart_from.as_ref().and_then(|other| other.canonicalize().ok());
        Ok(Some(Files { access: Access::new(grants, Some(root)), apart_from }))
    }

    /// Runs `change` with every other writer, in any process, kept out.
    pub(super) fn locked<T>(
        &self,
        change: impl FnOnce(&Files) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.check_confined()?;
        // The folder is its own lock, so that Git sees no file of ours in it.
        let lock = fs::create_dir_all(&self.path).and_then(|()| File::open(&self.path));
        let (lock, start) = (lock.map_err(|error| self.unavailable(error))?, Instant::now());
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_TIMEOUT => {
                    thread::sleep(Duration::from_millis(2));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(self.unavailable("another process has it locked"));
                }
                Err(TryLockError::Error(error)) => return Err(self.unavailable(error)),
            }
        }
        let changed = self.open().and_then(|files| {
            let files = files.ok_or_else(|| self.unavailable("it has been deleted"))?;
            // A folder that the operator has named may hold files that Git should go on seeing.
            let is_ours =
                !self.may_be_link || self.path.read_dir().is_ok_and(|mut it| it.next().is_none());
            if self.scope == Scope::Scratch && is_ours && !self.path.join(".gitignore").exists() {
                files.put(".gitignore", Some("*\n"))?;
            }
            change(&files)
        });
        // Closing is not enough while a child that is being started still shares the handle.
        lock.unlock().ok();
        changed
    }

    fn check_confined(&self) -> Result<(), Fault> {
        if !self.may_be_link && self.path.is_symlink() {
            return Err(self.unavailable("it is a link; name its target with --scratch-dir"));
        }
        let real = self.is_confined.then(|| self.workspace.real(&self.path.to_string_lossy()));
        real.transpose().map(drop).map_err(unavailable)
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Fault {
        unavailable(format!("{}: {cause}", self.path.display()))
    }
}

impl Files {
    /// The entry list, as text and as entries. It is empty if there is none.
    pub(super) fn list(&self) -> Result<(String, Entries), Fault> {
        let text =
            optional(self.access.read_text(FILE)).map_err(|refusal| match &*refusal.code {
                "NOT_TEXT" | "TOO_LARGE" => Fault::new(BAD_CONFIG, refusal.message),
                _ => unavailable(refusal),
            })?;
        let text = text.unwrap_or_default();
        entries::parse(&text).map(|entries| (text, entries))
    }

    /// `None` if there is no such file.
    pub(super) fn module(&self, file: &str) -> Result<Option<String>, Fault> {
        self.real(file)?;
        let source = optional(self.access.read_text(file))
            .map_err(|it| Fault::new(BAD_SOURCE, it.message))?;
        source.iter().try_for_each(|source| check_size(file, source))?;
        Ok(source)
    }

    /// Equal for two paths to one module, even where the file system ignores case.
    pub(super) fn identity(&self, file: &str) -> Option<OsString> {
        Some(self.real(file).ok()?.into_os_string().to_ascii_lowercase())
    }

    /// Where a module is once links are followed.
    fn real(&self, file: &str) -> Result<PathBuf, Fault> {
        let folder = self.access.workspace().map_err(unavailable)?;
        let real = folder.real(file).ok().map(|real| folder.root().join(real));
        let is_apart =
            |real: &Path| self.apart_from.as_ref().is_none_or(|other| !real.starts_with(other));
        let is_module = |real: &Path| real.extension().is_some_and(|it| it == "mjs" || it == "js");
        let real = real.filter(|real| is_apart(real) && is_module(real));
        real.ok_or_else(|| {
            Fault::new(BAD_SOURCE, "it does not lead to a module of this scope").in_file(file)
        })
    }

    /// Replaces a file in one step, or with no `text` deletes it.
    pub(super) fn put(&self, file: &str, text: Option<&str>) -> Result<(), Fault> {
        let put = match text {
            Some(text) => self.access.write_text(file, text),
            None => self.access.remove_file(file),
        };
        put.map_err(unavailable)
    }
}

pub(super) fn check_size(file: &str, source: &str) -> Result<(), Fault> {
    let too_large =
        || Fault::new(BAD_SOURCE, format!("a module may have {MAX_SCRIPT_BYTES} bytes"));
    (source.len() <= MAX_SCRIPT_BYTES).then_some(()).ok_or_else(|| too_large().in_file(file))
}
