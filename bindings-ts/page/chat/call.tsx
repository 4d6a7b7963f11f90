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

/** The cards of one call: its question, or its approval and then the call itself. */
export function CallView({ sessionId, call, isNext }: CallProps) {
  // A fork that an earlier version made has no event that says so.
  const isForked = call.isForked || (call.approval !== undefined && call.approval.sessionId !== sessionId);
  if (isForked && call.waitId !== undefined && !isFinal(call.result)) return <ForkedCall call={call} waitId={call.waitId} />;
  return <Cards call={call} isNext={isNext} />;
}

/** A fork's events never tell how its original's wait goes on, so the host is asked. */
function ForkedCall({ call, waitId }: { call: Call; waitId: string }) {
  async function read(signal: AbortSignal) {
    const approval = call.approval && (await api.approvals.get(waitId, { signal }));
    return { approval, outcome: approval ? approval.outcome : await api.executions.get(waitId, { signal }) };
  }
  const latest = useOutcome(read, [waitId]);
  const [approval, result] = [latest?.approval ?? call.approval, latest?.outcome ?? call.result];
  return <Cards call={{ ...call, approval, result, isForked: true, invocationId: undefined }} isNext={false} />;
}

function Cards({ call, isNext }: { call: Call; isNext: boolean }) {
  const { approval, isForked, isRepeated } = call;
  const question = questionOf(call);
  if (question) return <QuestionCard call={call} question={question} isNext={isNext} />;
  if (!approval) return <CallCard call={call} />;
  const foot = <WaitBar call={call} verb="Withdraw" text="The call does not run until it is approved." />;
  return (
    <>
      <ApprovalCard approval={approval} readOnly={isForked} foot={foot} />
      {isGranted(call) && !isRepeated && <CallCard call={call} />}
    </>
  );
}
