/** What a provider's response says, as the official SDKs read it. Nothing here comes from Harness's adapters. */

import Anthropic from "@anthropic-ai/sdk";
import { ApiError, GoogleGenAI } from "@google/genai";
import OpenAI from "openai";

export interface Recorded {
  status: number;
  contentType: string;
  body: string;
}

export interface Answer {
  text: string;
  reasoning: string;
  calls: { name: string; arguments: unknown }[];
  finishReason: string;
  usage: Record<"input" | "output" | "cacheRead" | "cacheWrite" | "reasoning", number>;
}

export type Reading = Answer | { error: { kind: string; retryable: boolean } };

type Fetch = () => Promise<Response>;

const READERS = { chat, anthropic, responses, gemini };

export type ProtocolName = keyof typeof READERS;
export const PROTOCOL_NAMES = Object.keys(READERS) as ProtocolName[];

export async function read(protocol: ProtocolName, { status, contentType, body }: Recorded): Promise<Reading> {
  // Each SDK gets this in place of the network.
  const fetch = async () => new Response(status === 200 ? mend(body) : body, { status, headers: { "content-type": contentType } });
  try {
    return await READERS[protocol](fetch);
  } catch (error) {
    if (/stream ended without producing a Message/.test(String(error))) return { error: { kind: "truncated", retryable: true } };
    const refused = error instanceof OpenAI.APIError || error instanceof Anthropic.APIError || error instanceof ApiError;
    if (!refused || status === 200) throw error;
    return { error: classify(status, body) };
  }
}

/** Arguments as a value, or as their text if they were cut off before they were JSON. */
export function parseArguments(text: string): unknown {
  try {
    return JSON.parse(text || "{}");
  } catch {
    return text;
  }
}

/** Mends slips of real servers that say nothing about the answer, but at which the SDKs stop: no role, a second end, and no blank line after the end. */
function mend(stream: string): string {
  return stream
    .replace(/("choices":\[\{"delta":\{)(?=")/, '$1"role":"assistant",')
    .replace("event: data\ndata: [DONE]", "")
    .replace(/"message_stop"\s*\}\n$/, "$&\n");
}

function classify(status: number, body: string) {
  // Google and xAI refuse a key with a 400.
  if (status === 401 || status === 403 || /API_KEY_INVALID|Incorrect API key/.test(body)) return { kind: "auth", retryable: false };
  if (status === 429) return { kind: "rate_limit", retryable: !body.includes("insufficient_quota") };
  if (status >= 500) return { kind: "unavailable", retryable: true };
  const overflow = /exceed_context_size_error|context_length_exceeded|prompt is too long|exceeds the maximum number of tokens/;
  return { kind: overflow.test(body) ? "context_overflow" : "bad_request", retryable: false };
}

async function chat(fetch: Fetch): Promise<Answer> {
  const client = new OpenAI({ fetch, apiKey: "unused", maxRetries: 0 });
  const stream = client.chat.completions.stream({ model: "any", messages: [] });
  // The SDK knows no reasoning, and keeps only the last piece of a field that it does not know.
  let [reasoning, isCut] = ["", false];
  for await (const { choices } of stream) {
    const first = choices.find(({ index }) => index === 0);
    // OpenRouter says `tool_calls` even where the limit has cut the call, and tells the truth only here.
    isCut ||= ["length", "max_output_tokens"].includes(Object(first).native_finish_reason);
    const delta: Record<string, unknown> = { ...first?.delta };
    reasoning += delta.reasoning_content ?? delta.reasoning ?? "";
  }
  const { choices: [choice], usage } = await stream.finalChatCompletion();
  if (!choice) throw new Error("the completion has no choice");
  const { content, refusal, tool_calls: calls = [] } = choice.message;
  const [reason, output] = [isCut ? "length" : choice.finish_reason, usage?.completion_tokens ?? 0];
  return {
    text: (content ?? "") + (refusal ?? ""),
    reasoning,
    calls: calls.filter((call) => call.type === "function").map(({ function: it }) => ({ name: it.name, arguments: parseArguments(it.arguments) })),
    finishReason: refusal && reason === "stop" ? "refusal" : reason,
    usage: {
      input: usage?.prompt_tokens ?? 0,
      output,
      cacheRead: usage?.prompt_tokens_details?.cached_tokens ?? 0,
      cacheWrite: usage?.prompt_tokens_details?.cache_write_tokens ?? 0,
      // One server counts more reasoning than output, of which it is a part.
      reasoning: Math.min(usage?.completion_tokens_details?.reasoning_tokens ?? 0, output),
    },
  };
}

const STOP_REASONS: Partial<Record<Anthropic.StopReason, string>> = {
  end_turn: "stop",
  stop_sequence: "stop",
  tool_use: "tool_calls",
  max_tokens: "length",
  model_context_window_exceeded: "length",
  refusal: "refusal",
};

async function anthropic(fetch: Fetch): Promise<Answer> {
  const client = new Anthropic({ fetch, apiKey: "unused", maxRetries: 0 });
  const stream = client.messages.stream({ model: "any", messages: [], max_tokens: 1 });
  const { content, stop_reason: reason, usage } = await stream.finalMessage();
  const [cacheRead, cacheWrite] = [usage.cache_read_input_tokens ?? 0, usage.cache_creation_input_tokens ?? 0];
  return {
    text: content.map((block) => (block.type === "text" ? block.text : "")).join(""),
    reasoning: content.map((block) => (block.type === "thinking" ? block.thinking : "")).join(""),
    calls: content.filter((block) => block.type === "tool_use").map(({ name, input }) => ({ name, arguments: input })),
    finishReason: (reason && STOP_REASONS[reason]) ?? "unknown",
    usage: {
      input: usage.input_tokens + cacheRead + cacheWrite,
      output: usage.output_tokens,
      cacheRead,
      cacheWrite,
      reasoning: usage.output_tokens_details?.thinking_tokens ?? 0,
    },
  };
}

const INCOMPLETE_REASONS: Record<string, string> = { max_output_tokens: "length", content_filter: "content_filter" };

async function responses(fetch: Fetch): Promise<Answer> {
  const client = new OpenAI({ fetch, apiKey: "unused", maxRetries: 0 });
  // The last event has the whole response. The SDK's own assembly would refuse Copilot, whose ids change from event to event.
  const last = (await Array.fromAsync(await client.responses.create({ stream: true }))).at(-1);
  if (!last || !("response" in last)) throw new Error("the stream does not end with a response");
  const { output, usage, status, incomplete_details: cut } = last.response;
  const parts = output.filter((item) => item.type === "message").flatMap((item) => item.content);
  const thoughts = output.filter((item) => item.type === "reasoning").flatMap((item) => [...item.summary, ...(item.content ?? [])]);
  const calls = output.filter((item) => item.type === "function_call");
  const whole = parts.some(({ type }) => type === "refusal") ? "refusal" : calls.length ? "tool_calls" : "stop";
  return {
    text: parts.map((part) => (part.type === "refusal" ? part.refusal : part.text)).join(""),
    reasoning: thoughts.map(({ text }) => text).join(""),
    calls: calls.map((call) => ({ name: call.name, arguments: parseArguments(call.arguments) })),
    finishReason: status === "completed" ? whole : (INCOMPLETE_REASONS[cut?.reason ?? ""] ?? "unknown"),
    usage: {
      input: usage?.input_tokens ?? 0,
      output: usage?.output_tokens ?? 0,
      cacheRead: usage?.input_tokens_details.cached_tokens ?? 0,
      cacheWrite: usage?.input_tokens_details.cache_write_tokens ?? 0,
      reasoning: usage?.output_tokens_details.reasoning_tokens ?? 0,
    },
  };
}

const FINISH_REASONS: Record<string, string> = { STOP: "stop", MAX_TOKENS: "length", SAFETY: "content_filter" };

async function gemini(fetch: Fetch): Promise<Answer> {
  const client = new GoogleGenAI({ apiKey: "unused", httpOptions: { fetch, retryOptions: { attempts: 1 } } });
  const events = await Array.fromAsync(await client.models.generateContentStream({ model: "any", contents: "Hi" }));
  const candidates = events.flatMap((event) => event.candidates?.slice(0, 1) ?? []);
  const parts = candidates.flatMap(({ content }) => content?.parts ?? []);
  const textOf = (thought: boolean) => parts.filter((part) => Boolean(part.thought) === thought).map(({ text }) => text ?? "").join("");
  const calls = events.flatMap((event) => event.functionCalls ?? []);
  const reason = FINISH_REASONS[candidates.findLast(({ finishReason }) => finishReason)?.finishReason ?? ""] ?? "unknown";
  const usage = events.findLast(({ usageMetadata }) => usageMetadata)?.usageMetadata ?? {};
  const input = (usage.promptTokenCount ?? 0) + (usage.toolUsePromptTokenCount ?? 0);
  return {
    text: textOf(false),
    reasoning: textOf(true),
    calls: calls.map(({ name = "", args = {} }) => ({ name, arguments: args })),
    finishReason: reason === "stop" && calls.length ? "tool_calls" : reason,
    usage: {
      input,
      output: (usage.totalTokenCount ?? input) - input,
      cacheRead: usage.cachedContentTokenCount ?? 0,
      cacheWrite: 0,
      reasoning: usage.thoughtsTokenCount ?? 0,
    },
  };
}
