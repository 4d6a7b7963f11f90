import type { Approval, ApprovalStatus, Envelope, SideEffect } from "./capability.ts";

export interface Route {
  provider: string;
  model: string;
}

export interface Invocation {
  input: string;
  /** One that is missing or unknown starts a session. */
  sessionId?: string;
  /** By default the host's default, whichever model answered before. */
  route?: Route;
}

/** After `length` and `content_filter` the answer is cut, and after `unknown` it may be. */
export type FinishReason = "stop" | "tool_calls" | "length" | "content_filter" | "unknown";

export interface Reply {
  invocationId: string;
  sessionId: string;
  turnId: string;
  steps: number;
  finishReason: FinishReason;
  /** Tokens, summed over the steps. */
  usage: { input: number; output: number };
  message: AssistantMessage;
}

export interface AssistantMessage {
  role: "assistant";
  content: string;
  reasoning?: string;
  calls?: { id: string; name: string; arguments: string }[];
}

export interface Model {
  id: string;
  object: "model";
  created: number;
  owned_by: string;
}

export interface SessionSummary {
  sessionId: string;
  /** The start of the first message. It may be empty. */
  title: string;
  createdAt: string;
  updatedAt: string;
}

export interface Session {
  sessionId: string;
  transcript: TranscriptItem[];
}

export interface Resolution {
  approvalId: string;
  capabilityId: string;
  status: ApprovalStatus;
  comment?: string;
  outcome: Envelope;
}

export type TranscriptItem = { turnId: string; at: string } & (
  | { role: "user"; content: string; route?: Route }
  | (AssistantMessage & { finishReason?: FinishReason })
  | { role: "tool"; callId: string; result: Envelope | string }
  | ({ role: "approval" } & Resolution)
);

export interface StartedCall {
  /** Unique in its turn. */
  callId: string;
  /** The tool's name as the model gave it, not the capability's id. */
  name: string;
  /** As the model wrote them, so perhaps not valid JSON. */
  arguments: string;
  /** Absent if no handler will run. */
  sideEffect?: SideEffect;
}

export type TurnStatus = "completed" | "cancelled" | "failed";

/** A later host may send other types, so ignore those that you do not know. */
export type SessionEvent = {
  /** Pass it as `after` to go on from here. */
  eventId: string;
  turnId: string;
} & (
  | { type: "turn.started"; input: string; invocationId?: string }
  | { type: "text"; delta: string }
  | { type: "reasoning"; delta: string }
  | { type: "discard" }
  | ({ type: "call.started" } & StartedCall)
  | { type: "call.finished"; callId: string; result: Envelope }
  | { type: "approval.requested"; callId: string; approvalId: string; approval: Approval }
  | ({ type: "approval.resolved" } & Resolution)
  | { type: "compacted" }
  | { type: "turn.finished"; status: TurnStatus; finishReason?: FinishReason; error?: { code: string; message: string } }
);
