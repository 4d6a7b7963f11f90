//! What every contender is asked to do, and how it is timed. The peers' program has this file too.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::task::JoinSet;

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) const AT_ONCE: &str = "Look it up.";
pub(crate) const SLOWLY: &str = "Look it up, slowly.";
pub(crate) const CITY: &str = "Oslo";
pub(crate) const WORD: &str = "word ";
pub(crate) const WORDS: usize = 200;

pub(crate) const PLUGINS: usize = 10_000;
pub(crate) const LISTENERS: usize = 10;
pub(crate) const EMITS: usize = 100_000;
pub(crate) const DEPENDENTS: usize = 1000;

/// Of the whole process, so that background work counts and waiting does not.
pub(crate) fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

pub(crate) fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort_unstable();
    samples[samples.len() / 2]
}

/// Times rounds, in a loop that it ends: `while rounds.again() { … }`.
pub(crate) struct Rounds {
    operations: usize,
    ends: Vec<Duration>,
}

impl Rounds {
    const WARM_UP: usize = 1;
    const MEASURED: usize = 3;

    pub(crate) fn of(operations: usize) -> Self {
        Self { operations, ends: Vec::new() }
    }

    pub(crate) fn again(&mut self) -> bool {
        self.ends.push(cpu_time());
        self.ends.len() <= Self::WARM_UP + Self::MEASURED
    }

    /// The median time of one operation, in nanoseconds.
    pub(crate) fn print(self) {
        let rounds = self.ends[Self::WARM_UP..].windows(2).map(|ends| ends[1] - ends[0]);
        println!("{}", median(rounds.collect()).as_nanos() as f64 / self.operations as f64);
    }
}

/// Times `turn`, which is given what the user says, and gives the answer.
///
/// A round is 100 quick turns in a row, or 50 slow ones at once. One slow turn alone would mostly
/// measure how long an idle core takes to wake, which varies by more than the contenders do.
pub(crate) async fn time_turns<F>(
    work: &str,
    turn: impl Fn(&'static str) -> F,
) -> Result<(), Failure>
where
    F: Future<Output = Result<String, Failure>> + Send + 'static,
{
    let is_slow = work == "turn-slow";
    let turns = if is_slow { 50 } else { 100 };
    let mut rounds = Rounds::of(turns);
    while rounds.again() {
        if is_slow {
            for answer in JoinSet::from_iter((0..turns).map(|_| turn(SLOWLY))).join_all().await {
                check_answer(&answer?)?;
            }
        } else {
            for _ in 0..turns {
                check_answer(&turn(AT_ONCE).await?)?;
            }
        }
    }
    rounds.print();
    Ok(())
}

pub(crate) fn check(what: &str, found: usize, expected: usize) -> Result<(), Failure> {
    (found == expected)
        .then_some(())
        .ok_or_else(|| format!("{found} {what}, not {expected}").into())
}

pub(crate) fn check_answer(text: &str) -> Result<(), Failure> {
    (text == WORD.repeat(WORDS))
        .then_some(())
        .ok_or_else(|| format!("a wrong answer: {text}").into())
}
