import { useMemo } from "preact/hooks";
import type { Attachment } from "../../src/client/index.ts";
import { Markdown } from "../markdown/markdown.tsx";
import { sentence } from "../state/api.ts";
import { CopyButton } from "../ui/copy-button.tsx";
import { Fold } from "../ui/fold.tsx";
import { Notice } from "../ui/states.tsx";
import { SteadyButton } from "../ui/steady-button.tsx";
import { duration } from "../ui/time.tsx";
import { attached } from "./attached.ts";
import { CallView } from "./call.tsx";
import { ForkButton } from "./session-actions.tsx";
import { openCalls, retryInput, type Part, type Turn } from "./transcript.ts";

interface TurnProps {
  sessionId: string;
  turn: Turn;
  /** Only the last turn can be tried again. */
  onRetry: ((input: string) => void) | undefined;
}

/** A long chat stays quick because a turn that has not changed is not rendered again. */
export function TurnView({ sessionId, turn, onRetry }: TurnProps) {
  return useMemo(() => <TurnBody sessionId={sessionId} turn={turn} onRetry={onRetry} />, [sessionId, turn, !onRetry]);
}

function TurnBody({ sessionId, turn, onRetry }: TurnProps) {
  const { id, input, attachments, parts, status, hasWaited, warning, error } = turn;
  const isRunning = status === "running";
  const last = parts.at(-1);
  const showsProgress = last?.kind === "reasoning" || (last?.kind === "call" && !last.result);
  const answer = parts.flatMap((part) => (part.kind === "text" ? [part.text.trim()] : [])).join("\n\n");
  const isSilent = !hasWaited && parts.every((part) => ["compacted", "late", "omitted"].includes(part.kind));
  const [next] = openCalls([turn]);
  const retry = onRetry && <SteadyButton onClick={() => onRetry(retryInput(turn))}>Retry</SteadyButton>;
  return (
    <article class="turn stack" data-status={status} aria-busy={isRunning}>
      {(input || attachments) && <Said text={input} attachments={attachments} />}
      {parts.map((part) => (
        <PartView sessionId={sessionId} part={part} isLive={isRunning && part === last} isNext={part === next} />
      ))}
      {turn.retry && (
        <Notice tone="warning" silent>
          {retryText(turn.retry)}
        </Notice>
      )}
      {isRunning && !showsProgress && <Working />}
      {warning && (
        <Notice tone="warning" silent>
          {warning}
        </Notice>
      )}
      {status === "failed" && (
        <Notice title="The turn failed" actions={retry} silent={!onRetry}>
          {error && `${sentence(error.message)} (${error.code})`}
        </Notice>
      )}
      {!isRunning && status !== "failed" && (
        <div class="turn-foot row">
          {answer && <CopyButton text={answer} label="Copy the answer" />}
          {status === "cancelled" && <span class="muted">Stopped</span>}
          {status === "completed" && isSilent && !warning && <span class="muted">The model gave no answer.</span>}
          <ForkButton sessionId={sessionId} turnId={id} />
        </div>
      )}
    </article>
  );
}

export function retryText({ error, waitMs }: NonNullable<Turn["retry"]>): string {
  return `${sentence(error.message)} (${error.code}) Trying again${waitMs > 0 ? ` after ${duration(waitMs)}` : ""}.`;
}

interface PartProps {
  sessionId: string;
  part: Part;
  isLive: boolean;
  /** Whether it is the first of the turn's open calls. */
  isNext: boolean;
}

function PartView({ sessionId, part, isLive, isNext }: PartProps) {
  return useMemo(() => {
    switch (part.kind) {
      case "text":
        return part.text.trim() ? <Markdown text={part.text} /> : null;
      case "reasoning":
        return (
          <Fold class="reasoning" summary={isLive ? <span class="pulsing">Thinking…</span> : "Reasoning"}>
            <p dir="auto">{part.text.trim()}</p>
          </Fold>
        );
      case "call":
        return <CallView sessionId={sessionId} call={part} isNext={isNext} />;
      case "steer":
        return <Said text={part.input} attachments={part.attachments} />;
      case "omitted":
        return (
          <Notice tone="warning" silent>
            {part.message}
          </Notice>
        );
      case "compacted":
        return <p class="compacted">Earlier messages were summarised for the model</p>;
      case "late":
        return <p class="late">The earlier call of {part.capabilityId} has ended</p>;
    }
  }, [sessionId, part, isLive, isNext]);
}

export function Said({ text, attachments }: { text: string; attachments?: Attachment[] }) {
  return (
    <p class="said" dir="auto">
      {text}
      {attachments && <span class="attached">{attached(attachments)}</span>}
    </p>
  );
}

export function Working() {
  return (
    <div class="working" role="img" aria-label="Working">
      <span />
      <span />
      <span />
    </div>
  );
}
