//! A child process whose output can be awaited, and which dies with its test.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    sync::watch,
};

use super::{assert_has, patiently};

pub(crate) struct Process {
    child: Child,
    pub(crate) stdout: Output,
    pub(crate) stderr: Output,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let stdout = Output::capture(child.stdout.take().unwrap());
        let stderr = Output::capture(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    /// Closes standard input, for whose end a command with a prompt waits.
    pub(crate) fn without_input(mut self) -> Self {
        self.child.stdin = None;
        self
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap().try_into().unwrap()).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub(crate) async fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).await.unwrap();
    }

    /// Closes standard input, and waits for the exit.
    pub(crate) async fn finish(&mut self) -> Finished {
        let code = patiently("the process to exit", self.child.wait()).await.unwrap().code();
        Finished { code, stdout: self.stdout.all().await, stderr: self.stderr.all().await }
    }

    pub(crate) async fn end_with(&mut self, signal: Signal) -> Finished {
        self.signal(signal);
        // Held open, so that the end of input cannot be what ends it.
        let _input = self.child.stdin.take();
        self.finish().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("a child's standard error:\n{}", self.stderr.so_far());
        }
    }
}

pub(crate) struct Output(watch::Receiver<Vec<u8>>);

impl Output {
    fn capture(mut pipe: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
                sender.send_modify(|all| all.extend(&buffer[..count]));
            }
        });
        Self(receiver)
    }

    /// All that has been written by the time that `text` has.
    pub(crate) async fn wait_for(&mut self, text: &str) -> String {
        let seen = self.0.wait_for(|all| String::from_utf8_lossy(all).contains(text));
        let is_seen = patiently(&format!("the output {text:?}"), seen).await.is_ok();
        assert!(is_seen, "the output ended without {text:?}: {}", self.so_far());
        self.so_far()
    }

    fn so_far(&self) -> String {
        String::from_utf8_lossy(&self.0.borrow()).into_owned()
    }

    async fn all(&mut self) -> String {
        patiently("the output to end", async { while self.0.changed().await.is_ok() {} }).await;
        self.so_far()
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    /// `None` if a signal killed it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    /// The standard output of a success.
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:#?}");
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    /// Asserts a failure that printed nothing but one line, which has each of `parts`.
    #[track_caller]
    pub(crate) fn assert_fails_saying(&self, parts: &[&str]) {
        let shape = (self.code, &*self.stdout, self.stderr.lines().count());
        assert_eq!(shape, (Some(1), "", 1), "{self:#?}");
        parts.iter().for_each(|part| assert_has(&self.stderr, part));
    }

    #[track_caller]
    pub(crate) fn assert_never_shows(&self, secret: &str) {
        assert!(!self.stdout.contains(secret) && !self.stderr.contains(secret), "{self:#?}");
    }
}
