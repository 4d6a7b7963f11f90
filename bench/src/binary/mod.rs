//! The `harness` binary with its default limits, on a new database, with script plugins.
//!
//! It is the one beside this program: `cargo build --release -p harness-host` puts it there.

mod user;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
};

use harness_host::{agent::testing::ScratchSchema, prelude::BoxError};
use rustix::process::{Pid, setpriority_process};
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

pub(crate) use self::user::{Token, User};
use crate::{child::Server, provider, usage::Usage};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Database {
    Sqlite,
    Postgres,
}

pub(crate) struct Host {
    process: Child,
    url: String,
    folder: TempDir,
    schema: Option<ScratchSchema>,
    _providers: [Server; 2],
}

impl Host {
    /// Its plugins have the prefixes `p0`, `p1` and so on.
    pub(crate) async fn start(database: Database, plugins: usize) -> Result<Self, BoxError> {
        let folder = tempfile::tempdir()?;
        (0..plugins).try_for_each(|number| write_plugin(folder.path(), number, 0))?;
        let providers = [provider::spawn().await?, provider::spawn().await?];
        // A real provider does its work on another machine.
        let loud = providers[0].process.id().and_then(|pid| Pid::from_raw(pid.cast_signed()));
        lower_priority(loud.ok_or("the provider died")?)?;
        let mut config = include_str!("harness.toml").to_owned();
        for (name, Server { url, .. }) in ["loud", "quiet"].iter().zip(&providers) {
            config +=
                &format!("[[provider]]\nname = '{name}'\nmodels = ['m']\nbase_url = '{url}'\n");
        }
        fs::write(folder.path().join("harness.toml"), config)?;

        let mut command = Command::new(program()?);
        command.current_dir(folder.path()).envs(Token::ALL.map(|it| (it.text(), it.text())));
        command.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--config",
            "harness.toml",
            "--state",
            "state",
        ]);
        let schema = match database {
            Database::Sqlite => None,
            Database::Postgres => Some(ScratchSchema::create().await),
        };
        command.args(schema.iter().flat_map(|schema| ["--database", schema.url()]));
        let log = folder.path().join("log");
        command.stdout(Stdio::piped()).stderr(File::create(&log)?).kill_on_drop(true);
        let mut process = command.spawn()?;
        let mut output = BufReader::new(process.stdout.take().ok_or("no output")?).lines();
        let line = output.next_line().await?.unwrap_or_default();
        let Some(url) = line.strip_prefix("listening on ").map(str::to_owned) else {
            return Err(format!("the host did not start: {}", fs::read_to_string(log)?).into());
        };
        Ok(Self { process, url, folder, schema, _providers: providers })
    }

    pub(crate) fn user(&self, token: Token) -> Result<User, BoxError> {
        User::new(&self.url, token)
    }

    pub(crate) fn usage(&self) -> Result<Usage, BoxError> {
        Usage::of(&self.process)
    }

    /// Changes the folder of `p0`, whose tool `lookup` answers with the version.
    pub(crate) fn edit_plugin(&self, version: usize) -> std::io::Result<()> {
        write_plugin(self.folder.path(), 0, version)
    }

    pub(crate) fn log_mib(&self) -> std::io::Result<f64> {
        Ok(mib(self.folder.path().join("log").metadata()?.len()))
    }

    /// On SQLite, it includes the write-ahead log.
    pub(crate) async fn stored_mib(&self) -> Result<f64, BoxError> {
        let Some(schema) = &self.schema else {
            let size =
                |name: &str| Ok(self.folder.path().join("state").join(name).metadata()?.len());
            let sizes = ["harness.db", "harness.db-wal"].map(size);
            return Ok(mib(sizes.into_iter().sum::<std::io::Result<u64>>()?));
        };
        let sql = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class \
                   WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace";
        let mut connection = PgConnection::connect(schema.url()).await?;
        let bytes: i64 = sqlx::query_scalar(sql).fetch_one(&mut connection).await?;
        Ok(mib(bytes.try_into()?))
    }
}

fn program() -> Result<PathBuf, BoxError> {
    let program = std::env::current_exe()?.with_file_name("harness");
    let advice = "build the binary first, with `cargo build --release -p harness-host`";
    Ok(Some(program).filter(|it| it.exists()).ok_or(advice)?)
}

/// On Linux, each thread has a priority of its own.
fn lower_priority(process: Pid) -> Result<(), BoxError> {
    for thread in fs::read_dir(format!("/proc/{process}/task"))? {
        let id = thread?.file_name().to_string_lossy().parse()?;
        setpriority_process(Pid::from_raw(id), 19)?;
    }
    Ok(())
}

fn write_plugin(home: &Path, number: usize, version: usize) -> std::io::Result<()> {
    let folder = home.join(format!("catalog/p{number}"));
    let manifest = format!(
        "[plugin]\nid = 'bench.p{number}'\nversion = '1'\nruntime_api = '1'\n\
         [backend]\nscript = 'plugin.mjs'\n[config]\nversion = {version}"
    );
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("plugin.toml"), manifest)?;
    fs::write(folder.join("plugin.mjs"), include_str!("plugin.mjs"))
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
