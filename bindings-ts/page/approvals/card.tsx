import { useSignal } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Approval, Decision } from "../../src/client/index.ts";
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
import { DecisionForm, forgetComment } from "./decision-form.tsx";
import { Subject, subjectOf } from "./subject.tsx";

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
}

export function ApprovalCard({ approval: given, standalone }: ApprovalCardProps) {
  const card = useRef<HTMLElement>(null);
  const [answered, setAnswered] = useState<Approval>();
  const showsAll = useSignal(false);
  // A problem is shown only while the status that it was met with lasts.
  const [problem, setProblem] = useState<{ text: string; status: Approval["status"] }>();
  // The answer to a decision may come before the card is told of its outcome.
  const approval = answered && answered.status !== "pending" && !given.outcome ? answered : given;
  const { id, status, capabilityId, reasons, comment, outcome } = approval;
  const [label, tone] = looks[status];

  useEffect(() => {
    if (status !== "pending") forgetComment(id);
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
      setProblem({ text: explain(error), status: current.status });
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
      </div>
      <div class="card-body stack">
        {standalone && <Origin approval={approval} />}
        {status === "pending" || standalone ? (
          <>
            {reasons.map((reason) => (
              <p>{reveal(reason)}</p>
            ))}
            <Subject approval={approval} showsAll={showsAll} />
            {status === "pending" ? (
              <Choice approval={approval} showsAll={showsAll.value} onDecide={decide} />
            ) : (
              <p class="decision row muted">{verdict(approval)}</p>
            )}
          </>
        ) : (
          <Fold summary="What was asked">
            <Subject approval={approval} showsAll={showsAll} />
          </Fold>
        )}
        {comment && <p>“{comment}”</p>}
        {standalone && outcome?.status === "ok" && <Json label="Result" value={outcome.data} />}
        {standalone && status === "consumed" && outcome?.status === "error" && (
          <Notice title="The call failed">
            <CallFailure error={outcome.error} />
          </Notice>
        )}
        {problem?.status === status && <Notice tone="warning">{problem.text}</Notice>}
      </div>
    </section>
  );
}

function verdict({ approver }: Approval): string {
  return approver ? `Decided by ${approver.id}.` : "Nobody decided it.";
}

interface ChoiceProps {
  approval: Approval;
  showsAll: boolean;
  onDecide: (decision: Decision) => Promise<void>;
}

/** The buttons, for someone who may use them. */
function Choice({ approval, showsAll, onDecide }: ChoiceProps) {
  const { id, mayDecide: given } = approval;
  // A session's events are the same for every reader, so they do not say.
  const asked = useResource(async (signal) => given ?? (await api.approvals.get(id, { signal })).mayDecide, [id]);
  const mayDecide = given ?? asked.data.value;
  if (mayDecide === false) return <p class="decision row muted">It waits for someone else to decide.</p>;
  // If that cannot be learned, the host still checks the decision.
  if (!mayDecide && !asked.error.value) return null;
  const isPartlyHidden = !showsAll && subjectOf(approval).length > SHOWN_AT_FIRST;
  return <DecisionForm approvalId={id} isPartlyHidden={isPartlyHidden} onDecide={onDecide} />;
}

function explain(error: unknown): string {
  switch (codeOf(error)) {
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
