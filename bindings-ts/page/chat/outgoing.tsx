import { describe } from "../state/api.ts";
import { Button, Notice } from "../ui/states.tsx";
import type { Outgoing } from "./conversation.ts";
import { Said, Working } from "./turn.tsx";

interface OutgoingProps {
  outgoing: Outgoing;
  onRetry: () => void;
  onEdit: (input: string) => void;
}

export function OutgoingView({ outgoing: { body, failure }, onRetry, onEdit }: OutgoingProps) {
  const actions = (
    <>
      <Button onClick={() => onEdit(body.input)}>Edit</Button>
      <Button onClick={onRetry}>Retry</Button>
    </>
  );
  return (
    <article class="turn stack" aria-busy={!failure}>
      <Said text={body.input} />
      {failure ? (
        <Notice title="Not sent" actions={actions}>
          {describe(failure)}
        </Notice>
      ) : body.steer ? (
        <p class="steering muted">The model will read this before its next step.</p>
      ) : (
        <Working />
      )}
    </article>
  );
}
