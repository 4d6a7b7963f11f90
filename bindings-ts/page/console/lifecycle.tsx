import { useState } from "preact/hooks";
import type { Plugin, PluginAction } from "../../src/client/index.ts";
import { useAction } from "../state/action.ts";
import { api, codeOf, describe } from "../state/api.ts";
import type { Tone } from "../ui/badge.tsx";
import { Confirm } from "../ui/confirm.tsx";
import { Icon } from "../ui/icon.tsx";
import { Button, Notice } from "../ui/states.tsx";
import { SteadyButton } from "../ui/steady-button.tsx";

const CONFLICT = "The plugin changed meanwhile, so nothing was done. Look it over, and try again if you still want to.";

/** Each change quotes the plugin as the user saw it, and a conflict is never retried. */
export function Lifecycle({ plugin, refresh }: { plugin: Plugin; refresh: () => Promise<void> }) {
  const { isBusy, running, run } = useAction();
  const [report, setReport] = useState<[Tone, string]>();
  const [doomed, setDoomed] = useState<Plugin>();

  async function change(action: PluginAction, seen: Plugin) {
    setReport(undefined);
    try {
      const { outcome, plugin: after } = await api.plugins.change(seen, action);
      if (outcome === "failed") {
        setReport(["danger", action === "enable" ? "It did not start." : "That failed, so it keeps its revision."]);
      } else if (action === "update" && after?.revision === seen.revision) {
        setReport(["neutral", "Its folder has not changed."]);
      }
    } catch (error) {
      setReport(codeOf(error) === "CONFLICT" ? ["warning", CONFLICT] : ["danger", describe(error)]);
    }
    await refresh();
  }

  const start = (action: PluginAction, seen = plugin) => run(() => change(action, seen), action);
  const button = (action: PluginAction, label: string, title: string, isPossible = true) => (
    <SteadyButton title={title} meaning={plugin.mutationVersion} blocked={isBusy || !isPossible} onClick={() => start(action)}>
      {running === action && <Icon name="spinner" />}
      {label}
    </SteadyButton>
  );

  const { desiredEnabled, previousRevision, root, state, diagnostic } = plugin;
  const hasGivenUp = desiredEnabled && diagnostic !== null && (state === "failed" || state === "degraded");
  return (
    <div class="plugin-actions stack">
      <div class="row">
        {desiredEnabled ? button("disable", "Disable", "Stop it once its calls end") : button("enable", "Enable", "Run it")}
        {hasGivenUp && button("enable", "Retry", "Load it again")}
        {root !== null && button("update", "Update", "Switch to what its folder holds now")}
        {previousRevision
          ? button("rollback", "Roll back", `Return to ${previousRevision.slice(0, 12)}`)
          : button("rollback", "Roll back", "It has no previous revision", false)}
        <Button class="quiet push" blocked={isBusy} onClick={() => setDoomed(plugin)}>
          Uninstall
        </Button>
      </div>
      {report && <Notice tone={report[0]}>{report[1]}</Notice>}
      {doomed && (
        <Confirm
          title={`Uninstall ${doomed.pluginId}?`}
          verb="Uninstall"
          action={() => start("uninstall", doomed)}
          onClose={() => setDoomed(undefined)}
        >
          It stops for everyone on this host. {root === null ? "Its storage stays." : "Its folder and its storage stay."}
        </Confirm>
      )}
    </div>
  );
}
