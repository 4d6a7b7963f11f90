import { useState } from "preact/hooks";
import { describe } from "./api.ts";

interface ActionOptions {
  /** It stays busy after it has succeeded, since its button is about to go. */
  once?: boolean;
  explain?: (error: unknown) => string;
}

/** The state of a button, or of a group of which one acts at a time: what is under way, and why it last failed. */
export function useAction({ once = false, explain = describe }: ActionOptions = {}) {
  const [running, setRunning] = useState<string>();
  const [problem, setProblem] = useState<string>();
  const isBusy = running !== undefined;

  /** `name` tells the buttons of a group apart. */
  async function run(action: () => Promise<unknown>, name = ""): Promise<void> {
    if (isBusy) return;
    setRunning(name);
    setProblem(undefined);
    try {
      await action();
      if (!once) setRunning(undefined);
    } catch (error) {
      setRunning(undefined);
      setProblem(explain(error));
    }
  }

  return { isBusy, running, problem, run };
}
