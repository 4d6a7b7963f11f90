//! A host with both tenants on it, and what the rows have in common.

use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, Instant},
};

use axum::body::Bytes;
use futures::future::join_all;
use harness_host::prelude::BoxError;
use reqwest::RequestBuilder;
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    net::TcpStream,
    time::{sleep, timeout},
};

use super::quiet::Quiet;
use crate::binary::{Database, Host, Token, User};

/// How long a row keeps up its pressure, at least.
const PRESSURE: Duration = Duration::from_secs(3);
pub(super) const MB: usize = 1_000_000;

pub(super) struct Stage {
    pub(super) host: Host,
    pub(super) loud: User,
    pub(super) quiet: Quiet,
}

impl Stage {
    pub(super) async fn start(database: Database, plugins: usize) -> Result<Self, BoxError> {
        let host = Host::start(database, plugins).await?;
        let (loud, quiet) = (host.user(Token::Loud)?, Quiet::start(host.user(Token::Quiet)?)?);
        Ok(Self { host, loud, quiet })
    }

    /// Sends a batch at once, again and again. Only from now on is the second tenant timed.
    pub(super) async fn press(&self, batch: impl Fn() -> Vec<RequestBuilder>) -> Statuses {
        self.quiet.restart_timing().await;
        let (start, mut statuses) = (Instant::now(), Statuses::default());
        while start.elapsed() < PRESSURE {
            statuses.extend(join_all(batch().into_iter().map(status)).await);
        }
        statuses
    }

    /// Times the second tenant while these connections stay open, and says what each was answered.
    pub(super) async fn hold(&self, sockets: Vec<TcpStream>) -> Statuses {
        self.quiet.restart_timing().await;
        sleep(PRESSURE).await;
        // The rest is not timed, since closing thousands of sockets is no part of the row.
        let _paused = self.quiet.pause().await;
        let read = async |mut socket: TcpStream| {
            let mut line = [0; "HTTP/1.1 200".len()];
            match timeout(Duration::from_millis(100), socket.read_exact(&mut line)).await {
                Ok(Ok(_)) => String::from_utf8_lossy(&line[line.len() - 3..]).into_owned(),
                Ok(Err(_)) => "closed".to_owned(),
                Err(_) => "open".to_owned(),
            }
        };
        let mut statuses = Statuses::default();
        statuses.extend(join_all(sockets.into_iter().map(read)).await);
        statuses
    }

    /// Fills the session `large` with different inputs. A turn may fail once its input is stored.
    pub(super) async fn fill_session(&self, inputs: usize, bytes: usize) -> Result<(), BoxError> {
        for number in 0..inputs {
            let body = json!({ "input": text(number, bytes), "sessionId": "large" });
            let response = self.loud.invoke(body.to_string()).send().await?;
            if matches!(response.status().as_u16(), 413 | 429) {
                return Err(
                    format!("input {number} was refused: {}", response.text().await?).into()
                );
            }
        }
        Ok(())
    }
}

/// How many responses had each status.
#[derive(Default)]
pub(super) struct Statuses(BTreeMap<String, usize>);

impl Statuses {
    fn extend(&mut self, statuses: Vec<String>) {
        statuses.into_iter().for_each(|status| *self.0.entry(status).or_default() += 1);
    }

    pub(super) fn require_all(self, wanted: &str) -> Result<Self, BoxError> {
        match self.0.keys().all(|status| status == wanted) {
            true => Ok(self),
            false => Err(format!("each status should be {wanted}: {self}").into()),
        }
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.0.iter().map(|(status, count)| format!("{count} × {status}"));
        f.write_str(&Vec::from_iter(counts).join(", "))
    }
}

/// It reads the whole response. A host may close a connection on a body that it has refused.
pub(super) async fn status(request: RequestBuilder) -> String {
    let read = async {
        let mut response = request.send().await?;
        while response.chunk().await?.is_some() {}
        reqwest::Result::Ok(response.status().as_u16().to_string())
    };
    read.await.unwrap_or_else(|_| "closed".to_owned())
}

/// Words that differ for each `seed`, and do not compress to nothing.
pub(super) fn text(seed: usize, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..bytes).map(|index| if index % 8 == 7 { ' ' } else { random.lowercase() }).collect()
}

/// The body of a call whose input has about `bytes` of this `item`.
pub(super) fn many(item: &str, bytes: usize) -> Bytes {
    let items = vec![item; bytes / (item.len() + 1)].join(",");
    format!(r#"{{"input":{{"items":[{items}]}}}}"#).into()
}

/// The largest such body, by halves, that the host takes for `capability`.
pub(super) async fn most_taken(
    user: &User,
    capability: &str,
    item: &str,
    mut bytes: usize,
) -> Result<Bytes, BoxError> {
    while bytes > 0 {
        let body = many(item, bytes);
        if status(user.call(capability, body.clone())).await.starts_with('2') {
            return Ok(body);
        }
        bytes /= 2;
    }
    Err(format!("{capability} takes no input").into())
}
