//! What every test of a real process needs. Start with [`Home`] and [`Mock`].

mod api;
mod follower;
mod home;
mod mock;
mod process;
mod strict;

use std::time::Duration;

pub(super) use rustix::process::Signal;

pub(super) use self::{
    api::{Api, Response},
    follower::Follower,
    home::{Home, Host, TOKEN},
    mock::{Answer, Mock, Point},
    process::{Finished, Process},
};

/// Only turns a hang into a failure. No test depends on how long anything takes.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) async fn patiently<T>(what: &str, work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks until there is an answer.
pub(super) async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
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
pub(super) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}

/// A loopback port that refuses connections. It is bound and never listened on, so that no other
/// test can be given it meanwhile.
pub(super) struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub(super) fn new() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }
}
