//! The state that plugins keep in a session's log.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    error::{Error, check_id},
    json,
    record::{Folded, LogEvent, SavedState},
    store::StoreError,
};

const MAX_DATA_BYTES: usize = 1 << 20;

/// State that a plugin keeps for each session, as a fold over entries of its own in the log.
///
/// It is the same on every host, after a crash, after a summary and in a fork. While the plugin is
/// gone, its entries are passed over and kept. Old sessions hold old entries, and summaries hold
/// the state itself, so both types must go on reading what they once wrote.
///
/// ```
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Pins(Vec<String>);
///
/// impl harness_agent::SessionState for Pins {
///     const NAME: &str = "pins";
///     type Entry = String;
///
///     fn apply(&mut self, pin: String) {
///         self.0.push(pin);
///     }
/// }
/// ```
pub trait SessionState: Default + Serialize + DeserializeOwned {
    /// Tells its entries from those of other plugins.
    const NAME: &str;

    /// What is appended to the log. As JSON it has at most 1 MiB.
    type Entry: Serialize + DeserializeOwned;

    /// Takes in the next entry. It is run again whenever a log is read, so the result must depend
    /// on nothing else.
    fn apply(&mut self, entry: Self::Entry);
}

/// Every plugin's state in one session. An entry is folded only when its plugin asks, since a log
/// is read without knowing which plugins there are. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct States(Arc<Mutex<BTreeMap<Arc<str>, Slot>>>);

#[derive(Default)]
struct Slot {
    saved: SavedState,
    bytes: usize,
    /// Its plugin's fold, once that has shown itself.
    fold: Option<fn(&mut Self)>,
}

impl States {
    pub(super) fn push(&self, name: &Arc<str>, entry: &Arc<Value>) {
        let mut slots = self.0.lock();
        let slot = slots.entry(Arc::clone(name)).or_default();
        slot.bytes += json::encode(entry).len();
        slot.saved.entries.push(Arc::clone(entry));
    }

    /// The state after all entries so far, and then `more`.
    pub(crate) fn get<'a, S: SessionState>(
        &self,
        more: impl IntoIterator<Item = &'a LogEvent>,
    ) -> Result<S, Error> {
        let mut state = self.0.lock().get_mut(S::NAME).map_or(Ok(S::default()), Slot::fold)?;
        for event in more {
            if let LogEvent::PluginEntry { name, data } = event
                && **name == *S::NAME
            {
                state.apply(read::<S, _>(data)?);
            }
        }
        Ok(state)
    }

    /// Lets summaries hold the state of `S` in place of its entries, even if nobody reads it.
    pub(super) fn learn<S: SessionState>(&self) {
        self.0.lock().entry(S::NAME.into()).or_default().fold = Some(|slot| drop(slot.fold::<S>()));
    }

    /// What a summary carries.
    pub(super) fn checkpoint(&self) -> BTreeMap<Arc<str>, SavedState> {
        let mut slots = self.0.lock();
        for slot in slots.values_mut() {
            if let Some(fold) = slot.fold {
                // If the plugin panics, its entries are carried as they are.
                catch_unwind(AssertUnwindSafe(|| fold(slot))).ok();
            }
        }
        slots.iter().map(|(name, slot)| (Arc::clone(name), slot.saved.clone())).collect()
    }

    /// Goes on from what a summary carries, for all who share this.
    pub(super) fn reset(&self, carried: &BTreeMap<Arc<str>, SavedState>) -> Self {
        let mut slots = self.0.lock();
        let before = std::mem::take(&mut *slots);
        for (name, saved) in carried {
            let (bytes, fold) =
                (json::encode(saved).len(), before.get(name).and_then(|it| it.fold));
            slots.insert(Arc::clone(name), Slot { saved: saved.clone(), bytes, fold });
        }
        self.clone()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.lock().values().map(|slot| slot.bytes).sum()
    }
}

impl Slot {
    fn fold<S: SessionState>(&mut self) -> Result<S, Error> {
        let SavedState { folded, entries } = &self.saved;
        let mut state = folded.as_ref().map_or(Ok(S::default()), |it| read::<S, S>(&it.state))?;
        for entry in entries {
            state.apply(read::<S, _>(entry)?);
        }
        // The entries are let go only for a state that can be stored and read again.
        let is_lasting = |it: &Value| json::unstorable(it).is_none() && S::deserialize(it).is_ok();
        if !entries.is_empty()
            && let Some(value) = serde_json::to_value(&state).ok().filter(is_lasting)
        {
            self.bytes = json::encode(&value).len();
            let folded = Some(Folded { state: Arc::new(value) });
            self.saved = SavedState { folded, entries: Vec::new() };
        }
        Ok(state)
    }
}

fn read<S: SessionState, T: DeserializeOwned>(data: &Value) -> Result<T, Error> {
    let unreadable = |error| format!("the state `{}` cannot read what it wrote: {error}", S::NAME);
    T::deserialize(data).map_err(|error| StoreError::Unreadable(unreadable(error)).into())
}

pub(crate) fn entry_of<S: SessionState>(entry: &S::Entry) -> Result<LogEvent, Error> {
    let data = storable(S::NAME, entry)?;
    // One such entry would make the state unreadable for the rest of the session.
    if let Err(error) = S::Entry::deserialize(&data) {
        let name = S::NAME;
        return Err(Error::Invalid(format!("the data of `{name}` cannot be read back: {error}")));
    }
    Ok(LogEvent::PluginEntry { name: S::NAME.into(), data: Arc::new(data) })
}

/// A plugin's data as JSON, if a log can hold it under `name`.
pub(super) fn storable(name: &str, data: &impl Serialize) -> Result<Value, Error> {
    check_id("the name of a plugin's state or event", name)?;
    let refuse = |why: String| Error::Invalid(format!("the data of `{name}` {why}"));
    let data = serde_json::to_value(data).map_err(|it| refuse(format!("is not JSON: {it}")))?;
    match json::unstorable(&data) {
        Some(why) => Err(refuse(why)),
        None if json::fits_within(&data, MAX_DATA_BYTES) => Ok(data),
        None => Err(refuse(format!("has more than {MAX_DATA_BYTES} bytes"))),
    }
}
