//! Harness beside its peers, which it takes from their registries.
//!
//! Each contender runs in a process of its own, as `PROGRAM WORK PROVIDER-URL`, checks its results
//! and prints the CPU time of one operation. They take turns, so that a noisy minute hits them all.

mod floor;
mod kernel;
mod turns;

use std::{path::Path, process::Stdio, time::Duration};

use harness_host::prelude::BoxError;
use tokio::process::Command;

use crate::{provider, task::median};

pub(crate) const CONTEND: &str = "contend";
const PASSES: usize = 3;

#[derive(Clone, Copy)]
enum Program {
    Harness,
    Floor,
    RustPeer,
    NodePeer,
}

type Contenders = &'static [(&'static str, Program)];

const AGENTS: Contenders = &[
    ("Harness", Program::Harness),
    ("the floor", Program::Floor),
    ("rig", Program::RustPeer),
    ("AI SDK", Program::NodePeer),
];
const KERNELS: Contenders = &[
    ("Harness", Program::Harness),
    ("cordis-rs", Program::RustPeer),
    ("Cordis", Program::NodePeer),
];
const WORKS: [(&str, Contenders); 6] = [
    ("turn", AGENTS),
    ("turn-durable", &[("Harness", Program::Harness)]),
    ("turn-slow", AGENTS),
    ("mount", KERNELS),
    ("emit", KERNELS),
    ("replace", KERNELS),
];

/// Runs the works that are `chosen` by name, or all if none is.
pub(crate) async fn run(chosen: Vec<String>) -> Result<(), BoxError> {
    let names = WORKS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("`{unknown}` is none of the works: {}", names.join(", ")).into());
    }
    let peers = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    let target = std::env::current_exe()?.with_file_name("peers");
    let build = ["build", "--release", "--locked", "--target-dir"];
    output(Command::new(env!("CARGO")).args(build).arg(&target).current_dir(&peers)).await?;
    output(Command::new("npm").args(["ci", "--ignore-scripts"]).current_dir(&peers)).await?;

    let (provider, this) = (provider::spawn().await?, std::env::current_exe()?);
    let (rust_peers, node_peers) = (target.join("release/harness-peers"), peers.join("peers.ts"));
    let measure = async |program, work| -> Result<Duration, BoxError> {
        let (program, args): (&Path, &[&Path]) = match program {
            Program::Harness => (&this, &[CONTEND.as_ref(), "harness".as_ref()]),
            Program::Floor => (&this, &[CONTEND.as_ref(), "floor".as_ref()]),
            Program::RustPeer => (&rust_peers, &[]),
            Program::NodePeer => ("node".as_ref(), &[&node_peers]),
        };
        let printed = output(Command::new(program).args(args).args([work, &*provider.url])).await?;
        Ok(Duration::from_secs_f64(printed.trim().parse::<f64>()? / 1e9))
    };

    println!("| Work | Contender | CPU | Range |\n|---|---|---:|---:|");
    let is_chosen = |work| chosen.is_empty() || chosen.iter().any(|name| name == work);
    for (work, contenders) in WORKS.into_iter().filter(|(work, _)| is_chosen(*work)) {
        let mut times = vec![Vec::new(); contenders.len()];
        for _ in 0..PASSES {
            for ((_, program), times) in contenders.iter().zip(&mut times) {
                times.push(measure(*program, work).await?);
            }
        }
        for ((name, _), mut times) in contenders.iter().zip(times) {
            times.sort_unstable();
            let (least, most) = (times[0], times[PASSES - 1]);
            println!("| {work} | {name} | {:.2?} | {least:.2?} to {most:.2?} |", median(times));
        }
    }
    Ok(())
}

/// One measurement of this program's own, which is also the thing to profile.
pub(crate) async fn contend(args: Vec<String>) -> Result<(), BoxError> {
    match *Vec::from_iter(args.iter().map(String::as_str)) {
        ["floor", work, url] => floor::run(work, url).await,
        ["harness", "mount", ..] => kernel::mount().await,
        ["harness", "emit", ..] => kernel::emit(),
        ["harness", "replace", ..] => kernel::replace().await,
        ["harness", work, url] => turns::run(work, url).await,
        _ => Err(format!("usage: {CONTEND} harness|floor WORK PROVIDER-URL").into()),
    }
}

async fn output(command: &mut Command) -> Result<String, BoxError> {
    let output = command.stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| format!("{:?} failed", command.as_std()))?;
    Ok(String::from_utf8(output.stdout)?)
}
