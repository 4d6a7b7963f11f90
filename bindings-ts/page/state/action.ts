import { useState } from "preact/hooks";
import { describe } from "./api.ts";

interface ActionOptions {
  /** It stays busy after it has succeeded, since its button is about to go. */
  once?: boolean;
  explain?: (error: unknown) => string;
}

/** The state of what a button does: whether that is under way, and why it last failed. */
export function useAction({ once = false, explain = describe }: ActionOptions = {}) {
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<string>();

  async function run(action: () => Promise<unknown>): Promise<void> {
    if (isBusy) return;
    setBusy(true);
    setProblem(undefined);
    try {
      await action();
      setBusy(once);
    } catch (error) {
      setBusy(false);
      setProblem(explain(error));
    }
  }

  return { isBusy, problem, run };
}
