import { useAction } from "../state/action.ts";
import { api } from "../state/api.ts";
import { Icon } from "../ui/icon.tsx";
import { Notice } from "../ui/states.tsx";
import { SteadyButton } from "../ui/steady-button.tsx";
import type { Call } from "./calls.ts";
import { focusComposer } from "./composer.tsx";

interface WaitBarProps {
  call: Call;
  verb: "Withdraw" | "Stop";
  text: string;
}

/** The foot of an open call's card: how it stands, and a button that ends it. */
export function WaitBar({ call: { invocationId, isForked }, verb, text }: WaitBarProps) {
  const { isBusy, problem, run } = useAction({ once: true });

  function end(id: string) {
    // The button is about to go, and the keyboard's place would go with it.
    focusComposer();
    void run(() => api.cancel(id));
  }

  return (
    <div class="card-foot stack">
      <div class="row">
        <p dir="auto">{isForked ? "It belongs to the chat that this one was forked from." : text}</p>
        {invocationId !== undefined && (
          <SteadyButton meaning={verb} blocked={isBusy} onClick={() => end(invocationId)}>
            {isBusy && <Icon name="spinner" />}
            {verb}
          </SteadyButton>
        )}
      </div>
      {problem && <Notice title={verb === "Stop" ? "It could not be stopped" : "It could not be withdrawn"}>{problem}</Notice>}
    </div>
  );
}
