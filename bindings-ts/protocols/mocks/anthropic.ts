/** Anthropic's Messages. */

import { randomUUID } from "node:crypto";
import type { Anthropic } from "@anthropic-ai/sdk";
import { opens, toUrl, widthOf, type File } from "./files.ts";
import { bearerOf, callText, halves, hasRepeats, isObject, LONG_WAIT_SECONDS, namedEvents } from "./protocol.ts";
import type { Item, Protocol, Request, Response } from "./protocol.ts";
import { anywhere, hasObjectRoot, hasOpenObject } from "./schemas.ts";

/** The SDK has dropped these three, which older models still take. A rule refuses them for the newest. */
type Sampling = Partial<Record<"temperature" | "top_p" | "top_k", number>>;
export type Body = Anthropic.MessageCreateParamsStreaming & Sampling;
type Block = Anthropic.ContentBlockParam;
type Inner = Exclude<Anthropic.ToolResultBlockParam["content"], string | undefined>[number];

interface Turn {
  role: string;
  blocks: Block[];
}

const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "maxItems"];
const STOP_REASONS = { length: "max_tokens", filtered: "refusal", unknown: "tired", "given up": "schema_enforcement_failed" };

function blocksOf<T>(content: string | T[] | undefined): (T | Anthropic.TextBlockParam)[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
}

/** The provider merges neighbours of one role. */
function turnsOf({ messages }: Body): Turn[] {
  const turns: Turn[] = [];
  for (const { role, content } of messages) {
    if (turns.at(-1)?.role !== role) turns.push({ role, blocks: [] });
    turns.at(-1)?.blocks.push(...(blocksOf<unknown>(content) as Block[]));
  }
  return turns;
}

function withInner(block: Block | Inner): (Block | Inner)[] {
  return block.type === "tool_result" ? [block, ...blocksOf(block.content)] : [block];
}

function fileOf(block: Block | Inner): File[] {
  const source = block.type === "image" || block.type === "document" ? block.source : undefined;
  return source?.type === "base64" ? [{ mediaType: source.media_type, data: source.data }] : [];
}

const allBlocks = (body: Body) => [...blocksOf(body.system), ...turnsOf(body).flatMap(({ blocks }) => blocks.flatMap(withInner))];
const images = (body: Body) => allBlocks(body).filter(({ type }) => type === "image").flatMap(fileOf);
const toolsOf = (body: Body) => (body.tools ?? []) as Anthropic.Tool[];
const callIds = (turn?: Turn) => turn?.blocks.filter((block) => block.type === "tool_use").map(({ id }) => id) ?? [];
const resultIds = (turn?: Turn) => turn?.blocks.filter((block) => block.type === "tool_result").map((it) => it.tool_use_id) ?? [];
const isMarked = (part?: object) => Boolean(part && "cache_control" in part && part.cache_control);
const isThinking = (block: Block | Inner) => block.type === "thinking" || block.type === "redacted_thinking";
const isNewest = ({ model }: Body) => model === anthropic.models[0];
const unmarked = (value: unknown) => JSON.stringify(value ?? null, (key, inner) => (key === "cache_control" ? undefined : inner));

/** Its first half proves the block's text and model, and its second all that came before the block. */
function signature({ body, sign }: Request<Body>, text: string, turns: Turn[], blocks: Block[]): string {
  return `${sign(body.model, text)}.${sign(JSON.parse(unmarked([blocksOf(body.system), toolsOf(body), turns, blocks])))}`;
}

function isMissigned(request: Request<Body>, half: 0 | 1): boolean {
  const turns = turnsOf(request.body);
  return turns.some(({ blocks }, turn) =>
    blocks.some((block, place) => {
      if (!isThinking(block)) return false;
      const [text, given] = block.type === "thinking" ? [block.thinking, block.signature] : ["", block.data];
      return given?.split(".")[half] !== signature(request, text, turns.slice(0, turn), blocks.slice(0, place)).split(".")[half];
    }),
  );
}

function itemsOf(role: string, block: Block | Inner): Item[] {
  switch (block.type) {
    case "text":
      return [{ kind: role === "assistant" ? "assistant" : "user", text: block.text }];
    case "thinking":
      return [{ kind: "reasoning", text: block.thinking }];
    case "tool_use":
      return [{ kind: "call", id: block.id, text: callText(block.name, block.input) }];
    case "tool_result": {
      const inner = blocksOf(block.content).flatMap((part) => itemsOf(role, part));
      const text = inner.filter(({ kind }) => kind !== "file").map((item) => item.text).join("\n");
      return [{ kind: "result", id: block.tool_use_id, text }, ...inner.filter(({ kind }) => kind === "file")];
    }
    default:
      return fileOf(block).map((file) => ({ kind: "file", text: toUrl(file) }));
  }
}

/** The events of one block. It starts with its streamed fields empty. */
function blockEvents(block: Block, index: number) {
  const [empty, deltas] = ((): [object, object[]] => {
    switch (block.type) {
      case "text":
        return [{ text: "" }, halves(block.text).map((text) => ({ type: "text_delta", text }))];
      case "thinking": {
        const thoughts = halves(block.thinking).map((thinking) => ({ type: "thinking_delta", thinking }));
        return [{ thinking: "", signature: "" }, [...thoughts, { type: "signature_delta", signature: block.signature }]];
      }
      case "tool_use": {
        const pieces = ["", ...halves(JSON.stringify(block.input).replace(/^\{\}$/, ""))];
        return [{ input: {} }, pieces.map((piece) => ({ type: "input_json_delta", partial_json: piece }))];
      }
      default:
        return [{}, []];
    }
  })();
  return [
    { type: "content_block_start", index, content_block: { ...block, ...empty } },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
}

function error(status: number, type: string, message: string): Response & { body: { type: string } } {
  const body = { type: "error", error: { type, message } };
  return { status, body };
}

const OVERLOADED = error(529, "overloaded_error", "Overloaded");

export const anthropic: Protocol<Body> = {
  models: ["claude-fable-5-1", "claude-haiku-4-5"],
  path: /^\/v1\/messages$/,
  keyOf: (headers) => headers["x-api-key"] ?? bearerOf(headers),
  refuse: ({ says }) => error(400, "invalid_request_error", says),

  rules: {
    "no version": {
      says: "anthropic-version: header is required",
      // Today's SDK sends a bearer token and no version.
      when: ({ headers }) => headers["x-api-key"] && headers["anthropic-version"] !== "2023-06-01",
    },
    "no output limit": {
      says: "max_tokens: Field required",
      when: ({ body }) => !Number.isInteger(body.max_tokens) || body.max_tokens < 1,
    },
    "too high an output limit": {
      says: "max_tokens: is over the maximum allowed number of output tokens for this model",
      when: ({ body }) => body.max_tokens > (isNewest(body) ? 128_000 : 64_000),
    },
    "sampling settings": {
      says: "`temperature`, `top_p` and `top_k` are not supported for this model",
      when: ({ body }) => isNewest(body) && ["temperature", "top_p", "top_k"].some((name) => name in body),
    },
    "the wrong kind of thinking": {
      says: "thinking.type: is not supported for this model",
      when: ({ body }) => body.thinking?.type === (isNewest(body) ? "enabled" : "adaptive"),
    },
    "a budget out of range": {
      says: "thinking.budget_tokens: must be at least 1024, and less than `max_tokens`",
      when: ({ body: { thinking, max_tokens: limit } }) =>
        thinking?.type === "enabled" && (thinking.budget_tokens < 1024 || thinking.budget_tokens >= limit),
    },
    "a forced tool": {
      says: "Thinking may not be enabled when tool_choice forces tool use.",
      when: ({ body }) => ["any", "tool"].includes(body.tool_choice?.type ?? "") && (isNewest(body) || body.thinking?.type === "enabled"),
    },
    "an empty message": {
      says: "messages: all messages must have non-empty content",
      when: ({ body }) => body.messages.length === 0 || body.messages.some(({ content }) => content.length === 0),
    },
    "a blank text": {
      says: "messages: text content blocks must contain non-whitespace text",
      when: ({ body }) => allBlocks(body).some((block) => block.type === "text" && !block.text.trim()),
    },
    "an empty list as a result": {
      says: "tool_result.content: must not be an empty list",
      when: ({ body }) => allBlocks(body).some((it) => it.type === "tool_result" && Array.isArray(it.content) && !it.content.length),
    },
    "a final assistant message": {
      says: "This model does not support assistant message prefill. The conversation must end with a user message.",
      when: ({ body }) => isNewest(body) && body.messages.at(-1)?.role === "assistant",
    },
    "a call with no result": {
      says: "`tool_use` ids were found without `tool_result` blocks immediately after",
      when: ({ body }) => turnsOf(body).some((turn, at, all) => callIds(turn).some((id) => !resultIds(all[at + 1]).includes(id))),
    },
    "a result with no call": {
      says: "unexpected `tool_use_id` found in `tool_result` blocks",
      when: ({ body }) => turnsOf(body).some((turn, at, all) => resultIds(turn).some((id) => !callIds(all[at - 1]).includes(id))),
    },
    "text before a result": {
      says: "`tool_result` blocks must come first in their message",
      when: ({ body }) => turnsOf(body).some((turn) => turn.blocks.slice(0, resultIds(turn).length).some((it) => it.type !== "tool_result")),
    },
    "a repeated id": {
      says: "`tool_use` ids must be unique",
      when: ({ body }) => hasRepeats(turnsOf(body).flatMap(callIds)) || hasRepeats(turnsOf(body).flatMap(resultIds)),
    },
    "an illegal id": {
      says: "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
      when: ({ body }) => turnsOf(body).flatMap(callIds).some((id) => !/^[\w-]+$/.test(id)),
    },
    "an input that is no object": {
      says: "tool_use.input: Input should be a valid dictionary",
      when: ({ body }) => allBlocks(body).some((block) => block.type === "tool_use" && !isObject(block.input)),
    },
    "five cache marks": {
      says: "A maximum of 4 blocks with cache_control may be provided.",
      when: ({ body }) => [body, ...toolsOf(body), ...allBlocks(body)].filter(isMarked).length > 4,
    },
    "a mark on thinking": {
      says: "thinking.cache_control: Extra inputs are not permitted",
      when: ({ body }) => allBlocks(body).filter(isThinking).some(isMarked),
    },
    "an illegal tool name": {
      says: "tools.0.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'",
      when: ({ body }) => toolsOf(body).some(({ name }) => !/^[\w-]{1,128}$/.test(name)),
    },
    "a schema whose root is no plain object": {
      says: "tools.0.custom.input_schema.type: Input should be 'object'",
      when: ({ body }) => toolsOf(body).some((tool) => !hasObjectRoot(tool.input_schema)),
    },
    "a schema that strict mode cannot take": {
      says: "Invalid schema: objects must set 'additionalProperties' to false, and bounds are not supported",
      when: ({ body }) =>
        [body.output_config?.format?.schema, ...toolsOf(body).map((tool) => tool.strict && tool.input_schema)].some(
          (schema) => hasOpenObject(schema) || anywhere(schema, (it) => BOUNDS.some((word) => word in it) || Number(it.minItems) > 1),
        ),
    },
    "too heavy an image": {
      says: "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
      when: ({ body }) => images(body).some(({ data }) => data.length > 5 * 2 ** 20),
    },
    "a file that does not open": {
      says: "Could not process image",
      when: ({ body }) => !allBlocks(body).flatMap(fileOf).every(opens),
    },
    "too wide an image": {
      says: "messages.0.content.1.image.source.base64.data: At least one of the image dimensions exceed max allowed size",
      when: ({ body }) => images(body).some((image, _, all) => widthOf(image) > (all.length > 20 ? 2000 : 8000)),
    },
    "a bad signature": {
      says: "messages.1.content.0: Invalid `signature` in `thinking` block",
      when: (request) => isMissigned(request, 0),
    },
    "stale thinking": {
      says: "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
      when: (request) => isNewest(request.body) && isMissigned(request, 1),
    },
  },

  failures: {
    "bad key": error(401, "authentication_error", "API key is invalid."),
    overloaded: OVERLOADED,
    "rate limit": {
      ...error(429, "rate_limit_error", "This request would exceed your organization's rate limit."),
      headers: { "retry-after": String(LONG_WAIT_SECONDS) },
    },
    "no credit": error(402, "billing_error", "Your credit balance is too low."),
    overflow: error(400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"),
  },

  read: ({ body }) => ({
    model: body.model,
    system: blocksOf(body.system).map(({ text }) => text).join("\n"),
    tools: toolsOf(body).map(({ name, description, input_schema: schema }) => ({ name, description, schema })),
    items: turnsOf(body).flatMap(({ role, blocks }) => blocks.flatMap((block) => itemsOf(role, block))),
    outputSchema: body.output_config?.format?.schema,
    pieces: [body.tools, body.system, body.thinking, ...body.messages].map(unmarked),
    cached: isMarked(body) || isMarked(turnsOf(body).at(-1)?.blocks.at(-1)),
  }),

  stream({ reasoning, text, calls = [], ending, usage }, request) {
    const [turns, blocks] = [turnsOf(request.body), [] as Block[]];
    if (reasoning !== undefined) {
      blocks.push({ type: "thinking", thinking: reasoning, signature: signature(request, reasoning, turns, blocks) });
      blocks.push({ type: "redacted_thinking", data: signature(request, "", turns, blocks) });
    }
    if (text) blocks.push({ type: "text", text });
    for (const { name, input, id = `toolu_${randomUUID()}` } of calls) {
      blocks.push({ type: "tool_use", id, name, input, caller: { type: "direct" } });
    }

    const read = {
      input_tokens: usage.input - usage.cacheRead - usage.cacheWrite,
      cache_read_input_tokens: usage.cacheRead,
      cache_creation_input_tokens: usage.cacheWrite,
    };
    const message = { id: "msg_1", type: "message", role: "assistant", model: request.body.model, content: [], stop_reason: null };
    const start = { type: "message_start", message: { ...message, usage: { ...read, output_tokens: 1 } } };
    const content = namedEvents([start, { type: "ping" }, ...blocks.flatMap(blockEvents)]);
    if (ending === "broken off") return content;
    if (ending === "overloaded") return content + namedEvents([OVERLOADED.body]);
    const end = {
      type: "message_delta",
      delta: { stop_reason: ending ? STOP_REASONS[ending] : calls.length ? "tool_use" : "end_turn" },
      usage: { ...read, output_tokens: usage.output, output_tokens_details: { thinking_tokens: usage.reasoning } },
    };
    return content + namedEvents([end, { type: "message_stop" }]);
  },
};
