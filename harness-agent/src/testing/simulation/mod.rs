//! Several hosts in one thread, on one store and a paused clock, under faults that a seed fixes.
//!
//! The hosts run the real turn and execution code. Only the model, the clock and the way to the
//! store are simulated. docs/faults.md says how to run more of it, and how to replay a failure.

mod check;
mod clients;
mod follower;
mod host;
mod link;
mod logs;
mod model;

use std::{collections::BTreeMap, env, time::Duration};

use self::{
    check::Report,
    clients::Clients,
    host::{Host, LEASE},
    link::Database,
};

const TICK: Duration = Duration::from_millis(10);
const HOSTS: usize = 3;
/// Each seed starts from an empty store, which keeps a replay short.
const FAULTS_PER_SEED: u64 = 50;
/// Once the faults have stopped, all work must end within this.
const TIME_TO_RECOVER: Duration = Duration::from_secs(120);

struct World {
    database: Database,
    hosts: Vec<Host>,
    clients: Clients,
}

impl World {
    fn new() -> Self {
        let (database, clients) = (Database::new(), Clients::new());
        let hosts = (0..HOSTS).map(|_| Host::start(&database, &clients.ledger)).collect();
        Self { database, hosts, clients }
    }

    fn run_for(&mut self, time: Duration) {
        for _ in 0..time.div_duration_f64(TICK) as u64 {
            self.database.advance(TICK);
            self.clients.step(&self.hosts);
            self.hosts.iter_mut().for_each(|host| host.run_for(TICK));
        }
    }

    fn strike(&mut self) -> &'static str {
        let host = &mut self.hosts[fastrand::usize(..HOSTS)];
        match fastrand::u8(..9) {
            0..2 => {
                *host = Host::start(&self.database, &self.clients.ledger);
                "hosts killed"
            }
            2..4 => {
                host.pause(LEASE.mul_f64(2.5 * fastrand::f64()));
                "hosts paused"
            }
            4..6 => {
                host.link.fail_commits(fastrand::u32(1..4), false);
                "commits failed"
            }
            6..8 => {
                host.link.fail_commits(1, true);
                "commits that went through and reported failure"
            }
            _ => {
                host.link.cut_for(LEASE.mul_f64(2.0 * fastrand::f64()));
                "outages of the store"
            }
        }
    }
}

fn simulate(seed: u64) -> Report {
    fastrand::seed(seed);
    let (mut world, mut report) = (World::new(), Report::default());
    for _ in 0..FAULTS_PER_SEED {
        world.run_for(TICK * fastrand::u32(1..40));
        report.count(world.strike());
    }
    world.clients.start_no_more();
    world.hosts.iter().for_each(|host| host.link.heal());
    for _ in 0..TIME_TO_RECOVER.div_duration_f64(LEASE) as u64 {
        world.run_for(LEASE);
        if world.database.is_quiet() && world.clients.are_done(&world.database.logs()) {
            break;
        }
    }
    report.check(&world.clients, &world.database);
    report
}

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().expect("a number"))
}

#[test]
fn no_fault_breaks_a_promise() {
    let first = setting("HARNESS_SIMULATION_SEED");
    let faults = setting("HARNESS_SIMULATION_FAULTS").or(first.map(|_| 1)).unwrap_or(400);
    let mut counts = BTreeMap::<_, usize>::new();
    let seeds = faults.div_ceil(FAULTS_PER_SEED);
    for (run, seed) in (1..).zip(first.unwrap_or(1)..) {
        let report = simulate(seed);
        let breaches = report.breaches.join("\n");
        assert!(breaches.is_empty(), "{breaches}\nreplay it with HARNESS_SIMULATION_SEED={seed}");
        report.counts.iter().for_each(|(name, count)| *counts.entry(*name).or_default() += count);

        // Any change to the code deals the faults anew, so a rare case may need more seeds.
        let unseen =
            Vec::from_iter(check::MUST_BE_SEEN.iter().filter(|it| !counts.contains_key(*it)));
        if run >= seeds && (first.is_some() || unseen.is_empty()) {
            break;
        }
        assert!(run < seeds * 5, "the run shows nothing about {unseen:?}");
    }
    println!("{counts:#?}");
}

#[test]
fn a_seed_replays_exactly() {
    let [first, again, other] = [7, 7, 8].map(|seed| simulate(seed).story);
    assert!(first == again && first != other);
}
