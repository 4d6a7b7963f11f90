/** Folds a session's events into turns. What an event leaves alone keeps its identity. */

import type { Attachment, Envelope, FinishReason, Review, SessionEvent, TurnFailure, TurnStatus } from "../../src/client/index.ts";
import { parseExactly } from "../state/json.ts";
import { isOpen, type Call } from "./calls.ts";

export type Part =
  | { kind: "text" | "reasoning"; text: string }
  | Call
  | { kind: "steer"; input: string; attachments?: Attachment[] }
  | { kind: "omitted"; message: string }
  | { kind: "compacted" }
  /** The model is told of a call that the chat had moved on from. */
  | { kind: "late"; capabilityId: string };

export interface Turn {
  id: string;
  invocationId?: string;
  /** Empty in a turn that goes on after a wait. */
  input: string;
  attachments?: Attachment[];
  parts: readonly Part[];
  status: "running" | TurnStatus;
  /** It ended with a call open. */
  hasWaited?: boolean;
  /** Why its step is being tried again, until the next attempt gives something. */
  retry?: { error: TurnFailure; waitMs: number };
  /** Says so, if its answer was or may have been cut. */
  warning?: string;
  error?: TurnFailure;
}

type Turns = readonly Turn[];
type EventOf<Type> = Extract<SessionEvent, { type: Type }>;

export function reduce(turns: Turns, event: SessionEvent): Turns {
  switch (event.type) {
    case "turn.started": {
      const { turnId: id, invocationId, input, attachments } = event;
      return [...turns, { id, invocationId, input, attachments, parts: [], status: "running" }];
    }
    case "turn.finished":
      return finish(turns, event);
    case "call.progress":
      return report(turns, event);
    case "approval.requested":
      return addToTurn(changeWait(turns, event.approvalId, (call) => ({ ...call, isRepeated: true })), event);
    case "approval.decided":
      return changeWait(turns, event.approvalId, (call) => reviewed(call, event, null));
    case "approval.resolved":
      return resolve(changeWait(turns, event.approvalId, (call) => reviewed(call, event, event.outcome)), event.approvalId, event);
    case "call.resolved":
      return resolve(turns, event.executionId, event);
    case "wait.forked":
      return changeWait(turns, event.id, (call) => ({ ...call, isForked: true, invocationId: undefined }));
    default:
      return addToTurn(turns, event);
  }
}

/** The calls of these turns that wait, or run after a wait, oldest first. */
export function openCalls(turns: Turns): Call[] {
  return turns.flatMap(({ parts }) => parts.filter((part): part is Call => part.kind === "call" && isOpen(part)));
}

/** What the user sent last. */
export function lastMessage(turns: Turns): string | undefined {
  const said = ({ input, parts }: Turn) => [input, ...parts.map((part) => (part.kind === "steer" ? part.input : ""))];
  return turns.flatMap(said).findLast(Boolean);
}

/** What to send after a turn has failed. To ask again for what was done in part would ask for it twice. */
export function retryInput({ input, parts }: Turn): string {
  const hasActed = ({ waitId, sideEffect = "none" }: Call) => waitId !== undefined || !["none", "read"].includes(sideEffect);
  return input && !parts.some((part) => part.kind === "steer" || (part.kind === "call" && hasActed(part))) ? input : "Go on.";
}

function warningOf(reason: FinishReason | undefined): string | undefined {
  if (reason === undefined || ["stop", "tool_calls", "waiting", "stopped"].includes(reason)) return undefined;
  if (reason === "length") return "The answer was cut off at the model’s output limit.";
  if (reason === "content_filter") return "The answer was cut off by the provider’s filter.";
  if (reason === "refusal") return "The model refused to answer.";
  return "The answer may be cut: the provider did not say it was whole.";
}

function finish(turns: Turns, { turnId, status, finishReason, waitingFor = [], error }: EventOf<"turn.finished">): Turns {
  const index = turns.findLastIndex(({ id }) => id === turnId);
  const turn = turns[index];
  if (!turn) return turns;
  const ended = { ...turn, status, hasWaited: waitingFor.length > 0, retry: undefined, warning: warningOf(finishReason), error };
  const offerToWithdraw = (call: Call) => ({ ...call, invocationId: turn.invocationId });
  return waitingFor.reduce<Turns>((all, { id }) => changeWait(all, id, offerToWithdraw), turns.with(index, ended));
}

function addToTurn(turns: Turns, event: SessionEvent): Turns {
  // The calls behind a wait that expires or is withdrawn end outside any turn, and belong to the last.
  const index = turns.findLastIndex(({ id }) => id === event.turnId);
  const turn = turns.at(index);
  const parts = turn && reduceParts(turn.parts, event);
  if (!turn || !parts || parts === turn.parts) return turns;
  const retry = event.type === "discard" && event.error ? { error: event.error, waitMs: event.waitMs ?? 0 } : undefined;
  return turns.with(index, { ...turn, parts, retry });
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
    case "turn.steered":
      return [...parts, { kind: "steer", input: event.input, ...(event.attachments && { attachments: event.attachments }) }];
    case "attachments.omitted":
      return [...parts, { kind: "omitted", message: event.message }];
    case "compacted":
      return [...parts, { kind: "compacted" }];
    case "call.started": {
      const { callId, name, sideEffect } = event;
      return [...parts, { kind: "call", callId, name, input: parse(event.arguments), sideEffect }];
    }
    case "approval.requested":
      return changeCall(parts, event.callId, (call) => ({ ...call, approval: event.approval, waitId: event.approvalId }));
    case "call.finished": {
      const { result } = event;
      const deferral = result.status === "deferred" && { waitId: result.executionId };
      return changeCall(parts, event.callId, (call) => ({ ...deferral, ...call, result }));
    }
    default:
      return parts;
  }
}

/** A call that waited behind another keeps its id in the next turn, where the model may use that again. */
function changeCall(parts: readonly Part[], callId: string, update: (call: Call) => Call): readonly Part[] {
  const index = parts.findLastIndex((part) => part.kind === "call" && part.callId === callId);
  const call = parts[index];
  return call?.kind === "call" ? parts.with(index, update(call)) : parts;
}

/** Changes each call that has this wait, in whichever turn it was made. */
function changeWait(turns: Turns, waitId: string, update: (call: Call) => Call): Turns {
  const waits = (part: Part): part is Call => part.kind === "call" && part.waitId === waitId;
  return turns.map((turn) =>
    turn.parts.some(waits) ? { ...turn, parts: turn.parts.map((part) => (waits(part) ? update(part) : part)) } : turn,
  );
}

function report(turns: Turns, { turnId, callId, message }: EventOf<"call.progress">): Turns {
  const index = turns.findLastIndex(({ id }) => id === turnId);
  const turn = turns[index];
  const call = turn?.parts.findLast((part): part is Call => part.kind === "call" && part.callId === callId);
  if (!turn || !call) return turns;
  const update = (each: Call) => ({ ...each, progress: message });
  if (call.waitId !== undefined) return changeWait(turns, call.waitId, update);
  return turns.with(index, { ...turn, parts: changeCall(turn.parts, callId, update) });
}

function reviewed(call: Call, { status, approver, comment, correctedInput }: Review, outcome: Envelope | null): Call {
  // A session's inbox may pass a decision on after the approval has ended.
  if (!call.approval || call.approval.outcome) return call;
  const approval = { ...call.approval, status, approver: approver ?? null, comment: comment ?? null, correctedInput, outcome };
  return { ...call, approval };
}

/** Puts the result on the call that waited for it. If that is far above, the turn that tells the model says so. */
function resolve(turns: Turns, waitId: string, event: EventOf<"approval.resolved" | "call.resolved">): Turns {
  const { turnId, capabilityId, outcome } = event;
  const settled = changeWait(turns, waitId, (call) => ({ ...call, result: outcome }));
  const [before, turn] = [settled.at(-2), settled.at(-1)];
  const isNear = before?.parts.some((part) => part.kind === "call" && part.waitId === waitId);
  if (turn?.id !== turnId || turn.input || isNear) return settled;
  return settled.with(-1, { ...turn, parts: [...turn.parts, { kind: "late", capabilityId }] });
}

/** A model can write arguments that are not JSON. Those are shown as written. */
function parse(json: string): unknown {
  try {
    return parseExactly(json || "{}");
  } catch {
    return json;
  }
}
