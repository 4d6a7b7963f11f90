use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
};

use serde::Serialize;

use crate::{
    error::Error,
    graph::{FiberState, Graph, Phase, ROOT, Undo},
    identity::PluginIdentity,
    key::Address,
    lease::NodeId,
    runtime::{Loader, Runtime},
};

/// The fiber tree at one instant. It displays as an indented list, and serialises as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The kernel's own fiber, of which all others descend.
    pub root: FiberInfo,
    /// Rings of plugins, by name, in which each waits for a service of the next.
    pub cycles: Vec<Vec<String>>,
}

/// One fiber in an [`Inspection`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FiberInfo {
    /// The plugin's name.
    pub name: String,
    /// Where it is in its life.
    pub state: FiberState,
    /// Its own or inherited identity.
    pub identity: Option<PluginIdentity>,
    /// Whether it is part of a replacement that has not been committed.
    pub staged: bool,
    /// The services that it provides.
    pub provides: Vec<String>,
    /// The required services that have no provider.
    pub waiting_for: Vec<String>,
    /// The labels of its effects, oldest first.
    pub effects: Vec<String>,
    /// Why it failed.
    pub error: Option<String>,
    /// The plugins that it mounted, oldest first.
    pub children: Vec<FiberInfo>,
}

impl Inspection {
    pub(crate) fn of(runtime: &Runtime) -> Option<Self> {
        let graph = runtime.read();
        let root = graph.nodes.contains_key(&ROOT).then(|| describe(&graph, ROOT))?;
        let cycles = cycles(&graph);
        drop(graph);
        Some(Self { root: root.finish(), cycles })
    }

    pub(crate) fn after_shutdown(name: &str) -> Self {
        Self { root: FiberInfo::empty(name, FiberState::Disposed), cycles: Vec::new() }
    }

    /// Every fiber, each before its children.
    pub fn fibers(&self) -> impl Iterator<Item = &FiberInfo> {
        let mut stack = vec![&self.root];
        std::iter::from_fn(move || {
            stack.pop().inspect(|fiber| stack.extend(fiber.children.iter().rev()))
        })
    }
}

impl FiberInfo {
    fn empty(name: &str, state: FiberState) -> Self {
        Self {
            name: name.to_owned(),
            state,
            identity: None,
            staged: false,
            provides: Vec::new(),
            waiting_for: Vec::new(),
            effects: Vec::new(),
            error: None,
            children: Vec::new(),
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        write!(f, "{:indent$}{}: {:?}", "", self.name, self.state)?;
        for (verb, services) in [("provides", &self.provides), ("waits for", &self.waiting_for)] {
            if !services.is_empty() {
                write!(f, ", {verb} {}", services.join(" and "))?;
            }
        }
        match &self.error {
            Some(error) => writeln!(f, " ({error})")?,
            None => writeln!(f)?,
        }
        self.children.iter().try_for_each(|child| child.write(f, indent + 2))
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.write(f, 0)?;
        self.cycles.iter().try_for_each(|cycle| writeln!(f, "cycle: {}", cycle.join(" -> ")))
    }
}

/// A [`FiberInfo`] whose errors are not text yet. Displaying one runs plugin code, which has to
/// wait until the lock is released.
struct Draft {
    info: FiberInfo,
    error: Option<Error>,
    children: Vec<Draft>,
}

impl Draft {
    fn finish(self) -> FiberInfo {
        let error = self.error.map(|error| error.to_string());
        let children = self.children.into_iter().map(Self::finish).collect();
        FiberInfo { error, children, ..self.info }
    }
}

fn describe(graph: &Graph<Loader>, id: NodeId) -> Draft {
    let node = &graph.nodes[&id];
    let mut info = FiberInfo {
        identity: node.blueprint.identity.clone(),
        staged: node.stage.is_some(),
        waiting_for: graph.missing(id),
        ..FiberInfo::empty(&node.blueprint.name, node.phase.state())
    };
    if let Some(life) = node.phase.life() {
        info.provides = life.provisions().map(|each| each.address.name.to_string()).collect();
        info.effects = life.effects.values().map(Undo::label).collect();
    }
    let error = match &node.phase {
        Phase::Failed(failure) => Some(failure.error.clone()),
        _ => None,
    };
    let children = node.children.iter().map(|child| describe(graph, *child)).collect();
    Draft { info, error, children }
}

/// A depth-first walk from each pending fiber to the pending fibers that offer what it lacks.
fn cycles(graph: &Graph<Loader>) -> Vec<Vec<String>> {
    let is_pending = |id: &NodeId| matches!(graph.nodes[id].phase, Phase::Pending);
    let mut pending: Vec<NodeId> = graph.nodes.keys().copied().filter(is_pending).collect();
    pending.sort_unstable();
    let mut offered_by: HashMap<&Address, BTreeSet<NodeId>> = HashMap::new();
    for id in &pending {
        let node = &graph.nodes[id];
        for address in node.declared.iter().chain(&node.last_provided) {
            offered_by.entry(address).or_default().insert(*id);
        }
    }
    let awaited = |id: NodeId| -> Vec<NodeId> {
        let lacking = graph.nodes[&id].requires.iter().filter(|a| graph.resolve(id, a).is_none());
        let offering = lacking.filter_map(|address| offered_by.get(address)).flatten();
        Vec::from_iter(offering.copied().collect::<BTreeSet<_>>())
    };

    let (mut cycles, mut seen) = (Vec::new(), HashSet::new());
    for start in pending {
        let mut path = Vec::from_iter(seen.insert(start).then(|| (start, awaited(start))));
        while let Some((_, unexplored)) = path.last_mut() {
            let Some(next) = unexplored.pop() else {
                path.pop();
                continue;
            };
            if seen.insert(next) {
                path.push((next, awaited(next)));
            } else if let Some(first) = path.iter().position(|(id, _)| *id == next) {
                let name = |(id, _): &(NodeId, _)| graph.nodes[id].blueprint.name.to_string();
                cycles.push(path[first..].iter().map(name).collect());
            }
        }
    }
    cycles
}
