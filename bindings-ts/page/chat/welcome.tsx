import type { Route } from "../../src/client/index.ts";
import { online } from "../state/environment.ts";
import { models, offerOf } from "./models.ts";

const FIRST_CALL = '/call echo {"text":"hi"}';

export function Welcome({ route, onSend }: { route: Route | undefined; onSend: (input: string) => void }) {
  // Waiting for the models saves a flash of the wrong greeting.
  if (!models.data.value && !models.error.value) return null;
  if (offerOf(route)?.id !== "offline") {
    return (
      <div class="welcome stack">
        <h2>What shall we work on?</h2>
        <p>You will see each tool that the agent calls, and be asked where a call needs approval.</p>
      </div>
    );
  }
  return (
    <div class="welcome stack">
      <h2>{online.value ? "Harness is running" : "Waiting for the host"}</h2>
      <p>No model is set up yet, so a stand-in answers. It cannot think, but it can call a tool:</p>
      <button type="button" onClick={() => onSend(FIRST_CALL)}>
        <code>{FIRST_CALL}</code>
      </button>
      <small>
        For a real model, start the host with <code>DEEPSEEK_API_KEY</code> set, or with <code>--base-url</code> and{" "}
        <code>--model</code>.
      </small>
    </div>
  );
}
