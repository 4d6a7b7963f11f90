//! Keeps what runs equal to what the files say.
//!
//! The files are read and compared, not watched: they are few and small, their folders may not
//! exist yet, and a call can then see an edit that was made just before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, future::join_all};
use harness_agent::{Agent, CAUSES, Store};
use harness_core::{Context, Fiber, FiberState, KeyedLock};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{
    Gateway,
    catalog::Catalog,
    fault::{self, ACTIVATION_FAILED, Fault, activation_fault, unavailable},
    folder::{Folder, Listed},
    package::{Id, Package, Scope},
    queue_head::QueueHead,
    trust::Trust,
};
use crate::access::Workspace;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a call waits for an edit to load, before it is answered as things stand.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// It is cheap to clone.
#[derive(Clone)]
pub(super) struct Packages(Arc<Shared>);

pub(super) struct Shared {
    pub(super) ctx: Context,
    pub(super) settings: Gateway,
    pub(super) agent: Agent,
    pub(super) store: Store,
    pub(super) trust: Trust,
    pub(super) catalog: Arc<Catalog>,
    folders: [Folder; 2],
    pub(super) slots: Mutex<BTreeMap<Id, Slot>>,
    /// How often a package has started or stopped.
    changes: AtomicU64,
    /// Why a scope's list cannot be read. What was running in it goes on.
    broken: Mutex<BTreeMap<Scope, Fault>>,
    /// A queue for each package, so that one which hangs holds up no other.
    queues: KeyedLock<Id>,
}

#[derive(Default)]
pub(super) struct Slot {
    /// What the files said when they were last acted on.
    pub(super) seen: Option<Listed>,
    /// What they say of a package that is loading for the first time.
    pub(super) arriving: Option<Listed>,
    /// The fiber, and the SHA-256 of the source in it.
    pub(super) mounted: Option<(Fiber, String)>,
    pub(super) description: String,
    /// Why the files' version is not the one that runs.
    pub(super) diagnostic: Option<Fault>,
    /// The count of changes when the files' version was last tried.
    pub(super) tried_at: u64,
}

impl Slot {
    /// A checkout changes many packages at once, and this one may have come before a service that it
    /// needs had started, or one that it takes over had stopped.
    pub(super) fn deserves_retry(&self, changes: u64) -> bool {
        self.tried_at != changes
            && self.diagnostic.as_ref().is_some_and(|it| it.code == ACTIVATION_FAILED)
    }
}

impl Deref for Packages {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Packages {
    pub(super) fn new(
        ctx: Context,
        settings: &Gateway,
        agent: Agent,
        store: Store,
    ) -> Result<Self, Fault> {
        let folders = Folder::both(settings)?;
        let workspace =
            folders.iter().map(|it| &it.path).fold(settings.workspace.clone(), Workspace::protect);
        let (settings, catalog) =
            (Gateway { workspace, ..settings.clone() }, Catalog::new(agent.clone()));
        let trust = Trust::new(&store, &settings.workspace);
        let (slots, changes, broken, queues) = Default::default();
        Ok(Self(Arc::new(Shared {
            ctx,
            settings,
            agent,
            store,
            trust,
            catalog,
            folders,
            slots,
            changes,
            broken,
            queues,
        })))
    }

    /// Runs `work` on a scope's folder, off the runtime's threads.
    pub(super) async fn in_folder<T: Send + 'static>(
        &self,
        scope: Scope,
        work: impl FnOnce(&Folder) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this.folders[scope as usize]))
            .await
            .map_err(unavailable)?
    }

    /// Runs `work` at the head of a package's queue. It finishes even if this future is dropped.
    pub(super) fn queue<T: Send + 'static, Fut: Future<Output = Result<T, Fault>> + Send>(
        &self,
        id: Id,
        work: impl FnOnce(QueueHead) -> Fut + Send + 'static,
    ) -> impl Future<Output = Result<T, Fault>> + Send + 'static {
        let guard = self.queues.lock(id.clone());
        let (packages, (done, outcome)) = (self.clone(), oneshot::channel());
        let working = async move {
            let head = QueueHead { packages, id, _guard: guard.await };
            done.send(work(head).await).ok();
        };
        self.ctx.spawn("change", working).ok();
        outcome.map(|outcome| {
            outcome.unwrap_or_else(|_| Err(unavailable("the host is shutting down")))
        })
    }

    pub(super) async fn follow_files(self) {
        let mut earlier = Vec::new();
        loop {
            sleep(POLL_INTERVAL).await;
            // Only what two looks agree on, since a file is often half saved for a moment.
            let behind = self.behind(None).await;
            let edited = behind.iter().filter(|it| earlier.contains(*it)).map(|it| it.0.clone());
            for id in edited.chain(self.to_retry()).filter(|id| !self.is_busy(id)) {
                drop(self.queue(id, QueueHead::catch_up));
            }
            earlier = behind;
        }
    }

    fn to_retry(&self) -> Vec<Id> {
        let (slots, changes) = (self.slots.lock(), self.changes());
        slots
            .iter()
            .filter(|(_, it)| it.deserves_retry(changes))
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Ordering::SeqCst)
    }

    pub(super) fn count_change(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
    }

    fn is_busy(&self, id: &Id) -> bool {
        self.queues.try_lock(id.clone()).is_none()
    }

    /// Acts on any edit to one package, or to all.
    pub(super) async fn refresh(&self, only: Option<&Id>) {
        let behind = self.behind(only).await.into_iter();
        let catching_up = join_all(behind.map(|(id, _)| self.queue(id, QueueHead::catch_up)));
        let settled = async {
            catching_up.await;
            // Those that load because another has.
            let fibers: Vec<Fiber> =
                self.fibers(only).filter(|it| it.state() != FiberState::Pending).collect();
            join_all(fibers.iter().map(Fiber::ready)).await;
        };
        timeout(PATIENCE, settled).await.ok();
    }

    /// Acts on any edit to this package, and to others only if it may be waiting for them.
    pub(super) async fn refresh_for(&self, id: &Id) {
        self.refresh(Some(id)).await;
        if self.fibers(Some(id)).any(|fiber| fiber.state() == FiberState::Pending) {
            self.refresh(None).await;
        }
    }

    /// What the files say of a package now.
    pub(super) async fn listed(&self, id: &Id) -> Result<Option<Listed>, Fault> {
        Ok(self.read(id.scope, Some(id.name.clone())).await?.remove(&id.name))
    }

    pub(super) fn fibers(&self, only: Option<&Id>) -> impl Iterator<Item = Fiber> + use<> {
        let slots = self.slots.lock();
        let wanted = slots.iter().filter(|(id, _)| only.is_none_or(|only| only == *id));
        Vec::from_iter(wanted.filter_map(|(_, slot)| Some(slot.mounted.as_ref()?.0.clone())))
            .into_iter()
    }

    /// The packages whose files are not as they were last seen.
    async fn behind(&self, only: Option<&Id>) -> Vec<(Id, Option<Listed>)> {
        let mut behind = Vec::new();
        for scope in Scope::ALL.into_iter().filter(|scope| only.is_none_or(|id| id.scope == *scope))
        {
            let name = only.map(|id| id.name.clone());
            let Ok(mut listed) = self.read(scope, name).await else { continue };
            let slots = self.slots.lock();
            let known =
                slots.keys().filter(|id| id.scope == scope && only.is_none_or(|only| only == *id));
            let ids =
                listed.keys().map(|name| Id { scope, name: name.clone() }).chain(known.cloned());
            for id in BTreeSet::from_iter(ids) {
                let now = listed.remove(&id.name);
                if slots.get(&id).and_then(|slot| slot.seen.as_ref()) != now.as_ref() {
                    behind.push((id, now));
                }
            }
        }
        behind
    }

    async fn read(
        &self,
        scope: Scope,
        only: Option<String>,
    ) -> Result<BTreeMap<String, Listed>, Fault> {
        let read = async {
            let listed = self.in_folder(scope, move |folder| folder.read(only.as_deref())).await?;
            self.with_grants(scope, listed).await
        };
        let read = read.await;
        let mut broken = self.broken.lock();
        match &read {
            Ok(_) => drop(broken.remove(&scope)),
            Err(fault) if broken.insert(scope, fault.clone()).as_ref() == Some(fault) => {}
            Err(fault) => tracing::warn!(target: CAUSES, %scope, "{fault}"),
        }
        read
    }

    /// Read after the files, since a define records its acceptance before it writes them.
    async fn with_grants(
        &self,
        scope: Scope,
        mut listed: BTreeMap<String, Listed>,
    ) -> Result<BTreeMap<String, Listed>, Fault> {
        let allowed = &self.settings.allowed;
        if allowed.is_empty() || listed.is_empty() {
            return Ok(listed);
        }
        let record = self.trust.read().await?;
        for (name, package) in &mut listed {
            if let Ok(version) = &mut package.version {
                let id = Id { scope, name: name.clone() };
                version.granted = record.granted(&id, &version.source, allowed.offered_to(&id));
            }
        }
        Ok(listed)
    }

    pub(super) fn broken(&self, scope: Scope) -> Option<Fault> {
        self.broken.lock().get(&scope).cloned()
    }

    pub(super) fn all(&self) -> Vec<Package> {
        self.slots.lock().iter().filter_map(|(id, slot)| self.view(id, slot)).collect()
    }

    pub(super) fn get(&self, id: &Id) -> Result<Package, Fault> {
        let package = self.slots.lock().get(id).and_then(|slot| self.view(id, slot));
        package.ok_or_else(|| self.broken(id.scope).unwrap_or_else(|| fault::not_found(id)))
    }

    /// The source as it is in the file, which may not be the one that runs.
    pub(super) fn source(&self, id: &Id) -> Option<Arc<str>> {
        Some(Arc::clone(&self.slots.lock().get(id)?.seen.as_ref()?.version.as_ref().ok()?.source))
    }

    fn view(&self, id: &Id, slot: &Slot) -> Option<Package> {
        let (seen, mounted) =
            (slot.seen.as_ref().or(slot.arriving.as_ref())?, slot.mounted.as_ref());
        let loading =
            slot.seen.is_none().then(|| Fault::new("package_not_running", "it is still loading"));
        let failure = mounted.and_then(|(fiber, _)| fiber.ready().now_or_never()?.err());
        let file = seen.file.as_ref().map(|file| self.folders[id.scope as usize].path.join(file));
        let withheld =
            seen.version.iter().flat_map(|it| self.settings.allowed.withheld(id, &it.granted));
        Some(Package {
            id: id.clone(),
            description: slot.description.clone(),
            module: seen.module.clone(),
            enabled: seen.is_enabled,
            running: mounted.is_some_and(|(fiber, _)| fiber.state() == FiberState::Active),
            source_file: file.map(|file| file.to_string_lossy().into()),
            source_sha256: mounted
                .map(|(_, it)| it.clone())
                .or_else(|| Some(seen.version.as_ref().ok()?.sha256())),
            withheld: withheld.map(|grant| grant.to_string()).collect(),
            diagnostic: slot
                .diagnostic
                .clone()
                .or(loading)
                .or(failure.map(activation_fault))
                .or_else(|| self.broken(id.scope)),
        })
    }
}
