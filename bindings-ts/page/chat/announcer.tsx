import { useRef } from "preact/hooks";
import type { Turn } from "./transcript.ts";

/** Tells a screen reader how a turn goes. Reading out each token would drown everything else. */
export function Announcer({ turn }: { turn: Turn | undefined }) {
  const witnessed = useRef<string | undefined>(undefined);
  if (turn?.status === "running") witnessed.current = turn.id;
  return (
    <div class="unseen" role="status">
      {turn && turn.id === witnessed.current && announcement(turn)}
    </div>
  );
}

function announcement({ status, parts, warning }: Turn): string {
  const isWaiting = parts.some((part) => part.kind === "approval" && part.approval.status === "pending");
  if (isWaiting || warning) return [isWaiting && "A call needs approval.", warning].filter(Boolean).join(" ");
  return { running: "Answering.", completed: "The answer is complete.", cancelled: "The answer was stopped.", failed: "" }[status];
}
