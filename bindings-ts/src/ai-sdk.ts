/** A host's capabilities as tools of the Vercel AI SDK. Your model chooses; the host governs. */

import { dynamicTool, jsonSchema, type ToolSet } from "ai";
import { HarnessError, type Capability, type Client, type Envelope } from "./client/index.ts";
import { randomId } from "./id.ts";
import { backOff } from "./time.ts";

export interface ToolOptions {
  /** Narrows which capabilities are offered. */
  filter?: (capability: Capability) => boolean;
  /**
   * Also offers `high` and `critical` capabilities that change something and may run with no
   * approval. The host takes these calls for the client's own, so its rule for a model's does not apply.
   */
  allowHighRisk?: boolean;
  /**
   * A call's idempotency key. By default it is random, since some providers reuse their call ids.
   * Derive it from a run's own id to make that run safe to replay.
   */
  idempotencyKey?: (call: { toolCallId: string; capability: Capability }) => string;
  signal?: AbortSignal;
}

const RETRIES = 2;

const OUTCOME_UNKNOWN: Envelope = {
  status: "error",
  error: {
    code: "OUTCOME_UNKNOWN",
    message: "The host's answer was lost, so the call may or may not have run. Do not repeat it: check first, or ask the user.",
    retryable: false,
    details: [],
  },
};

/**
 * The capabilities on the surface `direct`, by tool name, for `generateText` or `streamText`.
 *
 * A tool's output is the call's envelope, so the model reads of a refusal, or of an approval that
 * a person must give, and can say so. The host checks the input against its schema.
 */
export async function harnessTools(client: Client, options: ToolOptions = {}): Promise<ToolSet> {
  const { filter = () => true, allowHighRisk = false, idempotencyKey = randomId, signal } = options;
  const capabilities: Capability[] = [];
  for await (const capability of client.capabilities.all({ surface: "direct", signal })) {
    if ((allowHighRisk || !isUnguardedRisk(capability)) && filter(capability)) capabilities.push(capability);
  }
  const toolOf = (capability: Capability) =>
    dynamicTool({
      description: capability.description,
      inputSchema: jsonSchema(capability.inputSchema),
      execute: (input, { toolCallId, abortSignal }) =>
        call(client, capability.id, input, idempotencyKey({ toolCallId, capability }), abortSignal),
    });
  return Object.fromEntries(capabilities.map((each) => [each.toolName, toolOf(each)]));
}

function isUnguardedRisk({ risk, sideEffect, requiresApproval }: Capability): boolean {
  const onlyReads = sideEffect === "none" || sideEffect === "read";
  return (risk === "high" || risk === "critical") && !onlyReads && !requiresApproval;
}

/** Asks again for an answer that was lost. Left to the model, that would be a second call with a new key. */
async function call(
  client: Client,
  id: string,
  input: unknown,
  idempotencyKey: string,
  signal = new AbortController().signal,
): Promise<Envelope> {
  for (let failures = 0; ; failures++) {
    try {
      return await client.capabilities.call(id, input, { idempotencyKey, signal });
    } catch (error) {
      if (!isAnswerLost(error)) throw error;
      if (failures === RETRIES) return OUTCOME_UNKNOWN;
      await backOff(failures, signal);
    }
  }
}

/** A 5xx that is no envelope comes from a proxy, or from a host that could not finish the request. */
function isAnswerLost(error: unknown): boolean {
  return error instanceof HarnessError && (error.code === "UNREACHABLE" || error.status >= 500);
}
