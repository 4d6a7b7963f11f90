//! A user's account with nothing in it, and the programs run from there.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::TempDir;
use tokio::process::Command;

use super::{Api, Finished, Mock, Process, Signal};

/// The `HARNESS_TOKEN` of a new [`Home`].
pub(crate) const TOKEN: &str = "the-operators-token";

/// Clones share the folder, and each has its own environment.
#[derive(Clone)]
pub(crate) struct Home {
    folder: Arc<TempDir>,
    environment: BTreeMap<String, String>,
}

impl Home {
    pub(crate) fn new() -> Self {
        let home = Self { folder: Arc::new(TempDir::new().unwrap()), environment: BTreeMap::new() };
        fs::create_dir(home.path("current")).unwrap();
        home.with("HARNESS_TOKEN", TOKEN)
    }

    /// A home whose configuration is `more`, and then `mock` as the provider and model `mock`.
    pub(crate) fn using(mock: &Mock, more: &str) -> Self {
        let home = Self::new();
        let provider = format!("name = 'mock'\nbase_url = '{}'\nmodels = ['mock']", mock.url());
        home.configure(&format!("{more}\n[[provider]]\n{provider}\n"));
        home
    }

    pub(crate) fn with(&self, variable: &str, value: &str) -> Self {
        let mut home = self.clone();
        home.environment.insert(variable.to_owned(), value.to_owned());
        home
    }

    pub(crate) fn without(&self, variable: &str) -> Self {
        let mut home = self.clone();
        home.environment.remove(variable);
        home
    }

    /// Programs run in the folder `current`.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// A file in the default state folder.
    pub(crate) fn state(&self, name: &str) -> PathBuf {
        self.path(".local/state/harness").join(name)
    }

    pub(crate) fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes the default configuration file.
    pub(crate) fn configure(&self, toml: &str) {
        self.write(".config/harness/harness.toml", toml);
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder.path()).envs(&self.environment);
        command.current_dir(self.path("current"));
        command
    }

    /// Starts `harness`.
    pub(crate) fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(self.command(env!("CARGO_BIN_EXE_harness")).args(args))
    }

    /// Runs `harness` to its end.
    pub(crate) async fn run(&self, args: &[&str]) -> Finished {
        self.spawn(args).finish().await
    }

    /// Starts `harness serve` on a free port. Called again, it is a restart on the same state.
    pub(crate) async fn serve(&self, flags: &[&str]) -> Host {
        Host::ready(self, self.spawn(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()))
            .await
    }

    /// Runs a `harness serve` that is expected not to start.
    pub(crate) async fn fail_to_serve(&self, flags: &[&str]) -> Finished {
        self.run(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()).await
    }

    /// Starts a host from `tests/fixtures`.
    pub(crate) async fn serve_fixture(&self, name: &str, args: &[&str]) -> Host {
        let path = Path::new(env!("CARGO_BIN_EXE_harness")).with_file_name("examples").join(name);
        let advice = "a filtered `cargo test` builds no examples";
        assert!(path.exists(), "{advice}; run `cargo build -p harness-host --example {name}`");
        Host::ready(self, Process::spawn(self.command(path).args(args))).await
    }
}

/// A process that is serving.
pub(crate) struct Host {
    pub(crate) process: Process,
    /// It sends [`TOKEN`].
    pub(crate) api: Api,
    home: Home,
}

impl Host {
    pub(crate) async fn ready(home: &Home, mut process: Process) -> Self {
        let output = process.stdout.wait_for("\n").await;
        let url = output.lines().next().and_then(|line| line.strip_prefix("listening on "));
        let api = Api::new(url.unwrap_or_else(|| panic!("the first line is wrong: {output}")));
        Self { process, api, home: home.clone() }
    }

    /// Starts a client command that is pointed at this host.
    pub(crate) fn spawn_client(&self, args: &[&str]) -> Process {
        self.home.spawn(&[args, &["--url", self.api.url()]].concat())
    }

    pub(crate) fn spawn_client_as(&self, token: &str, args: &[&str]) -> Process {
        self.home.with("HARNESS_TOKEN", token).spawn(&[args, &["--url", self.api.url()]].concat())
    }

    pub(crate) async fn client(&self, args: &[&str]) -> Finished {
        self.spawn_client(args).finish().await
    }

    /// `kill -9`
    pub(crate) async fn kill(mut self) {
        assert_eq!(self.process.end_with(Signal::KILL).await.code, None);
    }

    /// Asserts that SIGTERM ends it cleanly.
    pub(crate) async fn stop(mut self) -> Finished {
        let finished = self.process.end_with(Signal::TERM).await;
        finished.ok();
        finished
    }
}
