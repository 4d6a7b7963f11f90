//! Says which plugin folders have changed, once each has been quiet for a moment.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{
    Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, ModifyKind},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

/// Long enough for an editor that saves by writing a new file and renaming it.
const QUIET: Duration = Duration::from_millis(100);
/// A folder that is never quiet, such as one with a log in it, is still read this often.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(crate) enum Changed {
    These(BTreeSet<PathBuf>),
    /// The system has dropped events.
    Unknown,
}

pub(crate) struct Changes {
    shared: Arc<Shared>,
    watcher: RecommendedWatcher,
}

#[derive(Default)]
struct Shared {
    /// The first and the latest change to each folder; under `None`, to any.
    pending: Mutex<HashMap<Option<PathBuf>, (Instant, Instant)>>,
    /// Catalogs that have been moved or deleted, and with that are no longer watched.
    lost: Mutex<BTreeSet<PathBuf>>,
    touched: Notify,
}

/// The error names the catalog that cannot be watched.
pub(crate) fn watch(catalogs: &[PathBuf]) -> Result<Changes, (PathBuf, notify::Error)> {
    let shared = Arc::<Shared>::default();
    let (target, roots) = (Arc::clone(&shared), catalogs.to_vec());
    let watcher = notify::recommended_watcher(move |event| target.record(event, &roots));
    let mut watcher =
        watcher.map_err(|error| (catalogs.first().cloned().unwrap_or_default(), error))?;
    for catalog in catalogs {
        watcher
            .watch(catalog, RecursiveMode::Recursive)
            .map_err(|error| (catalog.clone(), error))?;
    }
    Ok(Changes { shared, watcher })
}

impl Shared {
    fn record(&self, event: notify::Result<Event>, catalogs: &[PathBuf]) {
        let folders: Vec<Option<PathBuf>> = match event {
            // Reading a plugin must not look like changing it.
            Ok(Event { kind: EventKind::Access(kind), .. })
                if kind != AccessKind::Close(AccessMode::Write) =>
            {
                return;
            }
            Ok(event) if !event.need_rescan() => {
                if matches!(
                    event.kind,
                    EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
                ) {
                    self.lost
                        .lock()
                        .extend(event.paths.iter().filter(|it| catalogs.contains(it)).cloned());
                }
                let folders =
                    |path| catalogs.iter().filter_map(move |catalog| child_of(catalog, path));
                event.paths.iter().flat_map(|path| folders(path)).map(Some).collect()
            }
            _ => vec![None],
        };
        let (mut pending, now) = (self.pending.lock(), Instant::now());
        for folder in folders {
            pending.entry(folder).or_insert((now, now)).1 = now;
        }
        self.touched.notify_one();
    }
}

fn child_of(catalog: &Path, path: &Path) -> Option<PathBuf> {
    Some(catalog.join(path.strip_prefix(catalog).ok()?.iter().next()?))
}

impl Changes {
    /// Says whether any catalog is still away. One that is back is read whole.
    fn watch_again(&mut self) -> bool {
        let mut lost = std::mem::take(&mut *self.shared.lost.lock());
        lost.retain(|catalog| {
            self.watcher.unwatch(catalog).ok();
            let is_back = self.watcher.watch(catalog, RecursiveMode::Recursive).is_ok();
            if is_back {
                self.shared.pending.lock().insert(None, (Instant::now(), Instant::now()));
            }
            !is_back
        });
        let is_any_away = !lost.is_empty();
        self.shared.lost.lock().extend(lost);
        is_any_away
    }

    /// A change that comes while the caller is busy with this answer is in the next.
    pub(crate) async fn next(&mut self) -> Changed {
        let due =
            |(first, latest): &(Instant, Instant)| (*latest + QUIET).min(*first + LONGEST_WAIT);
        loop {
            let retry = self.watch_again().then(|| Instant::now() + QUIET);
            let earliest = self.shared.pending.lock().values().map(due).chain(retry).min();
            match earliest {
                Some(time) => sleep_until(time).await,
                None => self.shared.touched.notified().await,
            }
            let (mut pending, now) = (self.shared.pending.lock(), Instant::now());
            let ready = pending.extract_if(|_, times| due(times) <= now).map(|(folder, _)| folder);
            match ready.collect::<Vec<_>>().into_iter().collect::<Option<BTreeSet<_>>>() {
                Some(folders) if folders.is_empty() => {}
                folders => return folders.map_or(Changed::Unknown, Changed::These),
            }
        }
    }
}
