//! The state that is shown of a plugin, from how its two halves are doing.

use futures::FutureExt;
use harness_bridge::ClientState;
use harness_core::FiberState;

use super::{
    Inner,
    info::{PluginInfo, PluginState},
    slot::Slot,
};
use crate::{
    diagnostic::Diagnostic,
    inventory::Installed,
    manifest::{Activation, Need},
};

impl Slot {
    pub(super) fn info(&self, Inner { settings, bridge, .. }: &Inner) -> Option<PluginInfo> {
        let Installed { current, previous, enabled, .. } = self.installed()?;
        let (manifest, id) = (&current.manifest, current.manifest.id());
        let mut client = bridge.activation(id);
        // Pages may still hold the browser half of an earlier revision, which has no say in this one.
        let judged = manifest.client.as_ref().map_or(ClientState::NotApplicable, |_| client.state);
        if client.state == ClientState::NotPublished {
            client = judged.into();
        }
        Some(PluginInfo {
            plugin_id: id.to_owned(),
            version: manifest.plugin.version.clone(),
            revision: current.id.clone(),
            previous_revision: previous.as_ref().map(|previous| previous.id.clone()),
            root: self.record.as_ref()?.root.clone(),
            signer: current.signer,
            desired_enabled: *enabled,
            state: self.state(&manifest.activation, judged),
            permissions: settings.permissions_of(current).clone(),
            client_revision: bridge.revision(id),
            client_activation: client,
            diagnostic: self.diagnostic.clone().or_else(|| self.failure()),
            mutation_version: self.version,
        })
    }

    fn state(&self, needs: &Activation, client: ClientState) -> PluginState {
        let is_stopping =
            self.stopping.as_ref().is_some_and(|it| it.state() != FiberState::Disposed);
        let by_client = match (client, needs.client) {
            (ClientState::NotApplicable | ClientState::Active, _) => PluginState::Active,
            (ClientState::Failed, Need::Required) => PluginState::Failed,
            (ClientState::Failed | ClientState::Degraded, _) => PluginState::Degraded,
            (_, Need::Required) => PluginState::Waiting,
            (_, Need::Optional) => PluginState::Active,
        };
        match self.fiber_state() {
            None if is_stopping => PluginState::Disabling,
            None => PluginState::Disabled,
            Some(FiberState::Active | FiberState::Failed) if by_client == PluginState::Failed => {
                PluginState::Failed
            }
            Some(FiberState::Active) if self.trouble().is_some() => PluginState::Degraded,
            Some(FiberState::Active) => by_client,
            Some(FiberState::Pending) => PluginState::Waiting,
            Some(FiberState::Failed) if needs.backend == Need::Required => PluginState::Failed,
            Some(FiberState::Failed) => PluginState::Degraded,
            Some(_) => PluginState::Starting,
        }
    }

    fn failure(&self) -> Option<Diagnostic> {
        let (fiber, instance) = self.running.as_ref()?;
        let failure = fiber.ready().now_or_never().and_then(Result::err).map(Diagnostic::from);
        Some(failure.or_else(|| self.trouble())?.of_revision(&instance.revision.id))
    }

    fn trouble(&self) -> Option<Diagnostic> {
        self.running.as_ref()?.1.trouble.lock().clone()
    }
}
