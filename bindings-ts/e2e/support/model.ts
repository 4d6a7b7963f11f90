import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { eventually } from "./wait.ts";

interface ModelRequest {
  model: string;
  messages: { role: string; content: string | null }[];
  tools?: { function: { name: string } }[];
}

/** One request to the model, which the test answers piece by piece. */
export class Reply {
  readonly request: ModelRequest;
  /** Whether the connection has ended, from either side. */
  closed = false;
  readonly #response: ServerResponse;

  constructor(request: ModelRequest, response: ServerResponse) {
    this.request = request;
    this.#response = response;
    response.on("close", () => (this.closed = true));
  }

  text(content: string): this {
    return this.#send({ content });
  }

  reasoning(text: string): this {
    return this.#send({ reasoning_content: text });
  }

  /** Ends the step with a tool call. */
  call(name: string, input: unknown, reason = "tool_calls"): void {
    this.#sendCall(0, name, input).end(reason);
  }

  /** Ends the step with several. */
  calls(...calls: [name: string, input: unknown][]): void {
    calls.forEach(([name, input], index) => this.#sendCall(index, name, input));
    this.end("tool_calls");
  }

  end(reason = "stop"): void {
    this.#send({}, reason).#response.end("data: [DONE]\n\n");
  }

  /** Ends the stream with no finish reason, which the host retries. */
  breakOff(): void {
    this.#response.end();
  }

  refuse(status: number, message: string, headers: Record<string, string> = {}): void {
    this.#response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify({ error: { message } }));
  }

  #sendCall(index: number, name: string, input: unknown): this {
    const call = { index, id: crypto.randomUUID(), type: "function", function: { name, arguments: JSON.stringify(input) } };
    return this.#send({ tool_calls: [call] });
  }

  #send(delta: object, reason: string | null = null): this {
    if (!this.#response.headersSent) this.#response.writeHead(200, { "content-type": "text/event-stream" });
    this.#response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: reason }] })}\n\n`);
    return this;
  }
}

export interface Model {
  /** The `[[provider]]` table that points a host here. */
  config: string;
  /** Waits for the host's next request. */
  next(): Promise<Reply>;
}

/** A Chat Completions server that says only what the test tells it to. */
export async function startModel(t: TestContext, models = ["mock"]): Promise<Model> {
  const waiting: Reply[] = [];
  const server = createServer(async (request, response) => {
    // Once a chat has grown, the host asks for the list of models to learn their windows.
    if (request.method === "GET") response.writeHead(404).end();
    else waiting.push(new Reply((await json(request)) as ModelRequest, response));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return {
    config: `[[provider]]\nname = "mock"\nbase_url = "http://127.0.0.1:${port}"\nmodels = ${JSON.stringify(models)}\n`,
    next: () => eventually(() => waiting.shift() ?? assert.fail("the model got no request")),
  };
}
