import type { ActorRef } from "./actor.ts";
import type { Attachment, Upload } from "./attachment.ts";

export type Surface = "agent" | "mcp" | "direct" | "workflow";
export type SideEffect = "none" | "read" | "write" | "destructive" | "external";
export type Risk = "low" | "medium" | "high" | "critical";

export interface Capability {
  id: string;
  /** The id as a model sees it. */
  toolName: string;
  description: string;
  inputSchema: Record<string, unknown>;
  outputSchema?: Record<string, unknown> | boolean;
  expose: Surface[];
  sideEffect: SideEffect;
  risk: Risk;
  tags: string[];
  timeoutMs: number;
  idempotent: boolean;
  approval?: { required: true; type: string; expiresInMs: number };
  /** Where this is false, some inputs may still need approval. */
  requiresApproval: boolean;
}

/** How a call ended, or what it waits for. */
export type Envelope<Data = unknown> =
  | { status: "ok"; data: Data; attachments?: Attachment[] }
  | { status: "approval-required"; approvalId: string; message: string }
  | { status: "deferred"; executionId: string; message: string }
  | { status: "error"; error: CallError };

/** The result of a deferred call: its output, or why it failed. */
export type GivenResult<Data = unknown> = { data: Data; attachments?: Upload[] } | { error: string | { message: string } };

export interface CallError {
  code: string;
  message: string;
  retryable: boolean;
  /** True if the call's side effects may have happened all the same. */
  inDoubt?: boolean;
  details: { path: string; message: string }[];
}

export type ApprovalStatus = "pending" | "approved" | "rejected" | "expired" | "consumed";

export interface Approval {
  id: string;
  status: ApprovalStatus;
  capabilityId: string;
  /** As it was asked for. */
  input: unknown;
  /** What runs in its place, if the approver corrected it. */
  correctedInput?: unknown;
  /** What the call would do, as plain text such as a diff. */
  preview?: string;
  requester: ActorRef;
  surface: Surface;
  sessionId: string | null;
  types: string[];
  reasons: string[];
  approver: ActorRef | null;
  comment: string | null;
  outcome: Envelope | null;
  /** Whether it is pending and the caller has the right. Absent in a session's events. */
  mayDecide?: boolean;
  /** Whether the caller's decision may carry an `input`. Absent in a session's events. */
  mayEdit?: boolean;
  createdAt: string;
  expiresAt: string;
}

export interface Decision {
  decision: "approve" | "reject";
  comment?: string;
  /** Approves the call with this input in place of its own, where the approval has `mayEdit`. */
  input?: unknown;
}

export interface AuditRecord {
  type: string;
  at: string;
  executionId: string;
  capabilityId?: string;
  actor: ActorRef;
  surface: Surface;
  sessionId?: string;
  revision?: string;
  inputHash?: string;
  approvalId?: string;
  approver?: string;
  code?: string;
  reason?: string;
  policies?: PolicyVerdict[];
  durationMicros?: number;
  count?: number;
  owner?: string;
}

export interface PolicyVerdict {
  name: string;
  phase: "discovery" | "invocation" | "execution";
  decision: "allow" | "require-approval" | "hide" | "deny" | "failed";
}
