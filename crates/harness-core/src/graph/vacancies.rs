//! Marks the registry entries that are missing although nobody removed them.

use std::sync::Arc;

use super::{
    Graph,
    node::{Intent, Node, Phase},
};
use crate::{layer::Registration, lease::NodeId};

impl<L: Clone> Graph<L> {
    pub(super) fn leave_vacancies(&mut self, id: NodeId, withdrawn: &[Arc<dyn Registration>]) {
        let mut vacancies: Vec<_> = withdrawn.iter().filter_map(|each| each.vacancy()).collect();
        let node = &self.nodes[&id];
        if vacancies.is_empty() || node.stage.is_some() || self.goes_on_purpose(node) {
            return;
        }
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

    /// Whether the unload that takes this node with it is a disposal.
    fn goes_on_purpose(&self, node: &Node<L>) -> bool {
        std::iter::successors(Some(node), |node| self.unloading_parent(node))
            .last()
            .is_some_and(|origin| origin.intent == Intent::Dispose)
    }

    fn unloading_parent(&self, node: &Node<L>) -> Option<&Node<L>> {
        self.nodes.get(&node.parent?).filter(|parent| matches!(parent.phase, Phase::Unloading(_)))
    }
}
