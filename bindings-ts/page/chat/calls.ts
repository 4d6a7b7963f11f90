/** One call of a chat, and where it stands. */

import type { Approval, Envelope, SideEffect } from "../../src/client/index.ts";

export interface Call {
  kind: "call";
  callId: string;
  name: string;
  /** As the model wrote it. */
  input: unknown;
  sideEffect?: SideEffect;
  /** While the call waits, this says so. */
  result?: Envelope;
  /** The latest report of its handler. */
  progress?: string;
  approval?: Approval;
  /** The id of its approval or of its deferred execution, if it has had to wait. */
  waitId?: string;
  /** The invocation whose cancellation ends its wait. A fork has none, and nor has a turn that ran on. */
  invocationId?: string;
  /** This chat is a fork, and the wait is its original's to end. */
  isForked?: boolean;
  /** The model has made the call again and got the same approval, so the result goes to that one. */
  isRepeated?: boolean;
}

export interface Question {
  question: string;
  choices: string[];
}

export function isFinal(result: Envelope | null | undefined): boolean {
  return result?.status === "ok" || result?.status === "error";
}

/** Whether it has had to wait, and this chat has still to hear its result. */
export function isOpen(call: Call): boolean {
  return call.waitId !== undefined && !isFinal(call.result) && !call.isForked && !call.isRepeated;
}

export function isGranted({ approval }: Call): boolean {
  return approval?.status === "approved" || approval?.status === "consumed";
}

/** What it asks, if it is a call of `user.ask` that has reached the user. */
export function questionOf(call: Call): Question | undefined {
  const { name, input, waitId, approval } = call;
  const { question, choices } = Object(approval?.correctedInput ?? input) as Record<string, unknown>;
  const isAsked = waitId !== undefined && (!approval || isGranted(call));
  if (name !== "user_ask" || !isAsked || typeof question !== "string") return undefined;
  return { question, choices: Array.isArray(choices) ? choices.filter((choice) => typeof choice === "string") : [] };
}
