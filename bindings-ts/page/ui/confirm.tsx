import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../state/action.ts";
import { Button, Notice } from "./states.tsx";
import { SteadyButton } from "./steady-button.tsx";

interface ConfirmProps {
  title: string;
  verb: string;
  /** If it fails, the dialog stays open and says why. */
  action: () => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

/** Asks before something that cannot be undone. */
export function Confirm({ title, verb, action, onClose, children }: ConfirmProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const { isBusy, problem, run } = useAction({ once: true });
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function confirm() {
    await action();
    dialog.current?.close();
  }

  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <div class="stack">
        <h2 id={titleId}>{title}</h2>
        <p class="muted">{children}</p>
        {problem && <Notice>{problem}</Notice>}
        <div class="row">
          <Button class="push" onClick={() => dialog.current?.close()}>
            Cancel
          </Button>
          <SteadyButton class="danger" blocked={isBusy} onClick={() => run(confirm)}>
            {verb}
          </SteadyButton>
        </div>
      </div>
    </dialog>
  );
}
