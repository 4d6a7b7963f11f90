use super::*;
use crate::store::CounterUpdate;

on_every_store! {
    counters_move_with_their_append_or_not_at_all,
    a_counter_stops_at_the_ends_of_its_range,
    counters_are_named_by_any_text_and_removed_one_by_one,
    sessions_that_count_in_opposite_orders_lose_nothing,
}

fn counting(append: Append, updates: &[(&str, i64)]) -> Append {
    let update =
        |&(key, add): &(&str, i64)| CounterUpdate { namespace: "n".into(), key: key.into(), add };
    Append { counters: updates.iter().map(update).collect(), ..append }
}

async fn counters_move_with_their_append_or_not_at_all(db: &dyn Backend) {
    let (a, lease) = (host("a"), begin(db, &host("a"), turn("s", "t")).await);
    let append = |after| counting(entries(lease, "t", after, &["e"]), &[("k", 5), ("k", -2)]);
    write(db, &a, append(0)).await;
    assert_eq!(db.append(&a, append(0)).await.unwrap(), Appended::Fenced);
    assert_eq!(db.counter("n", "k").await, Ok(3));
    write(db, &a, append(1)).await;
    db.delete(lease.session).await.unwrap();
    assert_eq!(db.counter("n", "k").await, Ok(6));
}

async fn a_counter_stops_at_the_ends_of_its_range(db: &dyn Backend) {
    let (a, lease) = (host("a"), begin(db, &host("a"), turn("s", "t")).await);
    let (min, max) = (i64::MIN, i64::MAX);
    for (add, sum) in [(max, max), (1, max), (min, -1), (min, min), (-1, min), (0, min), (max, -1)]
    {
        write(db, &a, counting(entries(lease, "t", 0, &[]), &[("k", add), ("k", 0)])).await;
        assert_eq!(db.counter("n", "k").await, Ok(sum));
    }
}

async fn counters_are_named_by_any_text_and_removed_one_by_one(db: &dyn Backend) {
    let lease = begin(db, &host("a"), turn("s", "t")).await;
    let long = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000));
    let updates = [("", 1), (AWKWARD_TEXT, 2), (&*long, 3)];
    write(db, &host("a"), counting(entries(lease, "t", 0, &[]), &updates)).await;
    for (key, sum) in updates {
        assert_eq!((db.counter("n", key).await, db.counter("m", key).await), (Ok(sum), Ok(0)));
        db.remove_counter("n", key).await.unwrap();
        assert_eq!(db.counter("n", key).await, Ok(0));
    }
}

async fn sessions_that_count_in_opposite_orders_lose_nothing(db: &dyn Backend) {
    let count = async |(id, first, second)| {
        let lease = begin(db, &host("a"), turn(id, id)).await;
        for after in 0..25 {
            let append = entries(lease, id, after, &["e"]);
            let append = Append { unless_cancelled: after % 2 == 0, ..append };
            write(db, &host("a"), counting(append, &[(first, 1), (second, 1)])).await;
        }
    };
    futures::future::join_all([("1", "x", "y"), ("2", "y", "x"), ("3", "y", "x")].map(count)).await;
    assert_eq!((db.counter("n", "x").await, db.counter("n", "y").await), (Ok(75), Ok(75)));
}
