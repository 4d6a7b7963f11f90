//! What every test of a real process needs. Start with [`Home`] and [`Mock`].

mod api;
#[cfg(feature = "otel")]
mod collector;
mod follower;
mod home;
mod mock;
mod process;
mod strict;
mod team;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub(crate) use rustix::process::Signal;

#[cfg(feature = "otel")]
pub(crate) use self::collector::{Collector, attribute};
pub(crate) use self::{
    api::{Api, Response},
    follower::Follower,
    home::{Home, Host, TOKEN},
    mock::{Answer, Mock, Point},
    process::{Finished, Process},
};

/// Only turns a hang into a failure. No test depends on how long anything takes.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn patiently<T>(what: &str, work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until there is an answer.
pub(crate) async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    patiently(what, asking).await
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}

/// The Python of `scripts/install-tools`, which has the `openai` package.
pub(crate) fn python() -> PathBuf {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/tools/python");
    // The script copies this file last, once the packages are in.
    assert!(
        tools.join("requirements.txt").exists(),
        "there is no Python; run scripts/install-tools"
    );
    tools.join("bin/python")
}

/// A loopback port that refuses connections. It is bound and never listened on, so that no other
/// test can be given it meanwhile.
pub(crate) struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub(crate) fn new() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }
}
