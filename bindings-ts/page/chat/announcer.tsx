import { useRef } from "preact/hooks";
import { isGranted, questionOf, type Call } from "./calls.ts";
import { openCalls, type Turn } from "./transcript.ts";
import { retryText } from "./turn.tsx";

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

function announcement(turn: Turn): string {
  const { status, warning, retry, hasWaited } = turn;
  const [open] = openCalls([turn]);
  const news = [open && waiting(open), retry && retryText(retry), warning].filter(Boolean);
  if (news.length > 0) return news.join(" ");
  if (hasWaited) return "The call no longer waits.";
  return { running: "Answering.", completed: "The answer is complete.", cancelled: "The answer was stopped.", failed: "" }[status];
}

function waiting(call: Call): string | undefined {
  const asked = questionOf(call);
  if (asked) return `You are asked: ${asked.question}`;
  if (isGranted(call)) return "The call was approved, and is running.";
  if (call.approval) return call.approval.status === "pending" ? "A call needs approval." : undefined;
  return "A call waits for its result.";
}
