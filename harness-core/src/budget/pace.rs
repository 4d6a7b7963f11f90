//! When an actor's next large piece of work may start.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Key;

pub(super) const LEAST_BYTES: usize = 1 << 20;
/// How long one actor takes to start as much as the whole budget.
const PERIOD: Duration = Duration::from_secs(4);
/// For how long an actor that has started something counts as being at work.
const AT_WORK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Pace {
    /// The last two actors to start something, the latest first.
    recent: [Option<(Key, Instant)>; 2],
    next_start: HashMap<Key, Instant>,
}

impl Pace {
    pub(super) fn note_work(&mut self, actor: Key) {
        if self.recent[0].is_some_and(|(latest, _)| latest != actor) {
            self.recent.swap(0, 1);
        }
        self.recent[0] = Some((actor, Instant::now()));
    }

    /// Books the start of this `fraction` of the budget. `None` is at once.
    pub(super) fn book(&mut self, actor: Key, fraction: f64) -> Option<Instant> {
        let now = Instant::now();
        let is_other = |&(other, at): &(Key, Instant)| other != actor && now - at < AT_WORK;
        self.recent.iter().flatten().find(|it| is_other(it))?;
        self.next_start.retain(|_, start| *start > now);
        let start = self.next_start.get(&actor).copied();
        self.next_start.insert(actor, start.unwrap_or(now) + PERIOD.mul_f64(fraction));
        start
    }
}
