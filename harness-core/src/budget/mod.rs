//! One limit of a host, shared fairly between its tenants and between each tenant's actors.

mod pace;

use std::{
    fmt,
    hash::BuildHasher,
    sync::{Arc, Weak},
};

use foldhash::{HashMap, quality::RandomState};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep_until};

use self::pace::Pace;
use crate::actor::Actor;

/// Whoever holds fewer than this need leave nothing free, so a tiny limit can be used in full.
const FEW: usize = 8;

/// A limit that no one tenant, and no one actor of a tenant, can use up. It is cheap to clone.
///
/// Nothing is set aside in advance. A holder may take more only while a fraction of what it holds
/// stays free, once for its tenant and once more for itself. So a lone actor gets nearly all, a
/// newcomer finds room, and as work ends those who keep asking come to hold equal parts.
///
/// ```
/// use harness_core::{Actor, Budget};
///
/// let budget = Budget::of_places(100);
/// let (ada, bob) = (Actor::user("ada"), Actor::user("bob"));
/// let hers = Vec::from_iter(std::iter::from_fn(|| budget.take(&ada, 1).ok()));
/// assert_eq!(hers.len(), 98);
/// assert!(budget.take(&bob, 1).is_ok());
/// ```
#[derive(Clone)]
pub struct Budget(Arc<Inner>);

struct Inner {
    limit: usize,
    /// One part in so many of what a holder has must stay free.
    headroom: usize,
    /// A share below this is not counted.
    least: usize,
    hasher: RandomState,
    ledger: Mutex<Ledger>,
    released: Notify,
}

#[derive(Default)]
struct Ledger {
    total: usize,
    /// By tenant and by actor, for those that hold anything.
    held: HashMap<Key, usize>,
    /// For each actor, its tenant and the queue of its shares that wait.
    queues: HashMap<Key, (Key, Weak<tokio::sync::Mutex<()>>)>,
    pace: Pace,
}

impl Ledger {
    fn of(&self, holder: Key) -> usize {
        self.held.get(&holder).copied().unwrap_or_default()
    }
}

/// A share's place in its actor's queue. Those that gave way to it look again when it leaves.
struct Waiting {
    budget: Budget,
    queue: Arc<tokio::sync::Mutex<()>>,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.queue = Arc::default();
        self.budget.0.released.notify_waiters();
    }
}

/// The hash of a tenant, or of an actor with its tenant. Two that collided would only share a part.
type Key = u64;

/// What an actor holds of a [`Budget`], until this is dropped.
#[must_use = "a share is given back when it is dropped"]
pub struct Share {
    budget: Budget,
    tenant: Key,
    actor: Key,
    amount: usize,
}

/// A [`Budget`] has no more for this actor just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no more of the limit of {limit} is free for this actor")]
#[non_exhaustive]
pub struct Exhausted {
    /// The whole budget.
    pub limit: usize,
}

impl Budget {
    /// So many things at once, such as turns or streams. A lone actor gets 98 in 100 of them.
    pub fn of_places(limit: usize) -> Self {
        Self::new(limit, 128, 1)
    }

    /// So many bytes. A lone actor gets four fifths, so that the rest has room for a large request.
    /// A share under 16 KiB is not counted, since its connection alone costs more.
    pub fn of_bytes(limit: usize) -> Self {
        Self::new(limit, 8, 16 << 10)
    }

    fn new(limit: usize, headroom: usize, least: usize) -> Self {
        let (hasher, ledger, released) = Default::default();
        Self(Arc::new(Inner { limit, headroom, least, hasher, ledger, released }))
    }

    /// Takes `amount` for new work of `actor`'s, as [`Share::resize`] does. While shares that were
    /// [forced](Share::force) hold more than the limit, a large holder is refused any amount.
    pub fn take(&self, actor: &Actor, amount: usize) -> Result<Share, Exhausted> {
        let (mut share, limit) = (self.empty_share(actor), self.0.limit);
        {
            let mut ledger = self.0.ledger.lock();
            if ledger.total > limit && self.is_much(ledger.of(share.actor)) {
                return Err(Exhausted { limit });
            }
            ledger.pace.note_work(share.actor);
        }
        share.resize(amount).map(|()| share)
    }

    fn is_much(&self, held: usize) -> bool {
        held > self.0.limit / self.0.headroom
    }

    /// A share of nothing, which can grow.
    pub fn empty_share(&self, actor: &Actor) -> Share {
        let key = |id: Option<&str>| self.0.hasher.hash_one((actor.tenant(), id));
        Share { budget: self.clone(), tenant: key(None), actor: key(Some(actor.id())), amount: 0 }
    }

    /// How much all actors hold now.
    pub fn held(&self) -> usize {
        self.0.ledger.lock().total
    }
}

impl Share {
    /// Makes it `amount` if there is room, and else leaves it as it was. It cannot grow while
    /// another share of its actor's [waits](Self::wait_for).
    ///
    /// No share counts as more than half of the budget, so that nothing is refused for ever.
    pub fn resize(&mut self, amount: usize) -> Result<(), Exhausted> {
        let is_resized = self.resize_if(amount, |share, ledger, amount| {
            let own_queue = ledger.queues.get(&share.actor);
            own_queue.is_none_or(|(_, queue)| queue.strong_count() == 0)
                && share.fits(ledger, amount)
        });
        is_resized.then_some(()).ok_or(Exhausted { limit: self.budget.0.limit })
    }

    /// Makes it `amount` even if there is no room, for what is in use already. Later requests then
    /// find that much less.
    pub fn force(&mut self, amount: usize) {
        self.resize_if(amount, |_, _, _| true);
    }

    /// Gives up what it has and waits for `amount`, for work that can no longer be refused. It goes
    /// before its actor's new work, and before those who hold much and more than it. If its tenant
    /// holds nothing it needs only some room, and not enough, so that other tenants cannot keep it out.
    pub async fn wait_for(&mut self, amount: usize) {
        // Two that each kept a part while they waited could wait for each other.
        self.force(0);
        let waiting = self.join_queue();
        let (budget, _first) = (&waiting.budget, waiting.queue.lock().await);
        loop {
            let released = budget.0.released.notified();
            if self.resize_if(amount, |share, ledger, amount| {
                let is_newcomer = !ledger.held.contains_key(&share.tenant);
                share.fits(ledger, amount) || (is_newcomer && ledger.total < budget.0.limit)
            }) {
                return;
            }
            released.await;
        }
    }

    /// Waits until work on so many bytes may start. Large inputs keep the cores and the store busy,
    /// so while others are at work an actor starts a quarter of the budget a second. Alone, or with
    /// a share under 1 MiB, it never waits.
    pub async fn pace(&self) {
        let Inner { limit, ledger, .. } = &*self.budget.0;
        if self.amount >= pace::LEAST_BYTES {
            let start = ledger.lock().pace.book(self.actor, self.amount as f64 / *limit as f64);
            if let Some(start) = start {
                sleep_until(start).await;
            }
        }
    }

    fn join_queue(&self) -> Waiting {
        let queues = &mut self.budget.0.ledger.lock().queues;
        queues.retain(|_, (_, queue)| queue.strong_count() > 0);
        let queue = queues.get(&self.actor).and_then(|(_, it)| it.upgrade()).unwrap_or_default();
        queues.insert(self.actor, (self.tenant, Arc::downgrade(&queue)));
        Waiting { budget: self.budget.clone(), queue }
    }

    /// Whether enough would stay free if it grew to `amount`, and nobody should go first.
    fn fits(&self, ledger: &Ledger, amount: usize) -> bool {
        let (Inner { limit, headroom, .. }, more) = (&*self.budget.0, amount - self.amount);
        let to_leave = |holder| match ledger.of(holder).saturating_add(more) {
            ..FEW => 0,
            held => held.div_ceil(*headroom),
        };
        let free = limit.saturating_sub(ledger.total).checked_sub(more);
        free.is_some_and(|free| free >= to_leave(self.tenant) + to_leave(self.actor))
            && !self.gives_way(ledger)
    }

    /// Otherwise a holder that refills in small steps would keep out a large share for ever.
    fn gives_way(&self, ledger: &Ledger) -> bool {
        let outweighs = |mine, theirs| {
            let held = ledger.of(mine) - self.amount;
            self.budget.is_much(held) && held > ledger.of(theirs)
        };
        let mut waiting = ledger.queues.iter().filter(|(_, (_, queue))| queue.strong_count() > 0);
        self.budget.is_much(ledger.of(self.tenant))
            && waiting.any(|(&actor, &(tenant, _))| match tenant == self.tenant {
                true => outweighs(self.actor, actor),
                false => outweighs(self.tenant, tenant),
            })
    }

    fn resize_if(
        &mut self,
        amount: usize,
        may_grow: impl Fn(&Self, &Ledger, usize) -> bool,
    ) -> bool {
        let Inner { limit, least, ledger, released, .. } = &*self.budget.0;
        let amount = if amount < *least { 0 } else { amount.min(limit.div_ceil(2).max(1)) };
        if amount == self.amount {
            return true;
        }
        let mut ledger = ledger.lock();
        if amount > self.amount && !may_grow(self, &ledger, amount) {
            return false;
        }
        ledger.total = ledger.total - self.amount + amount;
        for key in [self.tenant, self.actor] {
            match ledger.of(key) - self.amount + amount {
                0 => ledger.held.remove(&key),
                held => ledger.held.insert(key, held),
            };
        }
        drop(ledger);
        if amount < std::mem::replace(&mut self.amount, amount) {
            released.notify_waiters();
        }
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.force(0);
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("limit", &self.0.limit).field("held", &self.held()).finish()
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Share").field("amount", &self.amount).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::{future::join_all, poll};
    use tokio::time::Instant;

    use super::*;

    const MIB: usize = 1 << 20;

    fn actor(tenant: &str, id: &str) -> Actor {
        Actor::user(id).with_tenant(tenant)
    }

    fn all(budget: &Budget, actor: &Actor, each: usize) -> Vec<Share> {
        std::iter::from_fn(|| budget.take(actor, each).ok()).collect()
    }

    #[test]
    fn a_lone_actor_gets_nearly_all() {
        for (limit, expected) in [(0, 0), (1, 1), (2, 2), (7, 7), (10, 8), (4096, 4032)] {
            assert_eq!(all(&Budget::of_places(limit), &actor("a", "ada"), 1).len(), expected);
        }
        assert_eq!(all(&Budget::of_bytes(100 * MIB), &actor("a", "ada"), MIB).len(), 80);
        assert!(Budget::of_bytes(usize::MAX).take(&actor("a", "ada"), usize::MAX).is_ok());
    }

    #[test]
    fn an_actor_leaves_room_for_its_tenant_and_a_tenant_for_others() {
        for limit in [10, 100, 4096] {
            let budget = Budget::of_places(limit);
            let _ada = all(&budget, &actor("a", "ada"), 1);
            let bob = all(&budget, &actor("a", "bob"), 1);
            assert!(!bob.is_empty(), "{limit}");
            let _rest =
                Vec::from_iter((0..99).map(|id| all(&budget, &actor("a", &id.to_string()), 1)));
            assert!(budget.take(&actor("b", "ada"), 1).is_ok(), "{limit}");
            assert!(budget.held() < limit);
        }
    }

    #[test]
    fn those_who_keep_asking_come_to_hold_equal_parts() {
        let (budget, ada, bob) = (Budget::of_places(1000), actor("a", "ada"), actor("b", "bob"));
        let (mut hers, mut his) = (all(&budget, &ada, 1), Vec::new());
        for _ in 0..1000 {
            hers.pop();
            hers.extend(all(&budget, &ada, 1));
            his.extend(all(&budget, &bob, 1));
        }
        assert!(hers.len().min(his.len()) > 400, "{} {}", hers.len(), his.len());
        drop((hers, his));
        assert_eq!((budget.held(), budget.0.ledger.lock().held.len()), (0, 0));
    }

    #[test]
    fn a_small_share_is_refused_only_beyond_the_limit_and_a_huge_one_not_for_ever() {
        let (budget, ada) = (Budget::of_bytes(100 * MIB), actor("a", "ada"));
        let mut huge = budget.take(&ada, 1000 * MIB).unwrap();
        assert_eq!(budget.take(&ada, 40 * MIB).unwrap_err().limit, 100 * MIB);
        let mut forced = budget.empty_share(&ada);
        forced.force(50 * MIB);
        assert!(budget.take(&ada, 1000).is_ok());
        let mut beyond = budget.empty_share(&ada);
        beyond.force(MIB);
        assert!(budget.take(&ada, 1000).is_err() && budget.take(&actor("a", "bob"), 1000).is_ok());
        drop(beyond);
        assert_eq!((huge.resize(MIB), budget.held()), (Ok(()), 51 * MIB));
    }

    #[tokio::test]
    async fn work_that_waits_goes_before_its_actors_new_work() {
        let (budget, ada) = (Budget::of_bytes(100 * MIB), actor("a", "ada"));
        let (mut running, mut share) = (all(&budget, &ada, MIB), budget.empty_share(&ada));
        {
            let mut waiting = pin!(share.wait_for(2 * MIB));
            running.pop();
            assert!(poll!(&mut waiting).is_pending());
            assert!(budget.take(&ada, MIB).is_err());
            assert!(budget.take(&actor("a", "bob"), MIB).is_ok());
            running.pop();
            assert!(poll!(&mut waiting).is_ready());
        }
        drop(share);
        assert!(budget.take(&ada, MIB).is_ok());
    }

    #[tokio::test]
    async fn one_who_refills_in_small_steps_gives_way_to_work_that_waits() {
        for bob in [actor("a", "bob"), actor("b", "bob")] {
            let (budget, ada) = (Budget::of_bytes(100 * MIB), actor("a", "ada"));
            let (_little, mut hers) = (budget.take(&bob, MIB), all(&budget, &ada, MIB));
            let (mut his, mut her_next) = (budget.empty_share(&bob), budget.empty_share(&ada));
            let mut waiting = Box::pin(his.wait_for(40 * MIB));
            let mut her_waiting = pin!(her_next.wait_for(MIB));
            assert!(poll!(&mut waiting).is_pending());
            for _ in 0..20 {
                hers.pop();
                assert!(budget.take(&ada, MIB).is_err() && poll!(&mut her_waiting).is_pending());
                assert!(budget.take(&actor("c", "cy"), MIB).is_ok());
            }
            drop(waiting);
            assert!(poll!(her_waiting).is_ready());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn large_work_is_spread_out_only_while_others_are_at_work() {
        let (budget, ada) = (Budget::of_bytes(100 * MIB), actor("a", "ada"));
        let seconds_for_three = async |bytes| {
            let (shares, start) =
                ([(); 3].map(|()| budget.take(&ada, bytes).unwrap()), Instant::now());
            join_all(shares.iter().map(Share::pace)).await;
            start.elapsed().as_secs()
        };
        assert_eq!(seconds_for_three(25 * MIB).await, 0);
        drop(budget.take(&actor("b", "bob"), 1));
        assert_eq!(seconds_for_three(MIB / 2).await, 0);
        assert_eq!(seconds_for_three(25 * MIB).await, 2);
        assert_eq!(seconds_for_three(25 * MIB).await, 0);
    }

    #[tokio::test]
    async fn another_tenant_cannot_keep_out_work_that_waits() {
        let budget = Budget::of_bytes(100 * MIB);
        let _running = all(&budget, &actor("a", "ada"), MIB);
        let [mut first, mut second] = ["b", "c"].map(|it| budget.empty_share(&actor(it, "bob")));
        assert!(poll!(pin!(first.wait_for(40 * MIB))).is_ready());
        assert!(poll!(pin!(second.wait_for(40 * MIB))).is_pending());
    }
}
