/** OpenAI's Responses, for a client that has it store nothing. */

import { randomBytes } from "node:crypto";
import type { OpenAI } from "openai";
import { fromUrl, opens, toUrl, type File } from "./files.ts";
import { failures, refuse, TOOL_NAME } from "./openai.ts";
import { bearerOf, callText, halves, hasRepeats, namedEvents, type Item, type Protocol } from "./protocol.ts";
import { fitsStrictMode, hasObjectRoot } from "./schemas.ts";

export type Body = OpenAI.Responses.ResponseCreateParamsStreaming;
type Reasoning = OpenAI.Responses.ResponseReasoningItem;
type Call = OpenAI.Responses.ResponseFunctionToolCall;
type Output = Reasoning | Call | OpenAI.Responses.ResponseOutputMessage;
type Part = OpenAI.Responses.ResponseInputContent | OpenAI.Responses.ResponseOutputText | OpenAI.Responses.ResponseOutputRefusal;

/** The kinds of input item that the rules look at. */
type Input =
  | Reasoning
  | Call
  | { type?: "message"; id?: string; role: string; content: string | Part[] }
  | { type: "function_call_output"; id?: string; call_id: string; output: string | Part[] }
  | { type: "item_reference"; id: string };

const INCOMPLETE_REASONS = { length: "max_output_tokens", filtered: "content_filter", unknown: "tired" };

const inputOf = ({ input = [] }: Body) => (typeof input === "string" ? [{ role: "user", content: input }] : input) as Input[];
const thoughts = (body: Body) => inputOf(body).filter((item) => item.type === "reasoning");
const calls = (body: Body) => inputOf(body).filter((item) => item.type === "function_call");
const results = (body: Body) => inputOf(body).filter((item) => item.type === "function_call_output");
const toolsOf = (body: Body) => body.tools?.filter((tool) => tool.type === "function") ?? [];
const formatOf = (body: Body) => (body.text?.format?.type === "json_schema" ? body.text.format : undefined);

/** An item's id is its kind, its answer and its place in that. An answer with reasoning starts with `r`. */
const answerOf = (item?: Input) => item?.id?.split("_")[1];
const placeOf = (item?: Input) => item?.id?.split("_")[2];

function partsOf(item: Input): Part[] {
  const content = "role" in item ? item.content : item.type === "function_call_output" ? item.output : [];
  return typeof content === "string" ? [{ type: "input_text", text: content }] : content;
}

function fileOf(part: Part): File[] {
  if (part.type === "input_image") return [fromUrl(part.image_url)];
  return part.type === "input_file" ? [fromUrl(part.file_data)] : [];
}

function itemsOf(item: Input): Item[] {
  const text = partsOf(item).flatMap((part) => ("text" in part ? [part.text] : [])).join("\n");
  const files = partsOf(item).flatMap(fileOf).map((file): Item => ({ kind: "file", text: toUrl(file) }));
  switch (item.type) {
    case "reasoning":
      return [{ kind: "reasoning", text: item.summary.map((part) => part.text).join("") }];
    case "function_call":
      return [{ kind: "call", id: item.call_id, text: callText(item.name, JSON.parse(item.arguments)) }];
    case "function_call_output":
      return [{ kind: "result", id: item.call_id, text }, ...files];
    default:
      return [{ kind: "role" in item && item.role === "assistant" ? "assistant" : "user", text }, ...files];
  }
}

function itemEvents(item: Output, index: number) {
  const at = { output_index: index, item_id: item.id };
  const event = (type: string, fields: object) => ({ type: `response.${type}`, ...at, ...fields });
  const added = (fields: object) => event("output_item.added", { item: { ...item, ...fields } });
  const done = event("output_item.done", { item });
  switch (item.type) {
    case "reasoning":
      return [
        // The encrypted content is not whole until the item is done.
        added({ summary: [], encrypted_content: item.encrypted_content?.slice(0, 8) }),
        ...item.summary.flatMap((part) => [
          event("reasoning_summary_part.added", { summary_index: 0, part: { ...part, text: "" } }),
          ...halves(part.text).map((delta) => event("reasoning_summary_text.delta", { summary_index: 0, delta })),
        ]),
        done,
      ];
    case "function_call":
      return [added({ arguments: "" }), ...halves(item.arguments).map((delta) => event("function_call_arguments.delta", { delta })), done];
    case "message":
      return [
        added({ content: [] }),
        ...item.content.filter((part) => part.type === "output_text").flatMap((part) => [
          event("content_part.added", { content_index: 0, part: { ...part, text: "" } }),
          ...halves(part.text).map((delta) => event("output_text.delta", { content_index: 0, delta })),
        ]),
        done,
      ];
  }
}

export const responses: Protocol<Body> = {
  models: ["gpt-5.6-sol", "gpt-4.1"],
  path: /^\/v1\/responses$/,
  keyOf: bearerOf,
  refuse,
  failures,

  rules: {
    // OpenAI takes these two, and then does what Harness must not let it do.
    "a stored or shortened conversation": {
      says: "`store` must be false, and `truncation` off.",
      when: ({ body }) => body.store !== false || body.previous_response_id || body.truncation === "auto",
    },
    "a tool that leaves `strict` to the server": {
      says: "The server would make each optional field of this tool required.",
      when: ({ body }) => toolsOf(body).some(({ strict }) => typeof strict !== "boolean"),
    },
    "too low an output limit": {
      says: "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.",
      when: ({ body }) => (body.max_output_tokens ?? 16) < 16,
    },
    "reasoning settings for a model with none": {
      says: "Unsupported parameter: 'reasoning.effort' is not supported with this model.",
      when: ({ body }) => body.model === responses.models[1] && body.reasoning?.effort,
    },
    "an item that was not stored": {
      says: "Item with this id not found. Items are not persisted when `store` is set to false.",
      when: ({ body }) => inputOf(body).some(({ type }) => type === "item_reference") || thoughts(body).some((it) => !it.encrypted_content),
    },
    "reasoning with no summary": {
      says: "Missing required parameter: 'input[1].summary'.",
      when: ({ body }) => thoughts(body).some(({ summary }) => !Array.isArray(summary)),
    },
    "reasoning from elsewhere": {
      says: "The encrypted content could not be verified.",
      code: "invalid_encrypted_content",
      when: ({ body, sign }) => thoughts(body).some((item) => item.encrypted_content !== sign(body.model, item.id)),
    },
    "reasoning without what followed it": {
      says: "Item of type 'reasoning' was provided without its required following item.",
      when: ({ body }) =>
        inputOf(body).some((item, at, all) => item.type === "reasoning" && (answerOf(all[at + 1]) !== answerOf(item) || placeOf(all[at + 1]) !== "1")),
    },
    "an id without its reasoning": {
      says: "Item was provided without its required 'reasoning' item.",
      when: ({ body }) => inputOf(body).some((item) => answerOf(item)?.startsWith("r") && !thoughts(body).map(answerOf).includes(answerOf(item))),
    },
    "a repeated item": {
      says: "Duplicate item found. Remove duplicate items from your input and try again.",
      when: ({ body }) => hasRepeats(inputOf(body).flatMap(({ id }) => id ?? [])),
    },
    "an item's id of another kind": {
      says: "Invalid 'input[1].id'. Expected an ID that begins with 'fc'.",
      when: ({ body }) => calls(body).some(({ id }) => id !== undefined && !id.startsWith("fc")),
    },
    "too long an id": {
      says: "Invalid 'input[1].call_id': string too long. Expected a string with maximum length 64.",
      when: ({ body }) => calls(body).some(({ call_id: id }) => id.length > 64),
    },
    "a call with no result": {
      says: "No tool output found for function call.",
      when: ({ body }) => calls(body).some((call) => !results(body).some(({ call_id: id }) => id === call.call_id)),
    },
    "a result with no call": {
      says: "No tool call found for function call output.",
      when: ({ body }) => results(body).some((result) => !calls(body).some(({ call_id: id }) => id === result.call_id)),
    },
    "too long a result": {
      says: "Invalid 'input[2].output': string too long. Expected a string with maximum length 10485760.",
      when: ({ body }) => results(body).some(({ output }) => output.length > 10_485_760),
    },
    "a part of the other role": {
      says: "Invalid value: an assistant's parts are 'output_text' or 'refusal', and no other role's are.",
      when: ({ body }) =>
        inputOf(body).some(
          (it) => "role" in it && Array.isArray(it.content) && it.content.some(({ type }) => type.startsWith("input_") === (it.role === "assistant")),
        ),
    },
    "an illegal tool name": {
      says: "Invalid 'tools[0].name': string does not match pattern '^[a-zA-Z0-9_-]+$'.",
      when: ({ body }) => [...toolsOf(body), ...calls(body)].some(({ name }) => !TOOL_NAME.test(name ?? "")),
    },
    "a schema whose root is no plain object": {
      says: "Invalid schema for function: schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf' at the top level.",
      when: ({ body }) => toolsOf(body).some(({ parameters }) => !hasObjectRoot(parameters)),
    },
    "a schema that strict mode cannot take": {
      says: "Invalid schema: 'additionalProperties' must be false, and 'required' must include every key in properties.",
      code: "invalid_json_schema",
      when: ({ body }) =>
        (formatOf(body)?.strict && !fitsStrictMode(formatOf(body)?.schema)) || toolsOf(body).some((it) => it.strict && !fitsStrictMode(it.parameters)),
    },
    "a file with no name": {
      says: "Missing required parameter: 'input[0].content[1].filename'.",
      when: ({ body }) => inputOf(body).flatMap(partsOf).some((part) => part.type === "input_file" && !part.filename),
    },
    "a file that does not open": {
      says: "The image data you provided does not represent a valid image. Please check your input and try again.",
      code: "invalid_value",
      when: ({ body }) => !inputOf(body).flatMap(partsOf).flatMap(fileOf).every(opens),
    },
  },

  read: ({ body }) => ({
    model: body.model ?? "",
    system: body.instructions ?? "",
    tools: toolsOf(body).map(({ name, description, parameters: schema }) => ({ name, description: description ?? undefined, schema })),
    items: inputOf(body).flatMap(itemsOf),
    outputSchema: formatOf(body)?.schema,
    pieces: [body.prompt_cache_key, body.tools, body.instructions, ...inputOf(body)].map((piece) => JSON.stringify(piece ?? null)),
    cached: true,
  }),

  stream({ reasoning, text, calls = [], ending, usage }, { body, sign }) {
    const answer = (reasoning === undefined ? "" : "r") + randomBytes(8).toString("hex");
    const output: Output[] = [];
    const idOf = (kind: string) => `${kind}_${answer}_${output.length}`;
    if (reasoning !== undefined) {
      const summary = reasoning ? [{ type: "summary_text" as const, text: reasoning }] : [];
      output.push({ type: "reasoning", id: idOf("rs"), summary, encrypted_content: sign(body.model, idOf("rs")) });
    }
    if (text) {
      const content = [{ type: "output_text" as const, text, annotations: [], logprobs: [] }];
      const phase = calls.length ? "commentary" : "final_answer";
      output.push({ type: "message", id: idOf("msg"), role: "assistant", status: "completed", phase, content });
    }
    for (const { name, input, id } of calls) {
      output.push({ type: "function_call", id: idOf("fc"), call_id: id ?? idOf("call"), name, arguments: JSON.stringify(input), status: "completed" });
    }

    const state = (type: string, fields: object) => ({
      type: `response.${type}`,
      response: { id: `resp_${answer}`, object: "response", model: body.model, status: type, output, ...fields },
    });
    const counts = {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.output,
      output_tokens_details: { reasoning_tokens: usage.reasoning },
      total_tokens: usage.input + usage.output,
    };
    const error = { code: "server_error", message: "An error occurred while processing your request." };
    const end = () => {
      switch (ending) {
        case undefined:
          return [state("completed", { usage: counts })];
        case "broken off":
          return [];
        case "overloaded":
          return [{ type: "error", error: { type: "server_error", ...error } }, state("failed", { error })];
        case "given up":
          return [state("failed", { error })];
        default:
          return [state("incomplete", { usage: counts, incomplete_details: { reason: INCOMPLETE_REASONS[ending] } })];
      }
    };
    const events = [state("created", { status: "in_progress", output: [] }), ...output.flatMap(itemEvents), ...end()];
    return namedEvents(events.map((event, number) => ({ ...event, sequence_number: number })));
  },
};
