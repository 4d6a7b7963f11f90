import { useState } from "preact/hooks";
import type { Approval, Decision } from "../../src/client/index.ts";
import { useAction } from "../state/action.ts";
import { parseExactly } from "../state/json.ts";
import { remember, useDraft } from "../state/storage.ts";
import { Icon } from "../ui/icon.tsx";
import { escapeUnseen } from "../ui/reveal.ts";
import { Button } from "../ui/states.tsx";
import { SteadyButton } from "../ui/steady-button.tsx";

interface DecisionFormProps {
  approval: Approval;
  mayEdit: boolean;
  /** What has not been shown cannot be approved. */
  isPartlyHidden: boolean;
  onDecide: (decision: Decision) => Promise<void>;
}

export function forgetDrafts(approvalId: string): void {
  for (const kept of ["comment", "correction"]) remember("sessionStorage", `${kept}.${approvalId}`, "");
}

/** It is no `form`, because Enter in the comment must not decide anything. */
export function DecisionForm({ approval, mayEdit, isPartlyHidden, onDecide }: DecisionFormProps) {
  const comment = useDraft(`comment.${approval.id}`);
  const draft = useDraft(`correction.${approval.id}`);
  const [isOpen, setOpen] = useState(draft.value !== "");
  const { isBusy, running, run } = useAction();
  const asked = escapeUnseen(JSON.stringify(approval.input, null, 2));
  // A draft that is not on the screen must never be sent.
  const isEditing = mayEdit && isOpen;
  const correction = isEditing && draft.value !== asked ? readCorrection(draft.value) : undefined;
  const obstacle = isPartlyHidden ? "Show all of it first" : correction?.problem;

  function toggle() {
    draft.value = isOpen ? "" : asked;
    setOpen(!isOpen);
  }

  function decide(decision: Decision["decision"]) {
    const input = decision === "approve" ? correction?.input : undefined;
    void run(() => onDecide({ decision, comment: comment.value.trim() || undefined, input }), decision);
  }

  return (
    <>
      {isEditing && (
        <label class="correction">
          Corrected input
          <textarea
            spellcheck={false}
            aria-invalid={correction?.problem !== undefined}
            value={draft.value}
            onInput={(event) => (draft.value = event.currentTarget.value)}
          />
        </label>
      )}
      {correction?.problem && <p class="muted">{correction.problem}</p>}
      <div class="decision row">
        <input
          aria-label="Comment"
          placeholder="Add a comment (optional)"
          autoComplete="off"
          value={comment.value}
          onInput={(event) => (comment.value = event.currentTarget.value)}
        />
        {mayEdit && (
          <Button blocked={isBusy} onClick={toggle}>
            {isEditing ? "Discard correction" : "Correct"}
          </Button>
        )}
        <SteadyButton blocked={isBusy} onClick={() => decide("reject")}>
          {running === "reject" && <Icon name="spinner" />}
          Reject
        </SteadyButton>
        <SteadyButton class="primary" title={obstacle} meaning={!correction} blocked={isBusy || !!obstacle} onClick={() => decide("approve")}>
          {running === "approve" && <Icon name="spinner" />}
          {correction ? "Approve as corrected" : "Approve"}
        </SteadyButton>
      </div>
    </>
  );
}

function readCorrection(text: string): { input?: unknown; problem?: string } {
  try {
    const input = parseExactly(text);
    // The host would take `null` for no correction, and run the call as it was asked.
    return input === null ? { problem: "The corrected input cannot be null." } : { input };
  } catch {
    return { problem: "The corrected input is not valid JSON." };
  }
}
