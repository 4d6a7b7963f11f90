//! The private folder that holds the default database, the operator's token and plugins' data.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;
use harness_agent::Store;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::{Result, args::HostArgs, config::bearer_token};

pub(crate) struct StateFolder(PathBuf);

impl StateFolder {
    /// It is created only when something is put in it.
    pub(crate) fn locate(named: Option<&Path>) -> Result<Self> {
        if let Some(path) = named {
            return Ok(Self(path.to_owned()));
        }
        let home = etcetera::choose_base_strategy().map_err(|e| format!("{e}; pass --state"))?;
        Ok(Self(home.state_dir().unwrap_or_else(|| home.data_dir()).join("harness")))
    }

    pub(crate) fn into_path(self) -> PathBuf {
        self.0
    }

    pub(crate) fn database(&self) -> Result<PathBuf> {
        self.create()?;
        Ok(self.0.join("harness.db"))
    }

    #[cfg(unix)]
    pub(crate) fn plugin_data(&self) -> PathBuf {
        self.0.join("plugin-data")
    }

    /// The digest of the package from `source` whose demands the operator has yet to accept.
    pub(crate) fn shown_package(&self, source: &Path) -> Option<String> {
        fs::read_to_string(self.shown_path(source)).ok()
    }

    pub(crate) fn note_shown_package(&self, source: &Path, digest: &str) -> Result {
        self.create()?;
        Ok(fs::write(self.shown_path(source), digest)?)
    }

    pub(crate) fn forget_shown_package(&self, source: &Path) {
        fs::remove_file(self.shown_path(source)).ok();
    }

    fn shown_path(&self, source: &Path) -> PathBuf {
        let name = hex::encode(Sha256::digest(source.as_os_str().as_encoded_bytes()));
        self.0.join(format!("shown-{name}"))
    }

    pub(crate) fn token_path(&self) -> PathBuf {
        self.0.join("token")
    }

    pub(crate) fn read_token(&self) -> Result<Option<String>> {
        let path = self.token_path();
        match fs::read_to_string(&path).as_deref().map(str::trim) {
            Ok("") => {
                Err(format!("{} is empty; delete it to get a new token", path.display()).into())
            }
            Ok(token) => bearer_token(token.to_owned(), path.display()).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(format!("cannot read {}: {error}", path.display()).into()),
        }
    }

    /// Of two hosts that start together, one writes the token and both use it.
    pub(crate) fn read_or_make_token(&self) -> Result<String> {
        loop {
            if let Some(token) = self.read_token()? {
                return Ok(token);
            }
            self.create()?;
            match self.write_token() {
                Err(error)
                    if error.kind() != ErrorKind::AlreadyExists
                        || self.token_path().is_symlink() =>
                {
                    return Err(
                        format!("cannot write {}: {error}", self.token_path().display()).into()
                    );
                }
                _ => {}
            }
        }
    }

    fn write_token(&self) -> io::Result<()> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let mut file = NamedTempFile::new_in(&self.0)?;
        writeln!(file, "{}", hex::encode(secret))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(self.token_path())?;
        Ok(())
    }

    fn create(&self) -> Result {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        let created = folder.recursive(true).create(&self.0);
        created.map_err(|error| format!("cannot create {}: {error}", self.0.display()).into())
    }
}

/// Creates an empty file that only its owner can read, unless the file exists.
fn create_private(path: &Path) -> io::Result<()> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    file.append(true).create(true).open(path).map(drop)
}

/// The message leaves the URL out, since it may hold a password.
pub(crate) fn sqlite_path(url: &str) -> Result<PathBuf> {
    let path = url.strip_prefix("sqlite:").map(|rest| rest.strip_prefix("//").unwrap_or(rest));
    let path = path.map(|path| path.strip_suffix("?mode=rwc").unwrap_or(path));
    let path = path.filter(|path| !path.is_empty() && !path.contains('?'));
    Ok(path
        .ok_or(
            "--database must be sqlite:PATH, with no options, postgres://USER@HOST/NAME, or memory",
        )?
        .into())
}

pub(crate) async fn open_store(args: &HostArgs) -> Result<Store> {
    let path = match args.database.as_deref() {
        None => StateFolder::locate(args.state.as_deref())?.database()?,
        Some("memory" | "sqlite::memory:") => return Ok(Store::memory()),
        Some(url) if url.starts_with("postgres") => return Ok(Store::postgres(url).await?),
        Some(url) => sqlite_path(url)?,
    };
    let opened: Result<Store> = async {
        create_private(&path)?;
        Ok(Store::sqlite(&path).await?)
    }
    .await;
    opened.map_err(|error| format!("{}: {error}", path.display()).into())
}
