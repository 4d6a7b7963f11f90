/** A provider on a local socket. It refuses what the real one refuses, and otherwise says what its test tells it to. */

import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";
import type { ProtocolName } from "../recordings/read.ts";
import { anthropic } from "./anthropic.ts";
import { chat } from "./chat.ts";
import { gemini } from "./gemini.ts";
import { isObject, KEY, type Answer, type Failure, type Prompt, type Protocol, type Response, type Usage } from "./protocol.ts";
import { responses } from "./responses.ts";

export const PROTOCOLS: Record<ProtocolName, Protocol> = { chat, anthropic, responses, gemini };

/** How to meet one request. A function can look at it, or act while the model is said to think. */
export type Step = Answer | Failure | ((prompt: Prompt) => Answer | Failure | Promise<Answer | Failure>);

/** JSON in which the order of keys makes no difference. */
function canonical(value: unknown): string {
  const sorted = (object: object) => Object.fromEntries(Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1)));
  return JSON.stringify(value, (_, inner) => (isObject(inner) ? sorted(inner) : inner));
}

/** Harness holds a provider's count against the request's growth, so the count must be a likely one. */
function count({ system, tools, items }: Prompt): Usage {
  const texts = items.map(({ kind, text }) => (kind === "file" ? "a file".repeat(100) : text));
  const input = Math.ceil(JSON.stringify([system, tools, texts]).length / 4);
  return { input, output: 10, cacheRead: 0, cacheWrite: 0, reasoning: 0 };
}

export class Mock {
  readonly name: ProtocolName;
  readonly protocol: Protocol;
  /** The base URL. */
  url = "";
  /** The body of each request, also of those that were refused. */
  readonly bodies: unknown[] = [];
  /** What the model read in each request that passed the rules. */
  readonly prompts: Prompt[] = [];
  /** Why each of the others was refused, which is mostly the name of a rule. */
  readonly refusals: string[] = [];
  /** The steps that no request has come for yet. */
  readonly steps: Step[] = [];
  /** The step for a request that finds no other. */
  otherwise?: Step;
  #secret = randomUUID();

  private constructor(name: ProtocolName) {
    this.name = name;
    this.protocol = PROTOCOLS[name];
  }

  static async start(t: TestContext, name: ProtocolName): Promise<Mock> {
    const mock = new Mock(name);
    const server = createServer(async (request, response) => {
      const { status, headers, body } = await mock.#respond(request).catch((error) => mock.#refuse(String(error?.stack)));
      const [type, text] = typeof body === "string" ? ["text/event-stream", body] : ["application/json", JSON.stringify(body)];
      response.writeHead(status, { "content-type": type, ...headers }).end(text);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close().closeAllConnections());
    mock.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
    return mock;
  }

  will(...steps: Step[]): void {
    this.steps.push(...steps);
  }

  /** Makes every earlier signature a stranger's, as a key of another account does. */
  changeAccount(): void {
    this.#secret = randomUUID();
  }

  async #respond(incoming: IncomingMessage): Promise<Response> {
    const { protocol } = this;
    const { method, url = "", headers } = incoming;
    // Harness may ask a server for its models' windows, which this one does not tell.
    if (method === "GET" || url.startsWith("/api/")) return { status: 404, body: {} };
    if (!protocol.path.test(url)) return this.#refuse(`the path ${url}`);
    if (protocol.keyOf(headers) !== KEY) return this.#refuse("a wrong key", protocol.failures["bad key"]);

    const sign = (...facts: unknown[]) => createHmac("sha256", this.#secret).update(canonical(facts)).digest("base64");
    const request = { url, headers, body: await json(incoming), sign };
    this.bodies.push(request.body);
    for (const [name, rule] of Object.entries(protocol.rules)) {
      if (rule.when(request)) return this.#refuse(name, protocol.refuse(rule));
    }

    const prompt = protocol.read(request);
    this.prompts.push(prompt);
    const step = this.steps.shift() ?? this.otherwise;
    if (!step) return this.#refuse("a request that the test did not expect");
    const answer = typeof step === "function" ? await step(prompt) : step;
    if (typeof answer === "string") return protocol.failures[answer];
    return { status: 200, body: protocol.stream({ usage: count(prompt), ...answer }, request) };
  }

  #refuse(why: string, response = this.protocol.refuse({ says: why })): Response {
    this.refusals.push(why);
    return response;
  }
}
