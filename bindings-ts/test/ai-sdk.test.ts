/** The AI SDK's own loop, with a mock model, against the real binary. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { generateText, isStepCount, type ToolSet } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { harnessTools } from "../src/ai-sdk.ts";
import { pluginFiles, toolOf } from "../e2e/support/plugins.ts";
import { Client, type Envelope } from "../src/client/index.ts";
import { HOLD_PAYMENTS, serve, TOKEN } from "./support/binary.ts";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** Has a model call one tool, always under the same call id, and gives what it is then told. */
async function modelIsTold(tools: ToolSet, toolName: string, input: object) {
  const call = { type: "tool-call", toolCallId: "call_0", toolName } as const;
  const step = { usage, warnings: [] };
  const model = new MockLanguageModelV4({
    doGenerate: [
      {
        ...step,
        content: [{ ...call, input: JSON.stringify(input) }],
        finishReason: { unified: "tool-calls", raw: undefined },
      },
      { ...step, content: [], finishReason: { unified: "stop", raw: undefined } },
    ],
  });
  await generateText({ model, tools, prompt: "Go.", stopWhen: isStepCount(2) });

  const told = model.doGenerateCalls[1]?.prompt.at(-1)?.content[0];
  assert.ok(typeof told === "object" && told.type === "tool-result");
  return told.output;
}

async function modelCalls(tools: ToolSet, toolName: string, input: object): Promise<Envelope> {
  const told = await modelIsTold(tools, toolName, input);
  assert.ok(told.type === "json");
  return told.value as Envelope;
}

async function timesRun(client: Client, capabilityId: string): Promise<number> {
  const records = await Array.fromAsync(client.audit.all({ capabilityId }));
  return records.filter(({ type }) => type === "capability.completed").length;
}

test("offers what policy and the filter let through", async (t) => {
  const config = '[[policy]]\nname = "no-clock"\nids = ["now"]\ndecision = "hide"';
  const { client } = await serve(t, { config });
  assert.deepEqual(Object.keys(await harnessTools(client)), ["echo"]);
  assert.deepEqual(await harnessTools(client, { filter: ({ id }) => id !== "echo" }), {});
});

test("what the host keeps from its own model, or has it ask for, is not offered", async (t) => {
  const rule = (id: string, decision: string) => `[[policy]]\nname = "${id}"\nids = ["${id}"]\nsurfaces = ["agent"]\ndecision = "${decision}"\n`;
  const { client } = await serve(t, { config: rule("now", "deny") + rule("echo", "require-approval") });
  assert.deepEqual(await harnessTools(client), {});
  assert.deepEqual(Object.keys(await harnessTools(client, { allowHighRisk: true })), ["echo"]);
});

test("a call does not run with an integer that the SDK has rounded", async (t) => {
  const { client } = await serve(t);
  const told = await modelCalls(await harnessTools(client), "now", { ids: [2 ** 53 + 2] });
  assert.equal(told.status === "error" && told.error.code, "INPUT_INVALID");
  assert.equal(await timesRun(client, "now"), 0);
});

test("a high risk that nobody would be asked about is offered only on request", async (t) => {
  const backend = `export default (ctx) => {
    const tool = (name, risk, sideEffect, more) => ctx.tool(
      { name, risk, sideEffect, description: "A tool.", inputSchema: { type: "object" }, expose: ["direct"], ...more },
      () => null,
    );
    tool("edit", "high", "write");
    tool("held", "critical", "write", { approval: { reason: "Always." } });
    tool("note", "medium", "write");
    tool("peek", "critical", "read");
    tool("wipe", "critical", "destructive");
  };`;
  const { client } = await serve(t, { catalog: pluginFiles("it", { backend }) });
  const offered = async (allowHighRisk?: boolean) =>
    Object.keys(await harnessTools(client, { allowHighRisk, filter: ({ id }) => id.startsWith("it.") }));
  assert.deepEqual(await offered(), ["it_held", "it_note", "it_peek"]);
  assert.deepEqual(await offered(true), ["it_edit", "it_held", "it_note", "it_peek", "it_wipe"]);
});

test("a model gets an attachment as a file, and not as text", async (t) => {
  const tool = toolOf("scan", `async (_, call) => (await call.attach({ data: "JVBERi0x", name: "a.pdf" }), 1)`);
  const { client } = await serve(t, { catalog: pluginFiles("it", { backend: `export function apply(ctx) { ${tool} }` }) });
  const told = await modelIsTold(await harnessTools(client), "it_scan", {});
  assert.ok(told.type === "content");
  assert.deepEqual(JSON.parse(JSON.stringify(told.value)), [
    { type: "text", text: '{"status":"ok","data":1}' },
    { type: "file", data: { type: "data", data: "JVBERi0x" }, mediaType: "application/pdf", filename: "a.pdf" },
  ]);
});

test("a model's call is checked, run and audited", async (t) => {
  const { client } = await serve(t);
  const tools = await harnessTools(client);
  for (const text of ["one", "two"]) {
    assert.deepEqual(await modelCalls(tools, "echo", { text }), { status: "ok", data: { text } });
  }
  const invalid = await modelCalls(tools, "echo", { text: 3 });
  assert.equal(invalid.status === "error" && invalid.error.code, "INPUT_INVALID");
  assert.equal(await timesRun(client, "echo"), 2);
});

test("a call that needs approval tells the model so, and runs once approved", async (t) => {
  const { client } = await serve(t, { config: HOLD_PAYMENTS });
  const held = await modelCalls(await harnessTools(client), "echo", { text: "pay 900" });
  assert.equal(held.status, "approval-required");
  assert.equal(await timesRun(client, "echo"), 0);

  const { outcome } = await client.approvals.decide(held.approvalId, { decision: "approve" });
  assert.deepEqual(outcome, { status: "ok", data: { text: "pay 900" } });
  assert.equal(await timesRun(client, "echo"), 1);
});

test("a call whose answer is lost does not run twice", async (t) => {
  const { baseUrl } = await serve(t);
  let posts = 0;
  const lossy: typeof fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (init?.method === "POST" && ++posts === 1) throw new TypeError("connection reset");
    return response;
  };
  const client = new Client({ baseUrl, token: TOKEN, fetch: lossy });
  assert.equal((await modelCalls(await harnessTools(client), "echo", { text: "hi" })).status, "ok");
  assert.deepEqual([posts, await timesRun(client, "echo")], [2, 1]);
});

test("nor does one that a proxy gives up on, and the model is told not to repeat it", async (t) => {
  const { baseUrl } = await serve(t);
  const behindProxy: typeof fetch = async (url, init) => {
    const response = await fetch(url, init);
    return init?.method === "POST" ? new Response("Gateway Timeout", { status: 504 }) : response;
  };
  const client = new Client({ baseUrl, token: TOKEN, fetch: behindProxy });
  const told = await modelCalls(await harnessTools(client), "echo", { text: "hi" });
  assert.deepEqual(told.status === "error" && [told.error.code, told.error.inDoubt], ["OUTCOME_UNKNOWN", true]);
  assert.equal(await timesRun(client, "echo"), 1);
});

test("a run with keys of its own can be replayed", async (t) => {
  const { client } = await serve(t);
  const tools = await harnessTools(client, { idempotencyKey: (call) => `run:${call.toolCallId}` });
  assert.deepEqual(await modelCalls(tools, "now", {}), await modelCalls(tools, "now", {}));
  assert.equal(await timesRun(client, "now"), 1);
});
