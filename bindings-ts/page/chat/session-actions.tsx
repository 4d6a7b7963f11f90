import { useAction } from "../state/action.ts";
import { api } from "../state/api.ts";
import { sessions } from "../state/lists.ts";
import { chatHref, go } from "../state/route.ts";
import { IconButton, type IconName } from "../ui/icon.tsx";

export function ForkButton({ sessionId, turnId }: { sessionId: string; turnId: string }) {
  async function fork() {
    go(chatHref((await api.sessions.fork(sessionId, { turnId })).sessionId));
    await sessions.refresh();
  }
  return <Action icon="fork" label="Fork from here" action={fork} />;
}

export function ExportButton({ sessionId, title }: { sessionId: string; title: string }) {
  async function download() {
    const href = URL.createObjectURL(new Blob([await api.sessions.log(sessionId)]));
    Object.assign(document.createElement("a"), { href, download: `${sessionId}.jsonl` }).click();
    URL.revokeObjectURL(href);
  }
  return <Action icon="download" label={`Export “${title}”`} action={download} />;
}

/** It runs one action at a time, and after a failure shows the reason in place of its label. */
function Action({ icon, label, action }: { icon: IconName; label: string; action: () => Promise<void> }) {
  const { problem, run } = useAction();
  return <IconButton icon={problem ? "alert" : icon} label={problem ?? label} onClick={() => run(action)} />;
}
