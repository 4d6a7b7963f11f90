//! Marks the registry entries that are missing although nobody removed them.

use std::sync::Arc;

use super::{
    Graph,
    node::{Intent, Node, Phase},
};
use crate::{layer::Registration, lease::NodeId};

impl<L: Clone> Graph<L> {
    pub(super) fn leave_vacancies(&mut self, id: NodeId, withdrawn: &[Arc<dyn Registration>]) {
        let node = &self.nodes[&id];
        if node.stage.is_none() && !self.goes_on_purpose(node) {
            self.open_vacancies(id, withdrawn);
        }
    }

    /// A successor that still waits for a service has yet to say what it registers, so it answers
    /// for all that its predecessor had.
    pub(super) fn hand_over_vacancies(
        &mut self,
        outgoing: &[NodeId],
        withdrawn: &[Arc<dyn Registration>],
        successor: NodeId,
    ) {
        for id in outgoing {
            let mut inherited = std::mem::take(&mut self.node_mut(*id).vacancies);
            self.node_mut(successor).vacancies.append(&mut inherited);
        }
        self.open_vacancies(successor, withdrawn);
    }

    fn open_vacancies(&mut self, id: NodeId, missing: &[Arc<dyn Registration>]) {
        let unheld = |each: &Arc<dyn Registration>| {
            each.vacancy().filter(|_| each.holder(&self.live).is_none())
        };
        let mut vacancies: Vec<_> = missing.iter().filter_map(unheld).collect();
        vacancies.iter().for_each(|vacancy| vacancy.publish(&mut self.live));
        vacancies.append(&mut self.node_mut(id).vacancies);
        self.keep_open_vacancies(id, vacancies);
    }

    /// A parent that is unloading may come back and mount the child again, so it inherits them.
    pub(super) fn pass_on_vacancies(&mut self, removed: &Node<L>) {
        match removed.parent.filter(|_| self.unloading_parent(removed).is_some()) {
            _ if removed.vacancies.is_empty() => {}
            Some(parent) => {
                let mut vacancies = std::mem::take(&mut self.node_mut(parent).vacancies);
                vacancies.extend_from_slice(&removed.vacancies);
                self.keep_open_vacancies(parent, vacancies);
            }
            None => self.live.withdraw(&removed.vacancies),
        }
    }

    fn keep_open_vacancies(&mut self, id: NodeId, mut vacancies: Vec<Arc<dyn Registration>>) {
        vacancies.retain(|vacancy| vacancy.holder(&self.live).is_some());
        self.node_mut(id).vacancies = vacancies;
    }

    /// Whether the unload that takes this node with it is a disposal. A shutdown is none: work that
    /// is still under way must not find its guards lifted.
    fn goes_on_purpose(&self, node: &Node<L>) -> bool {
        std::iter::successors(Some(node), |node| self.unloading_parent(node))
            .last()
            .is_some_and(|origin| origin.intent == Intent::Dispose && origin.parent.is_some())
    }

    fn unloading_parent(&self, node: &Node<L>) -> Option<&Node<L>> {
        self.nodes.get(&node.parent?).filter(|parent| matches!(parent.phase, Phase::Unloading(_)))
    }
}
