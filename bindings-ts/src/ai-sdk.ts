/** A host's capabilities as tools of the Vercel AI SDK. Your model chooses; the host governs. */

import { dynamicTool, jsonSchema, type JSONValue, type ToolSet } from "ai";
import { HarnessError, type CallError, type Capability, type Client, type Envelope } from "./client/index.ts";
import { randomId } from "./id.ts";
import { backOff } from "./time.ts";

export interface ToolOptions {
  /** Narrows which capabilities are offered. */
  filter?: (capability: Capability) => boolean;
  /**
   * Also offers what would run with no approval although it is a `high` or `critical` change, or
   * although the host's own model would have to ask. The host takes these calls for the client's own.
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

const ROUNDED = "The call did not run: an integer beyond 2^53 cannot be passed exactly. If the schema allows, send it as a string.";
const ANSWER_LOST = "The host's answer was lost, so the call may or may not have run. Do not repeat it: check first, or ask the user.";

/**
 * The capabilities on the surface `direct`, by tool name, for `generateText` or `streamText`.
 *
 * A tool's output is the call's envelope, so the model reads of a refusal, of an approval that a
 * person must give or of a result that comes later, and can say so. The host checks the input against its schema.
 */
export async function harnessTools(client: Client, options: ToolOptions = {}): Promise<ToolSet> {
  const { filter = () => true, allowHighRisk = false, idempotencyKey = randomId, signal } = options;
  const list = (surface: "direct" | "agent") => collect(client.capabilities.all({ surface, signal }));
  const [direct, forModels] = await Promise.all([list("direct"), list("agent")]);
  const capabilities = direct.filter((capability) => {
    // The host's rules for its own model show in what it would offer that model.
    const ruled = capability.expose.includes("agent") ? forModels.find(({ id }) => id === capability.id) : capability;
    if (!ruled) return false;
    const skipsApproval = !capability.requiresApproval && (ruled.requiresApproval || isHighRisk(capability));
    return (allowHighRisk || !skipsApproval) && filter(capability);
  });
  const toolOf = (capability: Capability) =>
    dynamicTool({
      description: capability.description,
      inputSchema: jsonSchema(capability.inputSchema),
      execute: (input, { toolCallId, abortSignal }) =>
        call(client, capability.id, input, idempotencyKey({ toolCallId, capability }), abortSignal),
      toModelOutput: ({ output }) => forModel(output as Envelope),
    });
  return Object.fromEntries(capabilities.map((each) => [each.toolName, toolOf(each)]));
}

/** Images and PDFs go beside the envelope, or the model would read their Base64 as text. */
function forModel(envelope: Envelope) {
  if (envelope.status !== "ok" || !envelope.attachments) return { type: "json" as const, value: envelope as unknown as JSONValue };
  const { attachments, ...rest } = envelope;
  const files = attachments.map(({ data = "", mediaType, name }) => ({
    type: "file" as const,
    data: { type: "data" as const, data },
    mediaType,
    filename: name,
  }));
  return { type: "content" as const, value: [{ type: "text" as const, text: JSON.stringify(rest) }, ...files] };
}

async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

function isHighRisk({ risk, sideEffect }: Capability): boolean {
  const onlyReads = sideEffect === "none" || sideEffect === "read";
  return (risk === "high" || risk === "critical") && !onlyReads;
}

/** Whether it holds a 64-bit integer that the SDK may have rounded when it parsed the model's call. */
function isRounded(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 64;
  return typeof value === "object" && value !== null && Object.values(value).some(isRounded);
}

function failure(code: CallError["code"], message: string): Envelope {
  const doubt = code === "OUTCOME_UNKNOWN" && { inDoubt: true };
  return { status: "error", error: { code, message, retryable: false, ...doubt, details: [] } };
}

/** Asks again for an answer that was lost. Left to the model, that would be a second call with a new key. */
async function call(
  client: Client,
  id: string,
  input: unknown,
  idempotencyKey: string,
  signal = new AbortController().signal,
): Promise<Envelope> {
  if (isRounded(input)) return failure("INPUT_INVALID", ROUNDED);
  for (let failures = 0; ; failures++) {
    try {
      return await client.capabilities.call(id, input, { idempotencyKey, signal });
    } catch (error) {
      if (!isAnswerLost(error)) throw error;
      if (failures === RETRIES) return failure("OUTCOME_UNKNOWN", ANSWER_LOST);
      await backOff(failures, signal);
    }
  }
}

/** A 5xx that is no envelope comes from a proxy, or from a host that could not finish the request. */
function isAnswerLost(error: unknown): boolean {
  return error instanceof HarnessError && (error.code === "UNREACHABLE" || error.status >= 500);
}
