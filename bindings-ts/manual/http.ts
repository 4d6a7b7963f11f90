/** Requests are sent as they are written, and samples are held against real answers. */

import assert from "node:assert/strict";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { Ajv2020 } from "ajv/dist/2020.js";
import { Host } from "../e2e/support/host.ts";
import { startModel } from "../e2e/support/model.ts";
import { becomes } from "../e2e/support/wait.ts";
import type { Reply } from "../src/client/index.ts";
import { HOLD_PAYMENTS, serve } from "../test/support/binary.ts";
import { fill, readSource, snippet } from "./support/fences.ts";
import { DEFAULT_URL, listen, ORDERS } from "./support/fixtures.ts";
import { Terminal } from "./support/terminal.ts";

const PAGE = "docs/http.md";
const ajv = new Ajv2020({ strict: false, validateFormats: false });
ajv.addSchema(JSON.parse(readSource("schemas/openapi.json")), "api");

/** `actual`, with the sample's text wherever that has an ellipsis for a string. */
function elide(actual: unknown, sample: unknown): unknown {
  if (typeof actual === "string" && typeof sample === "string" && sample.endsWith("…")) return sample;
  if (typeof actual !== "object" || actual === null) return actual;
  const entries = Object.entries(actual).map(([key, value]) => [key, elide(value, Object(sample)[key])]);
  return Array.isArray(actual) ? entries.map(([, value]) => value) : Object.fromEntries(entries);
}

/** The sample fits this schema of the API, and is what the host gave. */
function assertSample(json: string | undefined, schema: string, actual: unknown): void {
  const sample = JSON.parse(json ?? "");
  assert.ok(ajv.validate(`api#/components/schemas/${schema}`, sample), ajv.errorsText());
  assert.deepEqual(elide(actual, sample), sample);
}

describe("http", { concurrency: true }, () => {
  test("curl runs a turn, and approves a call", async (t) => {
    const terminal = new Terminal(t);
    terminal.configure(HOLD_PAYMENTS);
    const { url, token, client } = await terminal.serve();
    const curl = async (phrase: string) =>
      JSON.parse(await terminal.run(fill(snippet(PAGE, "sh", phrase), { [DEFAULT_URL]: url, "curl ": "curl --silent " })));
    assert.equal((await curl("/invocations/")).sessionId, "demo");

    const held = await client.capabilities.call("echo", { text: "pay 900" });
    assert.equal(held.status, "approval-required");
    Object.assign(terminal.env, { HARNESS_TOKEN: token, ID: held.approvalId });
    assert.deepEqual((await curl("/decision")).outcome, { status: "ok", data: { text: "pay 900" } });
  });

  test("an invocation, its answer and its events", async (t) => {
    const model = await startModel(t, ["deepseek-flash"]);
    const host = await Host.start(t, { config: fill(model.config, { '"mock"': '"deepseek"' }) });
    const reply = host.json<Reply>("/api/v1/agent/invocations/first", JSON.parse(snippet(PAGE, "json", '"Where is order 1?"')));
    (await model.next()).call("now", {});
    (await model.next()).text("On its").text(" way.").end();
    // The mock counts no tokens.
    const usage = { ...(await reply).usage, input: 412, output: 37 };
    assertSample(snippet(PAGE, "json", '"invocationId": "first"'), "Reply", { ...(await reply), usage });

    const frame = /^id: \d+\.\d+\ndata: (.*"On its".*)\n/m;
    let stream = "";
    for await (const bytes of (await host.fetch("/api/v1/sessions/demo/events")).body ?? []) {
      stream += Buffer.from(bytes);
      if (stream.includes("turn.finished")) break;
    }
    const event = JSON.parse(frame.exec(stream)?.[1] ?? assert.fail(stream));
    assertSample(frame.exec(snippet(PAGE, "text"))?.[1], "Event", event);
  });

  test("a reply that waits", async (t) => {
    const model = await startModel(t, ["deepseek-flash"]);
    const host = await Host.start(t, { config: `${HOLD_PAYMENTS}\n${fill(model.config, { '"mock"': '"deepseek"' })}` });
    const reply = host.json<Reply>("/api/v1/agent/invocations/pay", { input: "Pay.", sessionId: "demo" });
    (await model.next()).call("echo", { text: "pay 900" });
    const usage = { input: 398, output: 21 };
    assertSample(snippet(PAGE, "json", '"waitingFor"'), "Reply", { ...(await reply), usage });
  });

  test("the envelopes", async (t) => {
    const { client } = await serve(t, { config: HOLD_PAYMENTS, catalog: ORDERS });
    const check = async (samples: string, ...calls: [string, object][]) => {
      const lines = samples.trim().split("\n");
      assert.equal(lines.length, calls.length);
      for (const [id, input] of calls) assertSample(lines.shift(), "Envelope", await client.capabilities.call(id, input));
    };
    const held: [string, object] = ["echo", { text: "pay" }];
    await check(snippet(PAGE, "json", '"status"'), ["echo", { text: "hi" }], held, ["orders.stall", {}]);
    const refund = (amount: unknown): [string, object] => ["orders.refund", { amount }];
    await check(snippet("docs/capabilities.md", "json"), refund(120), held, refund("all"));
  });

  test("the log of an approval and a crash", async (t) => {
    const folder = await mkdtemp(join(tmpdir(), "harness-crash-"));
    t.after(() => rm(folder, { recursive: true }));
    const host = await Host.start(t, { config: "[agent]\nlease_seconds = 2", args: ["--workspace", folder] });
    const log = async () => (await (await host.fetch("/api/v1/sessions/s/log")).text()).trim().split("\n");
    const request = { sessionId: "s", input: '/call shell.run {"command": "touch started; sleep 20"}' };
    const { waitingFor } = await host.json<Reply>("/api/v1/agent/invocations/i1", request);
    const deciding = assert.rejects(host.fetch(`/api/v1/approvals/${waitingFor?.[0]?.id}/decision`, { decision: "approve" }));
    await becomes(async () => [await readdir(folder), (await log()).length], [["started"], 11]);
    await host.stop("SIGKILL");
    await deciding;
    await host.resume();
    await host.json("/api/v1/agent/invocations/i1?wait=job", request);

    // How many entries the text takes depends on the machine's speed.
    const types = (await log()).map((line) => JSON.parse(line).type).filter((it, at, all) => it !== all[at - 1]);
    assert.deepEqual(types, snippet("docs/agent.md", "text").match(/(?<=^[ \d]\d )\S+/gm));
  });

  test("a provider's error", async (t) => {
    const provider = await listen(t, (_, response) => response.writeHead(429, { "retry-after": "7" }).end());
    const host = await Host.start(t, { args: ["--base-url", provider, "--model", "mock", "--retries", "0"] });
    const response = await host.fetch("/api/v1/agent/invocations/first", { input: "Hello" });
    assertSample(snippet(PAGE, "json", "PROVIDER_ERROR"), "Error", await response.json());
  });
});
