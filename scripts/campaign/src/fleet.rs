//! The two hosts as processes, and a client of both.

use std::{fs::File, process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{Result, host, records::Told};

pub(crate) const HOSTS: usize = 2;

pub(crate) struct Client {
    http: reqwest::Client,
    urls: Mutex<[String; HOSTS]>,
    pub(crate) told: Mutex<Told>,
}

impl Client {
    pub(crate) fn request(
        &self,
        host: usize,
        token: &str,
        method: Method,
        path: &str,
    ) -> RequestBuilder {
        let url = format!("{}{path}", self.urls.lock()[host]);
        self.http.request(method, url).bearer_auth(token).timeout(Duration::from_secs(5))
    }
}

/// The body of the answer, whatever its status, or `None` if none came.
pub(crate) async fn answer(request: RequestBuilder) -> Option<Value> {
    request.send().await.ok()?.json().await.ok()
}

pub(crate) struct Fleet {
    args: host::Args,
    hosts: [Option<Child>; HOSTS],
    client: Arc<Client>,
}

impl Fleet {
    pub(crate) async fn start(args: host::Args) -> Result<(Self, Arc<Client>)> {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let client = Arc::new(Client { http, urls: Mutex::default(), told: Mutex::default() });
        let mut fleet = Self { args, hosts: Default::default(), client: Arc::clone(&client) };
        for host in 0..HOSTS {
            fleet.revive(host).await?;
        }
        Ok((fleet, client))
    }

    pub(crate) async fn revive(&mut self, host: usize) -> Result {
        let host::Args { database, folder, provider } = &self.args;
        let log = File::options().append(true).create(true).open(folder.join("hosts.log"))?;
        let mut child = (Command::new(std::env::current_exe()?).args(["host", database]))
            .arg(folder)
            .arg(provider)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()?;
        let mut output = BufReader::new(child.stdout.take().ok_or("no output")?).lines();
        let url = output.next_line().await?.ok_or("a host did not start")?;
        (self.client.urls.lock()[host], self.hosts[host]) = (url, Some(child));
        Ok(())
    }

    pub(crate) async fn kill(&mut self, host: usize) -> Result {
        let mut child = self.hosts[host].take().ok_or("it is dead already")?;
        if let Some(status) = child.try_wait()? {
            return Err(format!("a host ended by itself: {status}").into());
        }
        Ok(child.kill().await?)
    }

    pub(crate) fn signal(&self, host: usize, signal: Signal) -> Result {
        let id = self.hosts[host].as_ref().and_then(Child::id).ok_or("it is dead")?;
        Ok(kill_process(Pid::from_raw(id.try_into()?).ok_or("no id")?, signal)?)
    }

    pub(crate) async fn stop(&mut self) -> Result {
        for host in 0..HOSTS {
            self.kill(host).await?;
        }
        Ok(())
    }
}
