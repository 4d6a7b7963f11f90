import { useMemo, useState } from "preact/hooks";
import type { ToolRenderer } from "../../src/slots.ts";
import { Outlet } from "../slots/outlet.tsx";
import { toolRenderers } from "../slots/registry.ts";
import { plainCopy } from "../state/json.ts";
import type { Tone } from "../ui/badge.tsx";
import { CallFailure } from "../ui/call-failure.tsx";
import { Json } from "../ui/code.tsx";
import { Fold } from "../ui/fold.tsx";
import { Icon, type IconName } from "../ui/icon.tsx";
import { reveal } from "../ui/reveal.ts";
import { attached } from "./attached.ts";
import { isFinal, isGranted, type Call } from "./calls.ts";
import { useCapabilityId } from "./tool-ids.ts";
import { WaitBar } from "./wait-bar.tsx";

function stateOf(call: Call): [label: string, IconName, Tone] {
  const { result } = call;
  if (result?.status === "deferred") return ["Waits for its result", "clock", "warning"];
  if (!result || (isGranted(call) && !isFinal(result))) return ["Running", "spinner", "accent"];
  if (result.status === "ok") return ["Done", "check", "success"];
  if (result.status === "approval-required") return ["Needs approval", "shield", "warning"];
  const { code, inDoubt } = result.error;
  if (code === "CANCELLED") return inDoubt ? ["Stopped, but may have run", "alert", "warning"] : ["Stopped", "close", "neutral"];
  if (inDoubt || code === "OUTCOME_UNKNOWN") return ["May have run", "alert", "warning"];
  if (code === "NOT_STARTED") return ["Not started", "close", "neutral"];
  return [code === "POLICY_DENIED" ? "Denied" : "Failed", "alert", "danger"];
}

/** The input on one line. */
function gist(input: unknown): string {
  if (input === null) return "";
  const brief = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 200);
  if (typeof input !== "object") return brief(input);
  const fields = Object.entries(input).slice(0, 8);
  return fields.map(([name, value]) => `${name}: ${brief(value)}`).join(", ");
}

/** The host's message goes on to tell the model what to do next, which is not for the user. */
function firstSentence(message: string): string {
  return message.replace(/(?<=\.) .*/s, "");
}

export function CallCard({ call }: { call: Call }) {
  const { name, result, progress, approval } = call;
  const input = approval?.correctedInput ?? call.input;
  const [label, icon, tone] = stateOf(call);
  const id = useCapabilityId(name);
  // A tool that is no longer offered most likely had the default name.
  const renderer = toolRenderers.value.findLast(({ tool }) => (id ? tool === id : tool.replaceAll(".", "_") === name));
  const summary = (
    <>
      <code class="name truncate">{id ?? reveal(name)}</code>
      <span class="gist truncate">{reveal(gist(input))}</span>
      <span class="call-state" data-tone={tone}>
        <Icon name={icon} />
        {label}
      </span>
    </>
  );
  return (
    <div class="card call" role="group" aria-label={`Call of ${id ?? name}`}>
      <Fold class="call-fold" summary={summary}>
        <div class="card-body stack">
          <Json label="Input" value={input} />
          {result?.status === "ok" && <Json label="Result" value={result.data} />}
        </div>
      </Fold>
      {result?.status === "ok" && renderer && <PluginView renderer={renderer} input={input} data={result.data} />}
      {result?.status === "ok" && result.attachments && <p class="card-foot">{attached(result.attachments)}</p>}
      {!result && progress && <WaitBar call={call} verb="Stop" text={progress} />}
      {result?.status === "approval-required" && isGranted(call) && <WaitBar call={call} verb="Stop" text={progress ?? "It is running."} />}
      {result?.status === "deferred" && <WaitBar call={call} verb="Withdraw" text={result.message} />}
      {result?.status === "error" && result.error.code === "NOT_STARTED" && (
        <p class="card-foot">{firstSentence(result.error.message)}</p>
      )}
      {result?.status === "error" && tone !== "neutral" && (
        <div class="call-error">
          <CallFailure error={result.error} />
        </div>
      )}
    </div>
  );
}

/** A plugin's own view of the result. The JSON stays in the fold. */
function PluginView({ renderer, input, data }: { renderer: ToolRenderer; input: unknown; data: unknown }) {
  const [broken, setBroken] = useState<object>();
  // The copy keeps a plugin from changing what the fold shows.
  const render = useMemo(
    () => (element: HTMLElement) => renderer.render(element, plainCopy({ data, input })),
    [renderer, data, input],
  );
  return (
    <div class="call-view">
      {broken === renderer ? (
        <Json label="Result (its plugin failed to show it)" value={data} />
      ) : (
        <Outlet name={renderer.tool} render={render} onFailure={() => setBroken(renderer)} />
      )}
    </div>
  );
}
