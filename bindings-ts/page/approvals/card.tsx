import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { HarnessError, type Approval, type Decision } from "../../src/client/index.ts";
import { isFinal } from "../chat/calls.ts";
import { api, codeOf, describe } from "../state/api.ts";
import { pendingApprovals } from "../state/lists.ts";
import { useResource } from "../state/resource.ts";
import { Badge, type Tone } from "../ui/badge.tsx";
import { CallFailure } from "../ui/call-failure.tsx";
import { Json, SHOWN_AT_FIRST } from "../ui/code.tsx";
import { Fold } from "../ui/fold.tsx";
import { Icon } from "../ui/icon.tsx";
import { reveal } from "../ui/reveal.ts";
import { Notice } from "../ui/states.tsx";
import { now, RelativeTime } from "../ui/time.tsx";
import { DecisionForm, forgetDrafts } from "./decision-form.tsx";
import { CorrectedInput, Subject, subjectOf } from "./subject.tsx";

const looks: Record<Approval["status"], [label: string, Tone]> = {
  pending: ["Needs approval", "warning"],
  approved: ["Approved", "success"],
  consumed: ["Approved", "success"],
  rejected: ["Rejected", "danger"],
  expired: ["Expired", "neutral"],
};

const routes: Record<Approval["surface"], string> = {
  agent: "through the agent",
  mcp: "over MCP",
  direct: "in a direct call",
  workflow: "in background work",
};

interface ApprovalCardProps {
  approval: Approval;
  /** Outside its chat, a card also says who asked and what came of it, and never shrinks. */
  standalone?: boolean;
  /** In a fork it is shown, and cannot be decided. */
  readOnly?: boolean;
  foot?: ComponentChildren;
}

export function ApprovalCard({ approval: given, standalone, readOnly, foot }: ApprovalCardProps) {
  const card = useRef<HTMLElement>(null);
  const [answered, setAnswered] = useState<Approval>();
  const showsAll = useSignal(false);
  // A problem is shown only while the status that it was met with lasts.
  const [problem, setProblem] = useState<{ text: string; status: Approval["status"] }>();
  // The answer to a decision may come before the card is told of its outcome.
  const approval = answered && answered.status !== "pending" && !isFinal(given.outcome) ? answered : given;
  const { id, status, capabilityId, reasons, approver, comment, outcome } = approval;
  const isWithdrawn = status === "expired" && outcome?.status === "error" && outcome.error.code === "CANCELLED";
  const [label, tone] = isWithdrawn ? (["Withdrawn", "neutral"] as const) : looks[status];
  const isCorrected = approval.correctedInput !== undefined;

  useEffect(() => {
    if (status !== "pending") forgetDrafts(id);
  }, [id, status]);

  async function decide(decision: Decision) {
    setProblem(undefined);
    // The buttons are about to go, and the keyboard's place would go with them.
    card.current?.focus({ preventScroll: true });
    try {
      setAnswered(await api.approvals.decide(id, decision));
    } catch (error) {
      // Someone else may have decided it, or only the answer may have been lost.
      const current = await api.approvals.get(id).catch(() => approval);
      setAnswered(current);
      setProblem({ text: explain(error, decision), status: current.status });
    }
    void pendingApprovals.refresh();
  }

  return (
    <section ref={card} class="card approval" data-tone={tone} aria-label={`Approval of ${capabilityId}`} tabIndex={-1}>
      <div class="card-head">
        <Icon name="shield" />
        <code class="name">{capabilityId}</code>
        <Badge tone={tone}>{label}</Badge>
        {status === "pending" && <Expiry at={approval.expiresAt} />}
        {!standalone && approver && status !== "expired" && (
          <span class="approval-meta push">
            {isCorrected ? "Corrected and approved" : label} by {approver.id}
          </span>
        )}
      </div>
      <div class="card-body stack">
        {standalone && <Origin approval={approval} />}
        {status === "pending" || standalone ? (
          <>
            {reasons.map((reason) => (
              <p>{reveal(reason)}</p>
            ))}
            <Subject approval={approval} showsAll={showsAll} />
            {status === "pending" && !readOnly && <Choice approval={approval} showsAll={showsAll.value} onDecide={decide} />}
            {status !== "pending" && <p class="decision row muted">{verdict(approval)}</p>}
          </>
        ) : (
          <Fold key={isCorrected} summary="What was asked" startsOpen={isCorrected}>
            <Subject approval={approval} showsAll={showsAll} />
          </Fold>
        )}
        {isCorrected && <CorrectedInput approval={approval} />}
        {comment && <p>“{comment}”</p>}
        {standalone && outcome?.status === "ok" && <Json label="Result" value={outcome.data} />}
        {standalone && status === "consumed" && outcome?.status === "error" && (
          <Notice title="The call failed">
            <CallFailure error={outcome.error} />
          </Notice>
        )}
        {problem?.status === status && <Notice tone="warning">{problem.text}</Notice>}
      </div>
      {status === "pending" && foot}
    </section>
  );
}

function verdict({ approver, status, outcome }: Approval): string {
  if (!approver) return "Nobody decided it.";
  const isRunning = (status === "approved" || status === "consumed") && !isFinal(outcome);
  return `Decided by ${approver.id}.${isRunning ? " The call has not ended yet." : ""}`;
}

interface ChoiceProps {
  approval: Approval;
  showsAll: boolean;
  onDecide: (decision: Decision) => Promise<void>;
}

/** The buttons, for someone who may use them. */
function Choice({ approval, showsAll, onDecide }: ChoiceProps) {
  const { id } = approval;
  const given = approval.mayDecide === undefined ? undefined : approval;
  // A session's events are the same for every reader, so they do not say.
  const asked = useResource(async (signal) => given ?? api.approvals.get(id, { signal }), [id]);
  const { mayDecide, mayEdit = false } = given ?? asked.data.value ?? {};
  if (mayDecide === false) return <p class="decision row muted">It waits for someone else to decide.</p>;
  // If that cannot be learned, the host still checks the decision.
  if (!mayDecide && !asked.error.value) return null;
  const isPartlyHidden = !showsAll && subjectOf(approval).length > SHOWN_AT_FIRST;
  return <DecisionForm approval={approval} mayEdit={mayEdit} isPartlyHidden={isPartlyHidden} onDecide={onDecide} />;
}

function explain(error: unknown, { input }: Decision): string {
  const code = codeOf(error) ?? "";
  if (input !== undefined && ["INPUT_INVALID", "POLICY_DENIED", "FORBIDDEN"].includes(code)) {
    const faults = error instanceof HarnessError ? (error.body.error.details ?? []) : [];
    const listed = faults.map(({ path, message }) => `${path}: ${message}`);
    return ["The correction was refused.", describe(error), listed.join("; ")].join(" ");
  }
  switch (code) {
    case "FORBIDDEN":
    case "APPROVAL_SELF_APPROVAL":
      return "You may not decide this one. It waits for someone who may.";
    case "APPROVAL_CONSUMED":
    case "APPROVAL_REJECTED":
      return "It had been decided already.";
    default:
      return describe(error);
  }
}

/** This machine's clock may be wrong, so only the host says that an approval has expired. */
function Expiry({ at }: { at: string }) {
  return (
    <span class="approval-meta push">
      {Date.parse(at) > now.value ? "Expires" : "Was due"} <RelativeTime at={at} />
    </span>
  );
}

function Origin({ approval: { requester, surface, types, createdAt } }: { approval: Approval }) {
  return (
    <p class="approval-meta">
      Asked by {requester.id} <RelativeTime at={createdAt} />, {routes[surface]}
      {types.some((type) => type !== "default") && ` · for ${types.join(" and ")}`}
    </p>
  );
}
