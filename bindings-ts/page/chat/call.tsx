import { ApprovalCard } from "../approvals/card.tsx";
import { api } from "../state/api.ts";
import { useOutcome } from "../state/outcome.ts";
import { CallCard } from "./call-card.tsx";
import { isFinal, isGranted, questionOf, type Call } from "./calls.ts";
import { QuestionCard } from "./question-card.tsx";
import { WaitBar } from "./wait-bar.tsx";

interface CallProps {
  sessionId: string;
  call: Call;
  /** Whether a message would go to this call, if it is a question. */
  isNext: boolean;
}

/** The cards of one call: its approval, if it needs one, and then the call itself or its question. */
export function CallView({ sessionId, call, isNext }: CallProps) {
  const known = useLatest(sessionId, call);
  const { approval, isForked, isRepeated } = known;
  const question = questionOf(known);
  const card = question ? <QuestionCard call={known} question={question} isNext={isNext} /> : <CallCard call={known} />;
  if (!approval) return card;
  const foot = <WaitBar call={known} verb="Withdraw" text="The call does not run until it is approved." />;
  return (
    <>
      <ApprovalCard approval={approval} readOnly={isForked} foot={foot} />
      {isGranted(known) && !isRepeated && card}
    </>
  );
}

/**
 * Asks the host for what no event tells: how the wait of a fork's original goes on, and under which id
 * a question that needed approval is answered.
 */
function useLatest(sessionId: string, call: Call): Call {
  const { waitId, approval } = call;
  // A fork that an earlier version made has no event that says so.
  const isForked = call.isForked || (approval !== undefined && approval.sessionId !== sessionId);
  const isUntold = waitId !== undefined && !isFinal(call.result) && (isForked || (approval && questionOf(call)));
  async function read(id: string, signal: AbortSignal) {
    const current = approval && (await api.approvals.get(id, { signal }));
    return { approval: current, outcome: current ? current.outcome : await api.executions.get(id, { signal }) };
  }
  const latest = useOutcome(isUntold ? (signal) => read(waitId, signal) : undefined, [waitId]);
  const invocationId = isForked ? undefined : call.invocationId;
  return { ...call, isForked, invocationId, approval: latest?.approval ?? approval, result: latest?.outcome ?? call.result };
}
