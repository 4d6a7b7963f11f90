/** The mocks themselves: the official SDKs can talk to them, and each of their rules refuses something. */

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { DAMAGED_PNG, PDF, png, toUrl, type File } from "./mocks/files.ts";
import { STAND_IN } from "./mocks/gemini.ts";
import { Mock, PROTOCOLS } from "./mocks/mock.ts";
import { KEY, type Answer } from "./mocks/protocol.ts";
import { typeErrors } from "./mocks/sdk-types.ts";
import { PROTOCOL_NAMES, read, type ProtocolName } from "./recordings/read.ts";

const SCHEMA = { type: "object" as const, properties: { city: { type: "string" } } };
const USAGE = { input: 90, output: 30, cacheRead: 60, cacheWrite: 0, reasoning: 20 };
const ANSWER = {
  reasoning: "Two cities.",
  text: "I shall look.",
  calls: ["Oslo", "Rome"].map((city) => ({ name: "weather", input: { city } })),
  usage: USAGE,
} satisfies Answer;

/** Each asks the mock through its official SDK, and gives the request that sends the results back. */
const ROUND_TRIPS: Record<ProtocolName, (url: string, model: string) => Promise<object>> = {
  async chat(baseURL, model) {
    const user = { role: "user" as const, content: "Hi" };
    const first = { model, messages: [user], tools: [{ type: "function" as const, function: { name: "weather", parameters: SCHEMA } }] };
    const { content, tool_calls: calls = [] } = await new OpenAI({ baseURL, apiKey: KEY }).chat.completions.stream(first).finalMessage();
    const results = calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "Sun" }));
    const messages = [user, { role: "assistant", content, tool_calls: calls }, ...results];
    return { ...first, messages, stream: true, stream_options: { include_usage: true } };
  },

  async anthropic(url, model) {
    const user = { role: "user" as const, content: "Hi" };
    const first = { model, max_tokens: 2000, system: "Be brief.", messages: [user], tools: [{ name: "weather", input_schema: SCHEMA }] };
    const { content } = await new Anthropic({ baseURL: new URL(url).origin, apiKey: KEY }).messages.stream(first).finalMessage();
    const results = content.filter((it) => it.type === "tool_use").map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "Sun" }));
    return { ...first, messages: [user, { role: "assistant", content }, { role: "user", content: results }], stream: true };
  },

  async responses(baseURL, model) {
    const user = { role: "user" as const, content: "Hi" };
    const tool = { type: "function" as const, name: "weather", parameters: SCHEMA, strict: false };
    const first = { model, store: false, input: [user], tools: [tool], stream: true as const };
    const events = await Array.fromAsync(await new OpenAI({ baseURL, apiKey: KEY }).responses.create(first));
    const output = events.filter((event) => event.type === "response.output_item.done").map(({ item }) => item);
    const results = output.filter((it) => it.type === "function_call").map(({ call_id }) => ({ type: "function_call_output", call_id, output: "Sun" }));
    return { ...first, input: [user, ...output, ...results] };
  },

  async gemini(url, model) {
    const user = { role: "user", parts: [{ text: "Hi" }] };
    const tools = [{ functionDeclarations: [{ name: "weather", parametersJsonSchema: SCHEMA }] }];
    const client = new GoogleGenAI({ apiKey: KEY, httpOptions: { baseUrl: new URL(url).origin, apiVersion: "v1" } });
    const events = await Array.fromAsync(await client.models.generateContentStream({ model, contents: [user], config: { tools } }));
    const calls = events.flatMap((event) => event.candidates?.[0]?.content?.parts ?? []).filter((part) => part.functionCall);
    const results = calls.map(({ functionCall: it }) => ({ functionResponse: { id: it?.id, name: it?.name, response: { output: "Sun" } } }));
    return { contents: [user, { role: "model", parts: calls }, { role: "user", parts: results }], tools };
  },
};

/** New values by their paths in a request, where `undefined` removes one. */
type Edit = Record<string, unknown>;

const image = ({ mediaType, data }: File) => ({ type: "image", source: { type: "base64", media_type: mediaType, data } });
const marked = { type: "text", text: "A", cache_control: { type: "ephemeral" } };

/** For each rule, the changes to the sound request that it must refuse. */
const FAULTS: Record<ProtocolName, Record<string, Edit[]>> = {
  chat: {
    "an empty list": [{ "body.tools": [] }, { "body.messages.1.tool_calls": [] }],
    "an empty answer": [{ "body.messages.4": { role: "assistant", content: "" } }],
    "a call with no result": [{ "body.messages.3": undefined }],
    "a result with no call": [{ "body.messages.1.tool_calls.1": undefined }],
    "arguments that are no object": [{ "body.messages.1.tool_calls.0.function.arguments": '{"ci' }],
    "reasoning under another name": [{ "body.messages.1.reasoning": "Hm." }],
    "an illegal tool name": [{ "body.tools.0.function.name": "sky.weather" }],
    "a schema whose root is no plain object": [{ "body.tools.0.function.parameters.oneOf": [] }],
    "`true` as a schema": [{ "body.tools.0.function.parameters.properties.city": true }],
    "an array with no items": [{ "body.tools.0.function.parameters.properties.city.type": "array" }],
    "a schema that strict mode cannot take": [{ "body.tools.0.function.strict": true }],
    "a file outside a user's message": [{ "body.messages.2.content": [{ type: "image_url", image_url: { url: toUrl(png(1)) } }] }],
    "a file with no name": [{ "body.messages.0.content": [{ type: "file", file: { file_data: toUrl(PDF) } }] }],
    "a file that does not open": [{ "body.messages.0.content": [{ type: "image_url", image_url: { url: toUrl(DAMAGED_PNG) } }] }],
  },

  anthropic: {
    "no version": [{ "headers.anthropic-version": undefined }],
    "no output limit": [{ "body.max_tokens": undefined }],
    "too high an output limit": [{ "body.max_tokens": 128_001 }],
    "sampling settings": [{ "body.temperature": 1 }],
    "the wrong kind of thinking": [
      { "body.thinking": { type: "enabled", budget_tokens: 1024 } },
      { "body.thinking": { type: "adaptive" }, "body.model": "claude-haiku-4-5" },
    ],
    "a budget out of range": [{ "body.thinking": { type: "enabled", budget_tokens: 2000 }, "body.model": "claude-haiku-4-5" }],
    "a forced tool": [{ "body.tool_choice": { type: "any" } }],
    "an empty message": [{ "body.messages.0.content": [] }],
    "a blank text": [{ "body.messages.1.content.2.text": " \n" }, { "body.system": "" }],
    "an empty list as a result": [{ "body.messages.2.content.0.content": [] }],
    "a final assistant message": [{ "body.messages.3": { role: "assistant", content: "So" } }],
    "a call with no result": [{ "body.messages.2.content.1": undefined }],
    "a result with no call": [{ "body.messages.1.content.4": undefined }],
    "text before a result": [{ "body.messages.2.content.0": marked, "body.messages.1.content.3": undefined }],
    "a repeated id": [withIds("same", "same")],
    "an illegal id": [withIds("functions.weather:0", "b")],
    "an input that is no object": [{ "body.messages.1.content.3.input": "{}" }],
    "five cache marks": [{ "body.system": Array(4).fill(marked), "body.cache_control": marked.cache_control }],
    "a mark on thinking": [{ "body.messages.1.content.0.cache_control": marked.cache_control }],
    "an illegal tool name": [{ "body.tools.0.name": "sky.weather" }],
    "a schema whose root is no plain object": [{ "body.tools.0.input_schema.type": undefined }],
    "a schema that strict mode cannot take": [
      { "body.tools.0.strict": true },
      { "body.output_config": { format: { type: "json_schema", schema: { type: "integer", minimum: 0 } } } },
    ],
    "too heavy an image": [{ "body.messages.2.content.0.content": [image(png(1, Buffer.alloc(4 * 2 ** 20)))] }],
    "a file that does not open": [DAMAGED_PNG, { ...png(1), mediaType: "image/jpeg" }].map((it) => ({ "body.messages.2.content.2": image(it) })),
    "too wide an image": [{ "body.messages.2.content.2": image(png(8001)) }, { "body.messages.2.content.0.content": Array(21).fill(image(png(2001))) }],
    "a bad signature": [
      { "body.messages.1.content.0.thinking": "Two cities" },
      { "body.messages.1.content.0.signature": undefined },
      { "body.messages.1.content.1.data": "AAAA" },
      { "body.model": "claude-haiku-4-5" },
    ],
    "stale thinking": [
      { "body.system": "Be kind." },
      { "body.tools.0.description": "Swapped." },
      { "body.messages.0.content": "A summary." },
      { "body.messages.1.content.0": undefined },
    ],
  },

  responses: {
    "a stored or shortened conversation": [{ "body.store": undefined }, { "body.truncation": "auto" }],
    "a tool that leaves `strict` to the server": [{ "body.tools.0.strict": undefined }],
    "too low an output limit": [{ "body.max_output_tokens": 15 }],
    "reasoning settings for a model with none": [{ "body.model": "gpt-4.1", "body.reasoning": { effort: "low" } }],
    "an item that was not stored": [{ "body.input.1.encrypted_content": undefined }, { "body.input.1": { type: "item_reference", id: "rs_1" } }],
    "reasoning with no summary": [{ "body.input.1.summary": undefined }],
    "reasoning from elsewhere": [{ "body.input.1.encrypted_content": "AAAA" }, { "body.model": "gpt-4.1" }],
    "reasoning without what followed it": [{ "body.input.2": undefined }],
    "an id without its reasoning": [{ "body.input.1": undefined }],
    "a repeated item": [{ "body.input.3.id": "fc_1", "body.input.4.id": "fc_1" }],
    "an item's id of another kind": [{ "body.input.3.id": "toolu_1" }],
    "too long an id": [{ "body.input.3.call_id": "c".repeat(65) }],
    "a call with no result": [{ "body.input.6": undefined }],
    "a result with no call": [{ "body.input.4": undefined }],
    "too long a result": [{ "body.input.5.output": "a".repeat(10_485_761) }],
    "a part of the other role": [{ "body.input.2.content.0.type": "input_text" }],
    "an illegal tool name": [{ "body.tools.0.name": "sky.weather" }],
    "a schema whose root is no plain object": [{ "body.tools.0.parameters.anyOf": [] }],
    "a schema that strict mode cannot take": [{ "body.text": { format: { type: "json_schema", name: "a", schema: SCHEMA, strict: true } } }],
    "a file with no name": [{ "body.input.0.content": [{ type: "input_file", file_data: toUrl(PDF) }] }],
    "a file that does not open": [{ "body.input.5.output": [{ type: "input_image", image_url: toUrl(DAMAGED_PNG) }] }],
  },

  gemini: {
    "a role of another protocol": [{ "body.contents.1.role": "assistant" }],
    "an empty content": [{ "body.contents.0.parts": [] }],
    "an empty part": [{ "body.contents.0.parts.0.text": "" }],
    "the model's turn first or last": [{ "body.contents.0": undefined }, { "body.contents.2": undefined }],
    "a call after the model's own turn": [{ "body.contents.2": { role: "model", parts: [{ functionCall: { name: "weather" } }] }, "body.contents.3": { role: "user", parts: [{ text: "So?" }] } }],
    "more or fewer results than calls": [{ "body.contents.2.parts.1": undefined }],
    "other parts beside results": [{ "body.contents.2.parts.2": { text: "And?" } }],
    "a result of another call": [{ "body.contents.2.parts.0.functionResponse.name": "time" }, { "body.contents.2.parts.0.functionResponse.id": undefined }],
    "a result that is no object": [{ "body.contents.2.parts.0.functionResponse.response": "Sun" }],
    "`$ref` in a result": [{ "body.contents.2.parts.0.functionResponse.response.output": [{ $ref: "#" }] }],
    "an unsigned first call": [{ "body.contents.1.parts.0.thoughtSignature": undefined }],
    "the stand-in on a later call": [{ "body.contents.1.parts.1.thoughtSignature": STAND_IN }],
    "an illegal tool name": [{ "body.tools.0.functionDeclarations.0.name": "3d" }],
    "JSON Schema as `parameters`": [{ "body.tools.0.functionDeclarations.0.parameters": { ...SCHEMA, additionalProperties: false } }],
    "`$ref` with siblings": [{ "body.generationConfig": { responseJsonSchema: { items: { $ref: "#", description: "A" } } } }],
    "a schema with no JSON type": [{ "body.generationConfig": { responseJsonSchema: SCHEMA } }],
    "JSON beside tools before Gemini 3": [{ model: "gemini-2.5-flash", "body.generationConfig": { responseMimeType: "application/json" } }],
    "a thinking level before Gemini 3": [{ model: "gemini-2.5-flash", "body.generationConfig": { thinkingConfig: { thinkingLevel: "LOW" } } }],
    "a file in a result before Gemini 3": [{ model: "gemini-2.5-flash", "body.contents.2.parts.0.functionResponse.parts": [{}] }],
    "a file that does not open": [{ "body.contents.0.parts.1": { inlineData: { mimeType: "image/png", data: DAMAGED_PNG.data } } }],
    "a bad signature": [{ "body.contents.1.parts.0.functionCall.args": {} }, { model: "gemini-2.5-flash" }],
  },
};

function withIds(first: string, second: string): Edit {
  return {
    "body.messages.1.content.3.id": first,
    "body.messages.1.content.4.id": second,
    "body.messages.2.content.0.tool_use_id": first,
    "body.messages.2.content.1.tool_use_id": second,
  };
}

function edited<T extends object>(original: T, edit: Edit): T {
  const copy = structuredClone(original);
  for (const [path, value] of Object.entries(edit)) {
    const keys = path.split(".");
    const last = keys.pop() ?? "";
    const parent = keys.reduce((inner, key) => Reflect.get(inner, key), copy as object);
    if (value !== undefined) Reflect.set(parent, last, value);
    else if (Array.isArray(parent)) parent.splice(Number(last), 1);
    else Reflect.deleteProperty(parent, last);
  }
  return copy;
}

function post(mock: Mock, body: object, edit: Edit = {}): Promise<Response> {
  const headers = { authorization: `Bearer ${KEY}`, "x-api-key": KEY, "x-goog-api-key": KEY, "anthropic-version": "2023-06-01" };
  const request = edited({ model: mock.protocol.models[0], headers, body }, edit);
  const paths = { chat: "chat/completions", anthropic: "messages", responses: "responses", gemini: `models/${request.model}:streamGenerateContent?alt=sse` };
  return fetch(`${mock.url}/${paths[mock.name]}`, { method: "POST", headers: request.headers, body: JSON.stringify(request.body) });
}

const sound: [ProtocolName, object][] = [];

for (const name of PROTOCOL_NAMES) {
  describe(name, () => {
    test("each rule has a fault to refuse", () => {
      assert.deepEqual(Object.keys(FAULTS[name]), Object.keys(PROTOCOLS[name].rules));
    });

    test("the official SDK reads an answer, which is taken back as it was but not with a fault", async (t) => {
      const mock = await Mock.start(t, name);
      mock.otherwise = ANSWER;
      const body = await ROUND_TRIPS[name](mock.url, mock.protocol.models[0]);
      sound.push([name, body]);

      const response = await post(mock, body);
      assert.deepEqual(mock.refusals, []);
      assert.deepEqual(await read(name, { status: response.status, contentType: "text/event-stream", body: await response.text() }), {
        ...ANSWER,
        calls: ANSWER.calls.map(({ name, input }) => ({ name, arguments: input })),
        finishReason: "tool_calls",
      });

      for (const [rule, edits] of Object.entries(FAULTS[name])) {
        for (const edit of edits) {
          const { status } = await post(mock, body, edit);
          assert.deepEqual([status, mock.refusals.splice(0)], [400, [rule]]);
        }
      }

      const { ok } = await post(mock, body, { headers: {} });
      assert.deepEqual([ok, mock.refusals], [false, ["a wrong key"]]);
    });
  });
}

test("the SDKs' types take those requests, but no unknown field, wrong value or missing field", () => {
  const faults: Record<ProtocolName, Edit[]> = {
    chat: [{ "messages.1.thinking": "Hm." }, { "messages.2.role": "result" }, { "messages.2.tool_call_id": undefined }],
    anthropic: [{ "messages.1.content.3.index": 0 }, { max_tokens: "9" }, { "tools.0.input_schema": undefined }],
    responses: [{ "input.3.thought": "Hm." }, { "input.2.phase": "late" }, { "input.3.call_id": undefined }],
    gemini: [{ "contents.1.parts.0.thought_signature": "A" }, { generationConfig: { thinkingConfig: { thinkingLevel: "SOME" } } }, { contents: undefined }],
  };
  const faulty = sound.flatMap(([name, body]) => faults[name].map((edit): [ProtocolName, object] => [name, edited(body, edit)]));
  const errors = typeErrors([...sound, ...faulty]);
  assert.deepEqual(errors.map((error) => error.split(":")[0]), PROTOCOL_NAMES.flatMap((name) => [name, name, name]), errors.join("\n"));
});
