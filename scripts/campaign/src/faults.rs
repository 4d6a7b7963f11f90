use std::{collections::BTreeMap, fs, path::Path, sync::Arc, time::Duration};

use fastrand::Rng;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    Result,
    database::Database,
    fleet::{Client, Fleet, HOSTS, answer},
    host::{LEASE, MANAGER},
    provider::Provider,
};

const PLUGIN: &str = "/api/control/v1/plugins/campaign.stamp";

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Pause,
    RestartDatabase,
    CutStreams,
    UpdatePlugin,
    Decide,
}

pub(crate) struct Faults<'a> {
    database: &'a Database,
    provider: &'a Provider,
    client: Arc<Client>,
    folder: &'a Path,
    random: Rng,
    /// Dealt from a shuffled deck, so that even a short campaign has every kind.
    deck: Vec<Fault>,
    /// They run on, so that the next faults can hit them.
    decisions: JoinSet<()>,
    last_version: u64,
    acknowledged_version: u64,
    counts: BTreeMap<&'static str, usize>,
}

impl<'a> Faults<'a> {
    pub(crate) fn new(
        database: &'a Database,
        provider: &'a Provider,
        client: Arc<Client>,
        folder: &'a Path,
        random: Rng,
    ) -> Self {
        let (deck, decisions, last_version, acknowledged_version, counts) = Default::default();
        Self {
            database,
            provider,
            client,
            folder,
            random,
            deck,
            decisions,
            last_version,
            acknowledged_version,
            counts,
        }
    }

    pub(crate) fn counts(&self) -> &BTreeMap<&'static str, usize> {
        &self.counts
    }

    pub(crate) async fn strike(&mut self, fleet: &mut Fleet) -> Result {
        use Fault::*;
        if self.deck.is_empty() {
            self.deck = vec![Kill, Kill, Pause, Pause, RestartDatabase, CutStreams, CutStreams];
            self.deck.extend([UpdatePlugin, Decide, Decide]);
            self.random.shuffle(&mut self.deck);
        }
        let (host, length) = (self.random.usize(..HOSTS), LEASE.mul_f64(2.5 * self.random.f64()));
        let calm = Duration::from_millis(self.random.u64(20..400));
        sleep(calm).await;
        let name = match self.deck.remove(0) {
            Kill => {
                fleet.kill(host).await?;
                fleet.revive(host).await?;
                "hosts killed"
            }
            Pause => {
                fleet.signal(host, Signal::STOP)?;
                sleep(length).await;
                fleet.signal(host, Signal::CONT)?;
                "hosts paused"
            }
            RestartDatabase if self.database.crash_and_restart()? => "database crashes",
            // SQLite has no server. Its crash is that of every process that has it open.
            RestartDatabase => {
                fleet.stop().await?;
                for host in 0..HOSTS {
                    fleet.revive(host).await?;
                }
                "database crashes"
            }
            CutStreams => {
                self.provider.cut_streams();
                "cuts of the provider's streams"
            }
            UpdatePlugin => {
                self.update_plugin(host).await?;
                "plugin updates"
            }
            Decide => {
                self.decisions.spawn(decide_all(
                    Arc::clone(&self.client),
                    host,
                    self.random.fork(),
                ));
                "rounds of racing decisions"
            }
        };
        *self.counts.entry(name).or_default() += 1;
        Ok(())
    }

    /// Every third is broken.
    async fn update_plugin(&mut self, host: usize) -> Result {
        self.last_version += 1;
        write_plugin(self.folder, Some(self.last_version).filter(|it| it % 3 != 0))?;
        let request = |method, path: &str| self.client.request(host, MANAGER, method, path);
        let plugin = answer(request(Method::GET, PLUGIN)).await.unwrap_or_default();
        let expected = json!({
            "expectedRevision": plugin["revision"],
            "expectedMutationVersion": plugin["mutationVersion"],
        });
        let update = request(Method::POST, &format!("{PLUGIN}/update")).json(&expected);
        if answer(update).await.is_some_and(|it| it["outcome"] == "succeeded") {
            self.acknowledged_version = self.last_version;
        }
        Ok(())
    }

    /// Waits for the decisions, and until both hosts serve the last update that was acknowledged.
    pub(crate) async fn finish(&mut self) -> Result {
        self.decisions.spawn(decide_all(Arc::clone(&self.client), 0, self.random.fork()));
        while self.decisions.join_next().await.transpose()?.is_some() {}
        for host in 0..HOSTS {
            let path = "/api/v1/capabilities/stamp.version";
            let stamp = || {
                self.client.request(host, MANAGER, Method::POST, path).json(&json!({ "input": {} }))
            };
            while answer(stamp()).await.and_then(|it| it["data"].as_u64())
                < Some(self.acknowledged_version)
            {
                sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    }
}

/// Each pending approval gets a decision on both hosts at once, and they need not agree.
async fn decide_all(client: Arc<Client>, host: usize, mut random: Rng) {
    let list =
        client.request(host, MANAGER, Method::GET, "/api/v1/approvals?status=pending&limit=1000");
    let list = answer(list).await.unwrap_or_default();
    for approval in list["approvals"].as_array().into_iter().flatten() {
        let both = (0..HOSTS).map(|host| decide(&client, host, approval, random.fork()));
        futures::future::join_all(Vec::from_iter(both)).await;
    }
}

async fn decide(client: &Client, host: usize, approval: &Value, mut random: Rng) {
    let (approves, corrects) = (random.u8(..3) > 0, random.u8(..5) == 0);
    let nonce = approval["input"]["nonce"].as_str().unwrap_or_default();
    let mut body = json!({ "decision": if approves { "approve" } else { "reject" } });
    if approves {
        client.told.lock().consents.insert((nonce.to_owned(), corrects));
    }
    if approves && corrects {
        body["input"] = json!({ "nonce": nonce, "corrected": true });
    }
    let path =
        format!("/api/v1/approvals/{}/decision", approval["id"].as_str().unwrap_or_default());
    let decided = answer(client.request(host, MANAGER, Method::POST, &path).json(&body)).await;
    client.told.lock().decisions.extend(decided.filter(|it| it["error"].is_null()));
}

/// With no version, it does not parse.
pub(crate) fn write_plugin(folder: &Path, version: Option<u64>) -> Result {
    let root = folder.join("plugins/stamp");
    fs::create_dir_all(&root)?;
    let manifest = "[plugin]\nid = 'campaign.stamp'\nversion = '1'\nruntime_api = '1'\n\
        [backend]\nscript = 'backend.mjs'\n";
    fs::write(root.join("plugin.toml"), manifest)?;
    let tool = json!({
        "name": "version",
        "description": "Say which version serves.",
        "inputSchema": { "type": "object" },
        "expose": ["agent", "direct"],
        "sideEffect": "read",
        "risk": "low",
    });
    let version = version.map(|it| it.to_string()).unwrap_or_default();
    let source = format!("export function apply(ctx) {{ ctx.tool({tool}, () => {version}); }}");
    Ok(fs::write(root.join("backend.mjs"), source)?)
}
