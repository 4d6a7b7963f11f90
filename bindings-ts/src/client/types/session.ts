import type { ActorRef } from "./actor.ts";
import type { Attachment, Upload } from "./attachment.ts";
import type { Approval, ApprovalStatus, Envelope, SideEffect } from "./capability.ts";

export interface Route {
  provider: string;
  model: string;
}

export interface Invocation {
  input: string;
  /** Images and PDFs. With any, `input` may be empty. */
  attachments?: Upload[];
  /** One that is missing or unknown starts a session. */
  sessionId?: string;
  /** By default the host's default, whichever model answered before. */
  route?: Route;
  /** Joins the session's running turn before its next step, and gets that turn's reply. With none running, it is an ordinary turn. */
  steer?: boolean;
  /** The only tools that the model may use, by id or tool name. An empty list leaves it none. */
  tools?: string[];
  /** A JSON Schema that the job's last answer must fit. The reply then has `output`. */
  outputSchema?: object;
}

/**
 * After `length`, `content_filter` and `stopped` the answer is cut, and after `unknown` it may be.
 * After `waiting` a call is open, and the job goes on in another turn.
 */
export type FinishReason = "stop" | "tool_calls" | "waiting" | "length" | "content_filter" | "refusal" | "stopped" | "unknown";

/** Something that an open call waits for. */
export interface Wait {
  kind: "approval" | "result";
  /** The approval's id, or for a result the execution's. */
  id: string;
  callId: string;
  /** True if `invoke` goes on waiting too. */
  waitedThrough?: boolean;
}

/** One model got a note in place of some attachments. The session keeps them. */
export interface Omission {
  attachments: Attachment[];
  route: Route;
  reason: "text_only" | "refused" | "no_room" | "missing";
  /** All of this in a sentence for the user. */
  message: string;
}

/** Tokens. A part of `input` or `output` is left out if it is zero. */
export interface Usage {
  input: number;
  output: number;
  /** The part of `input` that came from the provider's cache. */
  cacheRead?: number;
  /** The part of `input` that was written to the provider's cache. */
  cacheWrite?: number;
  /** The part of `output` that was reasoning. */
  reasoning?: number;
}

export interface Reply<Output = unknown> {
  invocationId: string;
  sessionId: string;
  turnId: string;
  steps: number;
  finishReason: FinishReason;
  /** Present if `finishReason` is `waiting`. */
  waitingFor?: Wait[];
  /** The attachments that the model was first not shown in this turn, which the user should be told. */
  omissions?: Omission[];
  /** Tokens, summed over the steps. */
  usage: Usage;
  /** The model that gave the last answer, which may be a fallback. */
  route?: Route;
  message: AssistantMessage;
  /** The answer as a value, if the job has an `outputSchema` and is not waiting. */
  output?: Output;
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
  /** Leads to the turns before these, if a `limit` left some out. */
  nextCursor?: string;
}

/** Where an approval stands, and who decided it. */
export interface Review {
  approvalId: string;
  status: ApprovalStatus;
  approver?: ActorRef;
  comment?: string;
  /** What runs in place of the model's input. */
  correctedInput?: unknown;
}

/** How an approval ended. One that was withdrawn is `expired`, and its outcome is `CANCELLED`. */
export interface Resolution extends Review {
  capabilityId: string;
  callId?: string;
  outcome: Envelope;
}

/** How a deferred call ended. */
export interface DeferredResult {
  executionId: string;
  capabilityId: string;
  callId: string | null;
  outcome: Envelope;
}

export type TranscriptItem = { turnId: string; at: string } & (
  | { role: "user"; content: string; attachments?: Attachment[]; route?: Route }
  | (AssistantMessage & { finishReason?: FinishReason })
  | { role: "tool"; callId: string; result: Envelope | string; attachments?: Attachment[] }
  | ({ role: "approval" } & Resolution)
  | ({ role: "result" } & DeferredResult)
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

export interface TurnFailure {
  code: string;
  message: string;
}

/** A later host may send other types, so ignore those that you do not know. */
export type SessionEvent = {
  /** Pass it as `after` to go on from here. A `call.progress` is not stored, and has that of the event before it. */
  eventId: string;
  /** What happens between turns, such as a decision or an expiry, has an id that is no turn's. */
  turnId: string;
} & (
  | { type: "turn.started"; input: string; attachments?: Attachment[]; invocationId?: string }
  | { type: "turn.steered"; input: string; attachments?: Attachment[]; invocationId: string }
  | { type: "text"; delta: string }
  | { type: "reasoning"; delta: string }
  | { type: "discard"; error?: TurnFailure; waitMs?: number }
  | ({ type: "call.started" } & StartedCall)
  | { type: "call.progress"; callId: string; message: string }
  | { type: "call.finished"; callId: string; result: Envelope }
  | ({ type: "call.resolved" } & DeferredResult)
  | { type: "approval.requested"; callId: string; approvalId: string; approval: Approval }
  | ({ type: "approval.decided" } & Review)
  | ({ type: "approval.resolved" } & Resolution)
  | { type: "wait.forked"; id: string }
  | ({ type: "attachments.omitted" } & Omission)
  | { type: "compacted" }
  | { type: "plugin"; name: string; data: unknown }
  | {
      type: "turn.finished";
      status: TurnStatus;
      finishReason?: FinishReason;
      waitingFor?: Wait[];
      usage?: Usage;
      route?: Route;
      error?: TurnFailure;
    }
);
