/** Folds a session's events into turns. What an event leaves alone keeps its identity. */

import type { Approval, Envelope, FinishReason, Resolution, SessionEvent, SideEffect, TurnStatus } from "../../src/client/index.ts";
import { parseExactly } from "../state/json.ts";

export interface Call {
  kind: "call";
  callId: string;
  name: string;
  input: unknown;
  sideEffect?: SideEffect;
  result?: Envelope;
}

export type Part =
  | { kind: "text" | "reasoning"; text: string }
  | Call
  | { kind: "compacted" }
  | { kind: "approval"; approval: Approval; call: Call };

export interface Turn {
  id: string;
  invocationId?: string;
  /** Empty in the turn that follows an approval. */
  input: string;
  parts: readonly Part[];
  status: "running" | TurnStatus;
  /** Says so, if its answer was or may have been cut. */
  warning?: string;
  error?: { code: string; message: string };
}

function warningOf(reason: FinishReason | undefined): string | undefined {
  if (reason === undefined || reason === "stop" || reason === "tool_calls") return undefined;
  if (reason === "length") return "The answer was cut off at the model’s output limit.";
  if (reason === "content_filter") return "The answer was cut off by the provider’s filter.";
  return "The answer may be cut: the provider did not say it was whole.";
}

export function reduce(turns: readonly Turn[], event: SessionEvent): readonly Turn[] {
  if (event.type === "turn.started") {
    const { turnId: id, invocationId, input } = event;
    return [...turns, { id, invocationId, input, parts: [], status: "running" }];
  }
  if (event.type === "approval.resolved") return resolve(turns, event);
  return change(turns, event.turnId, (turn) =>
    event.type === "turn.finished"
      ? { ...turn, status: event.status, warning: warningOf(event.finishReason), error: event.error }
      : { ...turn, parts: reduceParts(turn.parts, event) },
  );
}

/** What to send after a turn has failed. To ask again for what was done in part would ask for it twice. */
export function retryInput({ input, parts }: Turn): string {
  const writes = (part: Part) => part.kind === "call" && part.sideEffect && !["none", "read"].includes(part.sideEffect);
  return input && !parts.some((part) => part.kind === "approval" || writes(part)) ? input : "Go on.";
}

function change(turns: readonly Turn[], id: string, update: (turn: Turn) => Turn): readonly Turn[] {
  const index = turns.findLastIndex((turn) => turn.id === id);
  const turn = turns[index];
  return turn ? turns.with(index, update(turn)) : turns;
}

function reduceParts(parts: readonly Part[], event: SessionEvent): readonly Part[] {
  switch (event.type) {
    case "text":
    case "reasoning": {
      const last = parts.at(-1);
      return last?.kind === event.type
        ? parts.with(-1, { kind: event.type, text: last.text + event.delta })
        : [...parts, { kind: event.type, text: event.delta }];
    }
    case "discard":
      // Every earlier step of the turn ended in a call.
      return parts.slice(0, parts.findLastIndex((part) => !("text" in part)) + 1);
    case "compacted":
      return [...parts, { kind: "compacted" }];
    case "call.started": {
      const { callId, name, sideEffect } = event;
      return [...parts, { kind: "call", callId, name, input: parse(event.arguments), sideEffect }];
    }
    case "call.finished":
      return parts.map((part) => (isCall(part, event.callId) ? { ...part, result: event.result } : part));
    case "approval.requested":
      return parts.map((part) =>
        isCall(part, event.callId) ? { kind: "approval", approval: event.approval, call: part } : part,
      );
    default:
      return parts;
  }
}

/** Settles the approval's card. If its call ran, the result opens the turn that reports it. */
function resolve(turns: readonly Turn[], event: Resolution & { turnId: string }): readonly Turn[] {
  const { approvalId, status, comment = null, outcome } = event;
  let call: Call = { kind: "call", callId: approvalId, name: event.capabilityId, input: null };
  const settled = turns.map((turn) => {
    const index = turn.parts.findIndex((part) => part.kind === "approval" && part.approval.id === approvalId);
    const part = turn.parts[index];
    if (part?.kind !== "approval") return turn;
    call = part.call;
    const approval = { ...part.approval, status, comment, outcome };
    return { ...turn, parts: turn.parts.with(index, { ...part, approval }) };
  });
  if (status !== "consumed") return settled;
  // The call's own id belongs to an earlier turn, so the model may use it again in this one.
  const result = { ...call, callId: approvalId, result: outcome };
  return change(settled, event.turnId, (turn) => ({ ...turn, parts: [...turn.parts, result] }));
}

function isCall(part: Part, callId: string): part is Call {
  return part.kind === "call" && part.callId === callId;
}

/** A model can write arguments that are not JSON. Those are shown as written. */
function parse(json: string): unknown {
  try {
    return parseExactly(json || "{}");
  } catch {
    return json;
  }
}
