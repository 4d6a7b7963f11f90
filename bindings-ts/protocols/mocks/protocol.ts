/** What the four mocks have in common, in terms that belong to no protocol. */

import type { IncomingHttpHeaders } from "node:http";
import type { Answer as Reading } from "../recordings/read.ts";

export const KEY = "key-of-the-provider";

/** Longer than Harness will wait, so that it fails the turn and tells the wait. */
export const LONG_WAIT_SECONDS = 120;

export type Usage = Reading["usage"];

/** What a test has the model say. */
export interface Answer {
  reasoning?: string;
  text?: string;
  calls?: { name: string; input: object; id?: string }[];
  /** By default the answer is whole. The last three are failures inside a 200 stream. */
  ending?: "length" | "filtered" | "unknown" | "broken off" | "overloaded" | "given up";
  /** By default the tokens are counted from the request. */
  usage?: Usage;
}

export type Failure = "bad key" | "overloaded" | "rate limit" | "no credit" | "overflow";

export interface Item {
  kind: "user" | "assistant" | "reasoning" | "call" | "result" | "file";
  /** A call is its name and its input, and a file is a data URL. */
  text: string;
  /** What ties a result to its call. */
  id?: string;
}

/** What the model gets to read. */
export interface Prompt {
  model: string;
  system: string;
  tools: { name: string; description?: string; schema: unknown }[];
  items: Item[];
  outputSchema?: unknown;
  /** The request's JSON in the order in which the provider caches it, without the marks that move. */
  pieces: string[];
  /** Whether the provider is asked to cache all of it, or does so unasked. */
  cached: boolean;
}

export interface Request<Body> {
  url: string;
  headers: IncomingHttpHeaders;
  body: Body;
  /** A signature that only this mock can make. */
  sign(...facts: unknown[]): string;
}

export interface Response {
  status: number;
  headers?: Record<string, string>;
  /** JSON, or the events of a stream. */
  body: object | string;
}

export interface Rule<Body> {
  /** The error's message. Where the provider's own words are known, it has those. */
  says: string;
  code?: string;
  when(request: Request<Body>): unknown;
}

export interface Protocol<Body = unknown> {
  /** The first is of the provider's newest kind, and the second differs in what it takes. */
  models: [string, string];
  path: RegExp;
  keyOf(headers: IncomingHttpHeaders): unknown;
  rules: Record<string, Rule<Body>>;
  refuse(rule: Pick<Rule<Body>, "says" | "code">): Response;
  failures: Record<Failure, Response>;
  read(request: Request<Body>): Prompt;
  stream(answer: Answer & { usage: Usage }, request: Request<Body>): string;
}

export function bearerOf(headers: IncomingHttpHeaders): string | undefined {
  return /^Bearer (.*)/.exec(headers.authorization ?? "")?.[1];
}

export function callText(name: string | undefined, input: unknown): string {
  return `${name} ${JSON.stringify(input)}`;
}

/** Text comes in pieces, so that a reader has to join them. */
export function halves(text: string): string[] {
  const characters = [...text];
  return [characters.splice(0, characters.length >> 1), characters].map((half) => half.join("")).filter(Boolean);
}

/** Server-sent events that are named after their `type`. */
export function namedEvents(events: { type: string }[]): string {
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
}

export function hasRepeats(values: unknown[]): boolean {
  return new Set(values).size < values.length;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
