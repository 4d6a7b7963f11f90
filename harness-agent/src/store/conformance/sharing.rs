//! What sessions have in common is stored once, and goes with the last of them.

use std::collections::HashMap;

use fastrand::Rng;

use super::{races::staggered, *};
use crate::store::Line;

on_every_store! {
    a_fork_stores_nothing_again,
    a_history_that_grows_is_stored_once_for_each_owner,
    any_forks_and_deletes_leave_every_log_whole_and_nothing_more,
    a_large_session_is_deleted_whole,
    a_delete_that_races_with_sharing_harms_no_session,
}

const HEAD: &str = "head";

fn shared(owner: &Owner, text: &str) -> Line {
    Line::shared(format!("{HEAD}{text}"), HEAD.len(), owner)
}

fn adding(lease: SessionLease, turn_id: &str, after_seq: usize, lines: Vec<Line>) -> Append {
    Append { entries: lines, ..entries(lease, turn_id, after_seq as u64, &[]) }
}

/// Forks Ada's session as `id`, and begins a turn of that name in the fork.
async fn fork(db: &dyn Backend, from: SessionNo, length: usize, id: &str) -> Option<SessionLease> {
    let prefix = Prefix { last_seq: length as u64, ..Prefix::default() };
    match db.fork(from, prefix, id.to_owned()).await.unwrap() {
        true => Some(begin(db, &host("a"), turn(id, id)).await),
        false => None,
    }
}

async fn a_fork_stores_nothing_again(db: &dyn Backend) {
    let (a, text) = (host("a"), "x".repeat(10_000));
    let mut lease = begin(db, &a, turn("0", "0")).await;
    write(db, &a, entries(lease, "0", 0, &[&*text; 5])).await;
    for number in 1..=30 {
        let id = number.to_string();
        lease = fork(db, lease.session, 4 + number, &id).await.unwrap();
        write(db, &a, entries(lease, &id, 4 + number as u64, &["y"])).await;
    }
    assert_eq!(db.log_bytes().await, Ok(50_030));
    assert_eq!(log(db, lease.session).await, [[&*text; 5].as_slice(), &["y"; 30]].concat());
}

async fn a_history_that_grows_is_stored_once_for_each_owner(db: &dyn Backend) {
    const EXCHANGES: usize = 60;
    let (a, mut stored) = (host("a"), vec![0]);
    for owner in [ada(), owner(None, "bob"), owner(Some("t"), "ada")] {
        let mut history = String::new();
        for number in 0..EXCHANGES {
            let id = number.to_string();
            history += &format!("{number:é>1000}");
            let lease = begin(db, &a, NewTurn { owner: owner.clone(), ..turn(&id, &id) }).await;
            write(db, &a, adding(lease, &id, 0, vec![shared(&owner, &history)])).await;
            assert_eq!(log(db, lease.session).await, [format!("{HEAD}{history}")]);
        }
        stored.push(db.log_bytes().await.unwrap());
        // Each exchange has an end of its own, which is less than a part.
        assert!(
            (history.len()..history.len() + EXCHANGES * 3000).contains(&stored[1]),
            "{stored:?}"
        );
    }
    assert_eq!(stored, [0, 1, 2, 3].map(|owners| owners * stored[1]));
}

/// What a store should have of one session.
struct Expected {
    id: String,
    lease: SessionLease,
    /// Each entry with a number that only its copies in forks have too.
    log: Vec<(usize, Line)>,
}

async fn any_forks_and_deletes_leave_every_log_whole_and_nothing_more(db: &dyn Backend) {
    const STEPS: usize = 150;
    let (a, mut random, mut live) = (host("a"), Rng::with_seed(16), Vec::<Expected>::new());
    for step in 0.. {
        let (id, at) = (step.to_string(), random.usize(..live.len().max(1)));
        match random.u8(..10) {
            _ if step >= STEPS && live.is_empty() => break,
            choice if step >= STEPS || (choice < 3 && live.len() > 3) => {
                db.delete(live.swap_remove(at).lease.session).await.unwrap();
            }
            choice if live.is_empty() || choice == 3 => {
                live.push(Expected { lease: begin(db, &a, turn(&id, &id)).await, id, log: vec![] });
            }
            4 | 5 => {
                let source = &live[at];
                let length = source.log.len().saturating_sub(random.usize(..4));
                let lease = fork(db, source.lease.session, length, &id).await.unwrap();
                live.push(Expected { id, lease, log: source.log[..length].to_vec() });
            }
            _ => {
                let mut line = || {
                    let blocks = (0..random.usize(..5)).map(|_| ["a", "🦀"][random.usize(..2)]);
                    let blocks = blocks.map(|letter| letter.repeat(3900 / letter.len()));
                    shared(&ada(), &blocks.collect::<String>())
                };
                let (Expected { id, lease, log }, lines) = (&mut live[at], vec![line(), line()]);
                // PostgreSQL has one statement for the usual append, and a transaction for this.
                let unless_cancelled = step % 2 == 0;
                let append = adding(*lease, id, log.len(), lines.clone());
                write(db, &a, Append { unless_cancelled, ..append }).await;
                log.extend((2 * step..).zip(lines));
            }
        }

        let mut needed = HashMap::new();
        for (number, line) in live.iter().flat_map(|it| &it.log) {
            needed.insert(number.to_string(), line.head.len());
            needed.extend(line.parts.iter().map(|part| (part.hash.clone(), part.text.len())));
        }
        assert_eq!(db.log_bytes().await, Ok(needed.values().sum()), "step {step}");
        for Expected { lease, log, .. } in live.iter().filter(|_| step % 3 == 0) {
            let (after, limit) = (random.usize(..=log.len() / 2), random.usize(..=log.len()));
            let text = |(_, line): &(_, Line)| {
                line.parts.iter().fold(line.head.clone(), |text, part| text + &part.text)
            };
            let page = Vec::from_iter(log.iter().skip(after).take(limit).map(text));
            let ahead = db.follow(lease.session, after as u64, 0, limit).await.unwrap().unwrap();
            assert_eq!(ahead.sizes, Vec::from_iter(page.iter().map(String::len)), "step {step}");
            assert!(
                db.read(lease.session, after as u64, limit).await == Ok(Some(page)),
                "step {step}"
            );
        }
    }
}

async fn a_large_session_is_deleted_whole(db: &dyn Backend) {
    let (a, large) = (host("a"), "x".repeat(3 << 20));
    let lease = begin(db, &a, turn("s", "t")).await;
    write(db, &a, entries(lease, "t", 0, &["e"; 1500])).await;
    write(db, &a, ending(entries(lease, "t", 1500, &[&large, "e", &large]))).await;
    let copy = fork(db, lease.session, 700, "copy").await.unwrap();

    assert_eq!(db.delete_if_idle(lease.session, Duration::ZERO).await, Ok(true));
    assert_eq!((db.log_bytes().await, log(db, copy.session).await.len()), (Ok(700), 700));
    db.delete(copy.session).await.unwrap();
    assert_eq!(db.log_bytes().await, Ok(0));
}

async fn a_delete_that_races_with_sharing_harms_no_session(db: &dyn Backend) {
    let (a, random, text) = (host("a"), &mut Rng::with_seed(16), "x".repeat(20_000));
    let (line, expected) = (|| vec![shared(&ada(), &text)], [format!("{HEAD}{text}")]);
    for round in 0..25 {
        let ids = ["source", "early", "late", "other"].map(|name| format!("{name} {round}"));
        let source = begin(db, &a, turn(&ids[0], &ids[0])).await;
        write(db, &a, adding(source, &ids[0], 0, line())).await;
        let early = fork(db, source.session, 1, &ids[1]).await.unwrap();
        let other = begin(db, &a, turn(&ids[3], &ids[3])).await;
        let repeat =
            Append { unless_cancelled: round % 2 == 0, ..adding(other, &ids[3], 0, line()) };

        let (late, (), read, deleted, also_deleted) = tokio::join!(
            staggered(random, fork(db, [source, early][round / 2 % 2].session, 1, &ids[2])),
            staggered(random, write(db, &a, repeat)),
            staggered(random, db.read(early.session, 0, 9)),
            staggered(random, db.delete(source.session)),
            staggered(random, db.delete(early.session)),
        );
        deleted.and(also_deleted).unwrap();
        assert!(read.unwrap().is_none_or(|page| page == expected));
        for survivor in late.into_iter().chain([other]) {
            assert!(log(db, survivor.session).await == expected, "round {round}");
            db.delete(survivor.session).await.unwrap();
        }
        assert_eq!(db.log_bytes().await, Ok(0), "round {round}");
    }
}
