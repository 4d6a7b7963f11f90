/** The real binary in front of strict mocks. */

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import { Host, TOKEN, type HostOptions } from "../../e2e/support/host.ts";
import { Client, type Invocation, type Reply } from "../../src/client/index.ts";
import { Mock } from "../mocks/mock.ts";
import { KEY, type Item, type Prompt } from "../mocks/protocol.ts";
import { PROTOCOL_NAMES, type ProtocolName } from "../recordings/read.ts";

/** Every request that a host has sent, for the check against the SDKs' types. */
export const sent: [ProtocolName, unknown][] = [];

export interface Options extends HostOptions {
  /** More lines for the first `[[provider]]`. */
  provider?: string;
  /** More lines for `[agent]`. */
  agent?: string;
}

/** One session on a host. */
export class Chat {
  readonly host: Host;
  readonly client: Client;
  sessionId = crypto.randomUUID();

  constructor(host: Host) {
    this.host = host;
    this.client = new Client({ baseUrl: host.url, token: TOKEN });
  }

  ask(input: string, more: Partial<Invocation> = {}): Promise<Reply> {
    return this.client.invoke({ input, sessionId: this.sessionId, ...more });
  }

  /** The text of the answer. */
  async say(input: string, more?: Partial<Invocation>): Promise<string> {
    return (await this.ask(input, more)).message.content;
  }

  async events() {
    return (await this.client.sessions.recentEvents(this.sessionId)).events;
  }
}

/** A provider is named after its protocol, and a second of the same protocol is `spare`. */
function configOf(mocks: Mock[], { provider = "", agent = "", config = "" }: Options = {}): string {
  const tables = mocks.map((mock, index) => `
    [[provider]]
    name = "${index > 0 && mock.name === mocks[0]?.name ? "spare" : mock.name}"
    protocol = "${mock.name}"
    base_url = "${mock.url}"
    models = ${JSON.stringify(mock.protocol.models)}
    api_key_env = "KEY"
    ${index === 0 ? provider : ""}`);
  return [...tables, `[agent]\nsystem_prompt = "Be brief."\n${agent}`, config].join("\n");
}

/** Runs a test, which also fails if a mock has refused a request or still waits for one. */
export async function withHost(t: TestContext, mocks: Mock[], options: Options, run: (chat: Chat) => Promise<void>): Promise<void> {
  const host = await Host.start(t, { ...options, config: configOf(mocks, options), env: { KEY } });
  try {
    await run(new Chat(host));
  } finally {
    sent.push(...mocks.flatMap(({ name, bodies }) => bodies.map((body): [ProtocolName, unknown] => [name, body])));
    assert.deepEqual(mocks.flatMap(({ refusals }) => refusals), []);
  }
  assert.deepEqual(mocks.flatMap(({ steps }) => steps), []);
}

/** The same test for each protocol. */
export function onEach(title: string, run: (mock: Mock, t: TestContext) => Promise<void>): void {
  describe(title, { concurrency: true }, () => {
    for (const name of PROTOCOL_NAMES) test(name, async (t) => run(await Mock.start(t, name), t));
  });
}

/** The same, with a host that has that one provider. */
export function conforms(title: string, options: Options, run: (mock: Mock, chat: Chat) => Promise<void>): void {
  onEach(title, (mock, t) => withHost(t, [mock], options, (chat) => run(mock, chat)));
}

/** This mock, and one for each other protocol. */
export async function withOthers(t: TestContext, first: Mock): Promise<Mock[]> {
  return [first, ...(await Promise.all(PROTOCOL_NAMES.filter((name) => name !== first.name).map((name) => Mock.start(t, name))))];
}

export function routeOf({ name, protocol }: Mock, model = protocol.models[0]) {
  return { route: { provider: name, model } };
}

export function echo(text: string, id?: string) {
  return { name: "echo", input: { text }, id };
}

export function lastPrompt({ prompts }: Mock): Prompt {
  return prompts.at(-1) ?? assert.fail("the model got no request");
}

export function textsOf({ items }: Prompt, kind: Item["kind"]): string[] {
  return items.filter((item) => item.kind === kind).map(({ text }) => text);
}

/** Asserts that the model sees these calls of `echo`, each tied to its own result. */
export function assertEchoed({ items }: Prompt, texts: string[]): void {
  const calls = items.filter(({ kind }) => kind === "call");
  assert.deepEqual(calls.map(({ text }) => text), texts.map((text) => `echo ${JSON.stringify({ text })}`));
  calls.forEach((call, index) => {
    const result = items.slice(items.indexOf(call)).find(({ kind, id }) => kind === "result" && id === call.id);
    assert.ok(result?.text.includes(JSON.stringify(texts[index])), `${call.text} has the result ${result?.text}`);
  });
}

/** Asserts that each request, from this one on, starts with the whole of the one before. */
export function assertStablePrefix({ prompts }: Mock, from = 0): void {
  assert.ok(prompts.slice(from).length > 1);
  prompts.slice(from).reduce((before, after) => {
    assert.deepEqual(after.pieces.slice(0, before.pieces.length), before.pieces);
    return after;
  });
}
