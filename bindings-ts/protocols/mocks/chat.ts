/** Chat Completions, as strict as OpenAI, Ollama and Kimi taken together. */

import type { OpenAI } from "openai";
import { parseArguments } from "../recordings/read.ts";
import { fromUrl, opens, toUrl, type File } from "./files.ts";
import { failures, refuse, TOOL_NAME } from "./openai.ts";
import { bearerOf, callText, halves, isObject, type Item, type Protocol } from "./protocol.ts";
import { anywhere, fitsStrictMode, hasObjectRoot, within } from "./schemas.ts";

/** OpenAI's types have no reasoning, so the two names that other servers give it are added. */
type Assistant = OpenAI.ChatCompletionAssistantMessageParam & { reasoning_content?: string; reasoning?: string };
type Message = Exclude<OpenAI.ChatCompletionMessageParam, { role: "assistant" }> | Assistant;
export type Body = Omit<OpenAI.ChatCompletionCreateParamsStreaming, "messages"> & { messages: Message[] };
type Part = OpenAI.ChatCompletionContentPart | OpenAI.ChatCompletionContentPartRefusal;

const FINISH_REASONS = { length: "length", filtered: "content_filter", unknown: "tired", "given up": "error" };

const reasoningField = ({ model }: Body) => (model === chat.models[0] ? "reasoning_content" : "reasoning");
const answers = (body: Body) => body.messages.filter((message) => message.role === "assistant");
const callsOf = (message?: Message) => (message?.role === "assistant" && message.tool_calls?.filter((it) => it.type === "function")) || [];
const toolsOf = (body: Body) => body.tools?.filter((tool) => tool.type === "function").map((tool) => tool.function) ?? [];
const formatOf = (body: Body) => (body.response_format?.type === "json_schema" ? body.response_format.json_schema : undefined);
const isSystem = ({ role }: Message) => role === "system" || role === "developer";

function partsOf({ content }: Message): Part[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
}

function textOf(message: Message): string {
  return partsOf(message).flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

function fileOf(part: Part): File[] {
  if (part.type === "image_url") return [fromUrl(part.image_url.url)];
  return part.type === "file" ? [fromUrl(part.file.file_data)] : [];
}

/** For each message that is no result, the ids of its calls and those of the results right behind it. */
function steps({ messages }: Body) {
  const found = [{ calls: [] as string[], results: [] as string[] }];
  for (const message of messages) {
    if (message.role === "tool") found.at(-1)?.results.push(message.tool_call_id);
    else found.push({ calls: callsOf(message).map(({ id }) => id), results: [] });
  }
  return found;
}

function itemsOf(message: Message, body: Body): Item[] {
  const text = textOf(message);
  if (message.role === "tool") return [{ kind: "result", id: message.tool_call_id, text }];
  if (message.role !== "assistant") {
    return [{ kind: "user", text }, ...partsOf(message).flatMap(fileOf).map((file): Item => ({ kind: "file", text: toUrl(file) }))];
  }
  const items: Item[] = [
    { kind: "reasoning", text: message[reasoningField(body)] ?? "" },
    { kind: "assistant", text },
    ...callsOf(message).map(({ id, function: it }): Item => ({ kind: "call", id, text: callText(it.name, JSON.parse(it.arguments)) })),
  ];
  return items.filter((item) => item.text);
}

export const chat: Protocol<Body> = {
  models: ["kimi-k2.5", "qwen3:8b"],
  path: /^\/v1\/chat\/completions$/,
  keyOf: bearerOf,
  refuse,
  failures,

  rules: {
    "an empty list": {
      says: "Invalid 'tools' or 'tool_calls': empty array. Expected an array with minimum length 1.",
      when: ({ body }) => [body.messages, body.tools, ...answers(body).map((it) => it.tool_calls)].some((list) => list?.length === 0),
    },
    "an empty answer": {
      says: "The message with role 'assistant' must not be empty.",
      when: ({ body }) => answers(body).some((message) => !textOf(message) && !message.tool_calls),
    },
    "a call with no result": {
      says: "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'.",
      when: ({ body }) => steps(body).some(({ calls, results }) => calls.some((id) => !results.includes(id))),
    },
    "a result with no call": {
      says: "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.",
      when: ({ body }) => steps(body).some(({ calls, results }) => results.some((id) => !calls.includes(id))),
    },
    "arguments that are no object": {
      says: "invalid tool call arguments",
      when: ({ body }) => body.messages.flatMap(callsOf).some(({ function: it }) => !it.arguments || !isObject(parseArguments(it.arguments))),
    },
    "reasoning under another name": {
      says: "An assistant message has a property that is unsupported.",
      when: ({ body }) => answers(body).some((it) => Object.keys(it).some((key) => key.startsWith("reasoning") && key !== reasoningField(body))),
    },
    "an illegal tool name": {
      says: "Invalid 'tools[0].function.name': string does not match pattern '^[a-zA-Z0-9_-]+$'.",
      when: ({ body }) => toolsOf(body).some(({ name }) => !TOOL_NAME.test(name)),
    },
    "a schema whose root is no plain object": {
      says: "Invalid schema for function: schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf' at the top level.",
      when: ({ body }) => toolsOf(body).some(({ parameters }) => !hasObjectRoot(parameters)),
    },
    "`true` as a schema": {
      says: "json: cannot unmarshal bool into Go struct field .tools.function.parameters.properties",
      when: ({ body }) => toolsOf(body).some(({ parameters }) => !within(parameters).every(isObject)),
    },
    "an array with no items": {
      says: "Invalid schema for function: array schema missing items.",
      when: ({ body }) => toolsOf(body).some(({ parameters }) => anywhere(parameters, (part) => part.type === "array" && !part.items)),
    },
    "a schema that strict mode cannot take": {
      says: "Invalid schema: 'additionalProperties' must be false, and 'required' must include every key in properties.",
      when: ({ body }) =>
        (formatOf(body)?.strict && !fitsStrictMode(formatOf(body)?.schema)) || toolsOf(body).some((it) => it.strict && !fitsStrictMode(it.parameters)),
    },
    "a file outside a user's message": {
      says: "Image URLs are only allowed for messages with role 'user'.",
      when: ({ body }) => body.messages.some((message) => message.role !== "user" && partsOf(message).flatMap(fileOf).length),
    },
    "a file with no name": {
      says: "Missing required parameter: 'messages[0].content[1].file.filename'.",
      when: ({ body }) => body.messages.flatMap(partsOf).some((part) => part.type === "file" && !part.file.filename),
    },
    "a file that does not open": {
      says: "You uploaded an unsupported image. Please make sure your image is valid.",
      code: "image_parse_error",
      when: ({ body }) => !body.messages.flatMap(partsOf).flatMap(fileOf).every(opens),
    },
  },

  read: ({ body }) => ({
    model: body.model,
    system: body.messages.filter(isSystem).map(textOf).join("\n"),
    tools: toolsOf(body).map(({ name, description, parameters: schema }) => ({ name, description, schema })),
    items: body.messages.filter((message) => !isSystem(message)).flatMap((message) => itemsOf(message, body)),
    outputSchema: formatOf(body)?.schema,
    pieces: [body.tools, ...body.messages].map((piece) => JSON.stringify(piece ?? null)),
    cached: true,
  }),

  stream({ reasoning = "", text = "", calls = [], ending, usage }, { body }) {
    const data = (value: object) => `data: ${JSON.stringify(value)}\n\n`;
    const chunk = (fields: object) => data({ id: "chatcmpl-1", object: "chat.completion.chunk", created: 0, model: body.model, ...fields });
    const choice = (delta: object, reason: string | null = null) => chunk({ choices: [{ index: 0, delta, finish_reason: reason }] });
    const deltas = [
      { role: "assistant", content: "" },
      ...halves(reasoning).map((piece) => ({ [reasoningField(body)]: piece })),
      ...halves(text).map((content) => ({ content })),
      // Ids of Kimi's form come again in later turns, and have characters that Anthropic refuses.
      ...calls.flatMap(({ name, input, id }, index) => [
        { tool_calls: [{ index, id: id ?? `functions.${name}:${index}`, type: "function", function: { name, arguments: "" } }] },
        ...halves(JSON.stringify(input)).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
      ]),
    ];
    const content = deltas.map((delta) => choice(delta)).join("");
    if (ending === "broken off") return content;
    if (ending === "overloaded") return content + data({ error: { code: 502, message: "The upstream provider is overloaded." } });
    const counts = {
      prompt_tokens: usage.input,
      prompt_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      completion_tokens: usage.output,
      completion_tokens_details: { reasoning_tokens: usage.reasoning },
      total_tokens: usage.input + usage.output,
    };
    const end = choice({}, ending ? FINISH_REASONS[ending] : calls.length ? "tool_calls" : "stop");
    return `${content}${end}${body.stream_options?.include_usage ? chunk({ choices: [], usage: counts }) : ""}data: [DONE]\n\n`;
  },
};
