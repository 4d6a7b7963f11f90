import { useState } from "preact/hooks";
import type { Decision } from "../../src/client/index.ts";
import { remember, useDraft } from "../state/storage.ts";
import { Icon } from "../ui/icon.tsx";
import { SteadyButton } from "../ui/steady-button.tsx";

interface DecisionFormProps {
  approvalId: string;
  /** What has not been shown cannot be approved. */
  isPartlyHidden: boolean;
  onDecide: (decision: Decision) => Promise<void>;
}

export function forgetComment(approvalId: string): void {
  remember("sessionStorage", `comment.${approvalId}`, "");
}

/** It is no `form`, because Enter in the comment must not decide anything. */
export function DecisionForm({ approvalId, isPartlyHidden, onDecide }: DecisionFormProps) {
  const comment = useDraft(`comment.${approvalId}`);
  const [sending, setSending] = useState<Decision["decision"]>();

  async function decide(decision: Decision["decision"]) {
    setSending(decision);
    await onDecide({ decision, comment: comment.value.trim() || undefined });
    setSending(undefined);
  }

  return (
    <div class="decision row">
      <input
        aria-label="Comment"
        placeholder="Add a comment (optional)"
        autoComplete="off"
        value={comment.value}
        onInput={(event) => (comment.value = event.currentTarget.value)}
      />
      <SteadyButton blocked={!!sending} onClick={() => decide("reject")}>
        {sending === "reject" && <Icon name="spinner" />}
        Reject
      </SteadyButton>
      <SteadyButton
        class="primary"
        title={isPartlyHidden ? "Show all of it first" : undefined}
        blocked={!!sending || isPartlyHidden}
        onClick={() => decide("approve")}
      >
        {sending === "approve" && <Icon name="spinner" />}
        Approve
      </SteadyButton>
    </div>
  );
}
