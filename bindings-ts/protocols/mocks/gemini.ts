/** Gemini's generateContent. */

import { randomUUID } from "node:crypto";
import type * as Google from "@google/genai";
import { opens, toUrl, type File } from "./files.ts";
import { callText, halves, isObject, LONG_WAIT_SECONDS, type Item, type Protocol, type Request, type Response } from "./protocol.ts";
import { anywhere } from "./schemas.ts";

/** The SDK's enums, as the strings that they are on the wire. */
type Wire<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Wire<T[Key]> } : T;

/** The SDK has types for the body's fields, but puts the body together in untyped code. */
export type Body = Wire<{
  contents: Google.Content[];
  systemInstruction?: Google.Content;
  tools?: Google.Tool[];
  toolConfig?: Google.ToolConfig;
  generationConfig?: Google.GenerationConfig;
}>;
type Content = Wire<Google.Content>;
type Part = Wire<Google.Part>;

export const STAND_IN = "skip_thought_signature_validator";
const FINISH_REASONS = { length: "MAX_TOKENS", filtered: "SAFETY", unknown: "TIRED", "given up": "MALFORMED_FUNCTION_CALL" };

const modelOf = ({ url }: Request<Body>) => gemini.path.exec(url)?.[1] ?? "";
const isNewest = (request: Request<Body>) => modelOf(request) === gemini.models[0];
const partsOf = (content?: Content) => content?.parts ?? [];
const allParts = (body: Body) => body.contents.flatMap(partsOf);
const callsOf = (content?: Content) => partsOf(content).flatMap(({ functionCall }) => functionCall ?? []);
const resultsOf = (content?: Content) => partsOf(content).flatMap(({ functionResponse }) => functionResponse ?? []);
const firstCall = (content: Content) => partsOf(content).find(({ functionCall }) => functionCall);
const toolsOf = (body: Body) => body.tools?.flatMap((tool) => tool.functionDeclarations ?? []) ?? [];
const isStandIn = ({ thoughtSignature }: Part) => thoughtSignature === STAND_IN || thoughtSignature === btoa(STAND_IN);

/** It covers its own part, so it fails on any other, and on one that was merged with others. */
function signature(request: Request<Body>, { text, functionCall }: Part): string {
  return request.sign(modelOf(request), text, functionCall);
}

function hasKey(value: unknown, key: string): boolean {
  return typeof value === "object" && value !== null && (key in value || Object.values(value).some((inner) => hasKey(inner, key)));
}

function filesOf(part: Part): File[] {
  const blobs = [part, ...(part.functionResponse?.parts ?? [])].flatMap(({ inlineData }) => inlineData ?? []);
  return blobs.map(({ mimeType = "", data = "" }) => ({ mediaType: mimeType, data }));
}

function itemsOf(content: Content): Item[] {
  const items: Item[] = [];
  for (const part of partsOf(content)) {
    const { text, thought, functionCall: call, functionResponse: result } = part;
    const kind = thought ? "reasoning" : content.role === "model" ? "assistant" : "user";
    const last = items.at(-1);
    if (text && last?.kind === kind) last.text += text;
    else if (text) items.push({ kind, text });
    // With no ids, a result belongs to the call in its place.
    if (call) items.push({ kind: "call", id: call.id ?? String(callsOf(content).indexOf(call)), text: callText(call.name, call.args ?? {}) });
    if (result) {
      const value = result.response?.output ?? result.response?.error;
      const id = result.id ?? String(resultsOf(content).indexOf(result));
      items.push({ kind: "result", id, text: typeof value === "string" ? value : JSON.stringify(result.response) });
    }
    items.push(...filesOf(part).map((file): Item => ({ kind: "file", text: toUrl(file) })));
  }
  return items;
}

function error(code: number, status: string, message: string, ...details: object[]): Response {
  return { status: code, body: { error: { code, message, status, details } } };
}

const OVERLOADED = error(503, "UNAVAILABLE", "The model is overloaded. Please try again later.");

export const gemini: Protocol<Body> = {
  models: ["gemini-3-pro-preview", "gemini-2.5-flash"],
  path: /^\/v1\/models\/([^/:]+):streamGenerateContent\?alt=sse$/,
  keyOf: (headers) => headers["x-goog-api-key"],
  refuse: ({ says }) => error(400, "INVALID_ARGUMENT", says),

  rules: {
    "a role of another protocol": {
      says: "Please use a valid role: user, model.",
      when: ({ body }) => body.contents.some(({ role }) => role !== "user" && role !== "model"),
    },
    "an empty content": {
      says: "contents.parts must not be empty.",
      when: ({ body }) => !body.contents.length || [...body.contents, body.systemInstruction].some((it) => it && !partsOf(it).length),
    },
    "an empty part": {
      says: "Unable to submit request because it must have a text parameter.",
      when: ({ body }) =>
        [...allParts(body), ...partsOf(body.systemInstruction)].some(
          (part) => !(part.text || part.functionCall || part.functionResponse || part.inlineData || (part.text === "" && part.thoughtSignature)),
        ),
    },
    "the model's turn first or last": {
      says: "Please ensure that a conversation begins and ends with a user turn.",
      when: ({ body: { contents } }) => contents[0]?.role !== "user" || contents.at(-1)?.role !== "user",
    },
    "a call after the model's own turn": {
      says: "Please ensure that function call turn comes immediately after a user turn or after a function response turn.",
      when: ({ body }) => body.contents.some((content, at, all) => firstCall(content) && all[at - 1]?.role !== "user"),
    },
    "more or fewer results than calls": {
      says: "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.",
      when: ({ body }) => body.contents.some((content, at, all) => resultsOf(content).length !== callsOf(all[at - 1]).length),
    },
    "other parts beside results": {
      says: "A function response turn may have only function response parts.",
      when: ({ body }) => body.contents.some((content) => resultsOf(content).length && resultsOf(content).length < partsOf(content).length),
    },
    "a result of another call": {
      says: "function_response.name and id must be those of the function call.",
      when: ({ body }) =>
        body.contents.some((content, at, all) =>
          callsOf(content).some(({ name, id }, place) => {
            const result = resultsOf(all[at + 1])[place];
            return result?.name !== name || result?.id !== id;
          }),
        ),
    },
    "a result that is no object": {
      says: "Invalid value at 'function_response.response' (type.googleapis.com/google.protobuf.Struct)",
      when: ({ body }) => body.contents.flatMap(resultsOf).some(({ response }) => !isObject(response)),
    },
    "`$ref` in a result": {
      says: "The referenced name in function_response.response does not match to a display_name in the function_response.parts.",
      when: ({ body }) => body.contents.flatMap(resultsOf).some(({ response }) => hasKey(response, "$ref")),
    },
    "an unsigned first call": {
      says: "Function call is missing a thought_signature in functionCall parts.",
      when: (request) => isNewest(request) && request.body.contents.map(firstCall).some((part) => part && !part.thoughtSignature),
    },
    // Gemini may take this, but it turns off a check where there was nothing to check.
    "the stand-in on a later call": {
      says: "Only the first call of a step has a thought signature.",
      when: ({ body }) => body.contents.some((content) => partsOf(content).some((part) => isStandIn(part) && part !== firstCall(content))),
    },
    "an illegal tool name": {
      says: "Invalid function name. Must start with a letter or an underscore.",
      when: ({ body }) => toolsOf(body).some(({ name = "" }) => !/^[A-Za-z_][\w.:-]{0,63}$/.test(name)),
    },
    "JSON Schema as `parameters`": {
      says: "Invalid JSON payload received. Unknown name at 'tools[0].function_declarations[0].parameters': Cannot find field.",
      when: ({ body }) =>
        toolsOf(body).some((it) => anywhere(it.parameters, (part) => ["additionalProperties", "const", "$ref", "$schema"].some((word) => word in part))),
    },
    "`$ref` with siblings": {
      says: "A schema with $ref may have no other properties, except those that start with $.",
      when: ({ body }) => anywhere(body.generationConfig?.responseJsonSchema, (it) => it.$ref && Object.keys(it).some((word) => !word.startsWith("$"))),
    },
    "a schema with no JSON type": {
      says: "A response schema needs the response mime type 'application/json'.",
      when: ({ body: { generationConfig: config } }) => config?.responseJsonSchema && config.responseMimeType !== "application/json",
    },
    "JSON beside tools before Gemini 3": {
      says: "Function calling with a response mime type: 'application/json' is unsupported",
      when: (request) => !isNewest(request) && toolsOf(request.body).length && request.body.generationConfig?.responseMimeType === "application/json",
    },
    "a thinking level before Gemini 3": {
      says: "Thinking level is not supported for this model.",
      when: (request) => !isNewest(request) && request.body.generationConfig?.thinkingConfig?.thinkingLevel,
    },
    "a file in a result before Gemini 3": {
      says: "Multimodal function responses are not supported for this model.",
      when: (request) => !isNewest(request) && request.body.contents.flatMap(resultsOf).some(({ parts }) => parts?.length),
    },
    "a file that does not open": {
      says: "Unable to process input image. Please retry or report it.",
      when: ({ body }) => !allParts(body).flatMap(filesOf).every(opens),
    },
    "a bad signature": {
      says: "Corrupted thought signature.",
      when: (request) => allParts(request.body).some((it) => it.thoughtSignature && !isStandIn(it) && it.thoughtSignature !== signature(request, it)),
    },
  },

  failures: {
    "bad key": error(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.", {
      "@type": "type.googleapis.com/google.rpc.ErrorInfo",
      reason: "API_KEY_INVALID",
    }),
    overloaded: OVERLOADED,
    // It reads like an exhausted quota, and is a limit for one minute.
    "rate limit": error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota, please check your plan and billing details.", {
      "@type": "type.googleapis.com/google.rpc.RetryInfo",
      retryDelay: `${LONG_WAIT_SECONDS}s`,
    }),
    "no credit": error(403, "PERMISSION_DENIED", "This API method requires billing to be enabled."),
    overflow: error(400, "INVALID_ARGUMENT", "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
  },

  read(request) {
    const { body } = request;
    return {
      model: modelOf(request),
      system: partsOf(body.systemInstruction).map(({ text }) => text).join("\n"),
      tools: toolsOf(body).map((it) => ({ name: it.name ?? "", description: it.description, schema: it.parametersJsonSchema ?? it.parameters })),
      items: body.contents.flatMap(itemsOf),
      outputSchema: body.generationConfig?.responseJsonSchema,
      pieces: [body.systemInstruction, body.tools, ...body.contents].map((piece) => JSON.stringify(piece ?? null)),
      cached: true,
    };
  },

  stream({ reasoning = "", text = "", calls = [], ending, usage }, request) {
    const data = (value: object | string) => `data: ${JSON.stringify(value)}\r\n\r\n`;
    const event = (parts: Part[], finishReason?: string, usageMetadata: object = { promptTokenCount: usage.input }) =>
      data({ candidates: [{ index: 0, content: { role: "model", parts }, finishReason }], usageMetadata, modelVersion: modelOf(request) });
    const signed = (part: Part) => ({ ...part, thoughtSignature: signature(request, part) });
    const parts: Part[] = [
      ...halves(reasoning).map((piece) => ({ text: piece, thought: true })),
      ...halves(text).map((piece) => ({ text: piece })),
      ...calls
        .map(({ name, input, id = isNewest(request) ? randomUUID() : undefined }) => ({ functionCall: { id, name, args: { ...input } } }))
        .map((part, place) => (place === 0 ? signed(part) : part)),
    ];
    const content = parts.map((part) => event([part])).join("");
    if (ending === "broken off") return content;
    if (ending === "overloaded") return content + data(OVERLOADED.body);
    return content + event([calls.length ? { text: "" } : signed({ text: "" })], ending ? FINISH_REASONS[ending] : "STOP", {
      promptTokenCount: usage.input,
      cachedContentTokenCount: usage.cacheRead,
      candidatesTokenCount: usage.output - usage.reasoning,
      thoughtsTokenCount: usage.reasoning,
      totalTokenCount: usage.input + usage.output,
    });
  },
};
