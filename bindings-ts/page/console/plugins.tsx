import { useState } from "preact/hooks";
import { useAction } from "../state/action.ts";
import { api, take } from "../state/api.ts";
import { useResource } from "../state/resource.ts";
import { Empty, Notice } from "../ui/states.tsx";
import { Controlled } from "./control.tsx";
import { DiagnosticNotice, PluginCard } from "./plugin-card.tsx";

async function load(signal: AbortSignal) {
  const { plugins, watcher, nextCursor: cursor } = await api.plugins.list({ signal });
  if (cursor) plugins.push(...(await take(Infinity, (limit) => api.plugins.all({ cursor, limit, signal }))).items);
  return { plugins, watcher };
}

export function Plugins() {
  const inventory = useResource(load, [], 1500);
  const refresh = () => inventory.refresh();
  return (
    <Controlled from={inventory}>
      {({ plugins, watcher: { catalogs, enabled, refused } }) => (
        <>
          {plugins.length === 0 && (
            <Empty icon="plug" title="No plugins are installed">
              Make one with <code>harness plugin new</code>, and serve its parent folder with <code>--plugins</code>.
            </Empty>
          )}
          {plugins.map((plugin) => (
            <PluginCard key={plugin.pluginId} plugin={plugin} refresh={refresh} />
          ))}
          {refused.length > 0 && <h2 class="section-title">Folders that could not be installed</h2>}
          {refused.map(({ root, diagnostic }) => (
            <DiagnosticNotice key={root} diagnostic={diagnostic} subject={root} />
          ))}
          {catalogs.length > 0 && <Install catalogs={catalogs} isWatched={enabled} refresh={refresh} />}
        </>
      )}
    </Controlled>
  );
}

interface InstallProps {
  catalogs: string[];
  isWatched: boolean;
  refresh: () => Promise<void>;
}

function Install({ catalogs, isWatched, refresh }: InstallProps) {
  const [folder, setFolder] = useState("");
  const { isBusy, problem, run } = useAction();

  function install(event: Event) {
    event.preventDefault();
    const name = folder.trim();
    void run(async () => {
      await api.plugins.install(/[/\\]/.test(name) ? name : `${catalogs[0]}/${name}`);
      setFolder("");
      await refresh();
    });
  }

  return (
    <form class="stack" onSubmit={install}>
      <h2 class="section-title">Install from a catalog</h2>
      <p class="muted">
        {isWatched ? "The host watches" : "At its start, the host reads"} <code>{catalogs.join(", ")}</code>. A plugin
        that you install here starts out disabled.
      </p>
      <div class="toolbar row">
        <input
          aria-label="Folder"
          placeholder="A folder’s name or path"
          required
          value={folder}
          onInput={(event) => setFolder(event.currentTarget.value)}
        />
        <button aria-disabled={isBusy}>Install</button>
      </div>
      {problem && <Notice>{problem}</Notice>}
    </form>
  );
}
