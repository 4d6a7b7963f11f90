//! Transactions that overlap. On PostgreSQL each has its own connection, and a deadlock is an error.

use fastrand::Rng;
use futures::future::join_all;

use super::{
    executions::{new, request, to},
    *,
};
use crate::record::ApprovalStatus::{Pending, Rejected};

on_every_store! {
    one_invocation_is_queued_once,
    no_turn_is_lost_or_run_twice,
    nothing_outlives_a_delete,
    a_turn_is_never_pruned,
}

const SEED: u64 = 7;
const ROUNDS: usize = 25;

/// Starts `work` after a few milliseconds, so that the rounds try different orders.
pub(super) fn staggered<F: Future>(
    random: &mut Rng,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    let delay = Duration::from_millis(random.u64(..4));
    async move {
        tokio::time::sleep(delay).await;
        work.await
    }
}

pub(super) async fn one_invocation_is_queued_once(db: &dyn Backend) {
    for round in 0..ROUNDS {
        let id = round.to_string();
        let submit = async |session| db.submit(&host(session), turn(session, &id), 99).await;
        let results = join_all(["a", "a", "b", "c"].map(submit)).await;

        let row = db.turn(&ada(), &id).await.unwrap().unwrap();
        let known = Ok(Submitted::Known(row.clone()));
        let others: Vec<_> = results.iter().filter(|result| **result != known).collect();
        assert!(
            matches!(others[..], [Ok(Submitted::Accepted(it, _) | Submitted::Claimed { row: it, .. })] if *it == row),
            "{others:?}"
        );
    }
}

/// Nobody sweeps here, so a turn that is queued just as its session's lease is freed stays queued.
pub(super) async fn no_turn_is_lost_or_run_twice(db: &dyn Backend) {
    let work_as = async |number: u64| {
        let (host, mut random) = (host(&number.to_string()), Rng::with_seed(SEED + number));
        let mut wanted = Vec::new();
        for round in 0..ROUNDS {
            let id = format!("{number}.{round}");
            let (_, lease) = staggered(&mut random, accept(db, &host, turn("s", &id))).await;
            let mut ended = None;
            if random.u8(..3) == 0 {
                let cancel = db.cancel(&ada(), &id, "cancelled".to_owned()).await;
                ended = cancel.unwrap().unwrap().outcome;
            }
            if ended.as_deref() != Some("cancelled") {
                wanted.push(id);
            }
            while let Some(lease) = lease
                && let Some(Work { turn_id: id, last_seq, .. }) =
                    db.next(&host, lease).await.unwrap()
            {
                let last = ending(entries(lease, &id, last_seq, &[&id]));
                let appended = db.append(&host, Append { frees_lease: random.bool(), ..last });
                match appended.await.unwrap() {
                    Appended::Stored(_) => {}
                    Appended::Freed => break,
                    Appended::Fenced => panic!("{id} was fenced"),
                }
            }
            assert!(db.orphans(1).await.unwrap().is_empty(), "a turn was left behind");
        }
        wanted
    };
    let wanted = join_all((0..4).map(work_as)).await;

    let run = log(db, db.session(&ada(), "s").await.unwrap().unwrap().no).await;
    for (number, wanted) in wanted.iter().enumerate() {
        let its_own = run.iter().filter(|id| id.starts_with(&format!("{number}.")));
        assert_eq!(its_own.collect::<Vec<_>>(), Vec::from_iter(wanted));
    }
}

pub(super) async fn nothing_outlives_a_delete(db: &dyn Backend) {
    let (a, owner, random) = (host("a"), ada(), &mut Rng::with_seed(SEED));
    for round in 0..ROUNDS {
        let [id, early, late] = ["turn", "early", "late"].map(|name| format!("{name} {round}"));
        let lease = begin(db, &a, attached("s", &id)).await;
        let session = Some(lease);
        let row = request(db, NewExecution { session, ..new(&early) }).await;
        let decision = Transition { follow_up: Some(turn("s", &early)), ..to(Rejected, &row) };

        tokio::try_join!(
            staggered(random, db.create_execution(NewExecution { session, ..new(&late) })),
            staggered(random, db.move_execution(&a, decision)),
            staggered(random, db.append(&a, entries(lease, &id, 0, &["e"]))),
            staggered(random, db.cancel(&owner, &id, "cancelled".to_owned())),
            staggered(random, db.release(lease)),
            staggered(random, db.delete(lease.session)),
        )
        .unwrap();

        assert_eq!(db.session(&owner, "s").await.unwrap(), None);
        for id in [id, early, late] {
            assert_eq!(db.turn(&owner, &id).await.unwrap(), None);
            let left = db.execution(Lookup::Id(&id)).await.unwrap();
            assert!(
                left.is_none_or(|it| it.status != Some(Pending) && it.payload.is_none()),
                "{id}"
            );
        }
    }
}

async fn a_turn_is_never_pruned(db: &dyn Backend) {
    let (a, random) = (host("a"), &mut Rng::with_seed(SEED));
    for round in 0..ROUNDS {
        let [first, second] = ["first", "second"].map(|name| format!("{name} {round}"));
        let lease = begin(db, &a, turn(&first, &first)).await;
        write(db, &a, ending(entries(lease, &first, 0, &[]))).await;

        let ((row, _), pruned) = tokio::join!(
            staggered(random, accept(db, &a, turn(&first, &second))),
            staggered(random, db.delete_if_idle(lease.session, Duration::ZERO)),
        );
        assert_eq!(pruned.unwrap(), row.session != lease.session);
        assert_eq!(db.turn(&ada(), &second).await.unwrap(), Some(row));
    }
}
