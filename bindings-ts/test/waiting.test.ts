/** The client and calls that wait, against the real binary. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { startModel } from "../e2e/support/model.ts";
import { becomes } from "../e2e/support/wait.ts";
import type { Reply, Wait } from "../src/client/index.ts";
import { HOLD_PAYMENTS, serve } from "./support/binary.ts";

const PAY = { input: '/call echo {"text": "pay 900"}', sessionId: "s" };

function waitOf({ finishReason, waitingFor = [] }: Reply): Wait {
  assert.deepEqual([finishReason, waitingFor.length], ["waiting", 1]);
  return waitingFor[0] as Wait;
}

test("a reply says what it waits for, and the job ends with the input as it was corrected", async (t) => {
  const { client } = await serve(t, { config: `${HOLD_PAYMENTS}approval = { type = "pay" }\n[approval.pay]\nallow_edits = true` });
  const { kind, id, callId } = waitOf(await client.invoke(PAY, { invocationId: "first" }));
  assert.deepEqual([kind, (await client.approvals.get(id)).mayEdit], ["approval", true]);
  const jobs = [client.invoke(PAY, { invocationId: "first", wait: "job" }), client.reply("first", { wait: "job" })];

  await assert.rejects(client.approvals.decide(id, { decision: "approve", input: { text: 9 } }), { status: 400, code: "INPUT_INVALID" });
  const input = { text: "pay 9" };
  assert.deepEqual((await client.approvals.decide(id, { decision: "approve", input })).correctedInput, input);
  const [repeated, read] = await Promise.all(jobs);
  assert.deepEqual([repeated?.finishReason, read], ["stop", repeated]);
  assert.equal((await client.reply("first")).finishReason, "waiting");

  const seen: string[] = [];
  for await (const event of client.sessions.events("s")) {
    if (event.type === "approval.decided") seen.push(`${event.status} by ${event.approver?.id}`);
    if (event.type !== "approval.resolved") continue;
    assert.deepEqual([event.callId, event.correctedInput, event.outcome], [callId, input, { status: "ok", data: input }]);
    break;
  }
  assert.deepEqual(seen, ["approved by operator"]);
});

test("cancelling withdraws what a job waits for", async (t) => {
  const { client } = await serve(t, { config: HOLD_PAYMENTS });
  const { id } = waitOf(await client.invoke(PAY, { invocationId: "first" }));
  await client.cancel("first");
  await assert.rejects(client.reply("first", { wait: "job" }), { code: "CANCELLED" });
  assert.equal((await client.approvals.get(id)).status, "expired");
});

test("a deferred call is given its result once, and that can be read", async (t) => {
  const { client } = await serve(t);
  const ask = async () => waitOf(await client.invoke({ input: '/call user.ask {"question": "Which?"}' }));
  const { kind, id } = await ask();
  assert.deepEqual([kind, await client.executions.get(id)], ["result", { status: "deferred", executionId: id, message: "Which?" }]);
  await assert.rejects(client.executions.complete(id, { data: { answer: 1 } }), { status: 400 });

  const answered = { status: "ok", data: { answer: "This" } };
  assert.deepEqual(await client.executions.complete(id, { data: answered.data }), answered);
  assert.deepEqual(await client.executions.complete(id, { data: answered.data }), answered);
  await assert.rejects(client.executions.complete(id, { error: "No." }), { status: 409, code: "CONFLICT" });
  assert.deepEqual(await client.executions.get(id), answered);

  const failed = await client.executions.complete((await ask()).id, { error: "Nobody is here." });
  assert.equal(failed.status === "error" && failed.error.message, "Nobody is here.");
  await assert.rejects(client.executions.get("unknown"), { status: 404 });
});

test("a turn has only the tools that it names, and a steer gets that turn's reply", async (t) => {
  const model = await startModel(t);
  const { client } = await serve(t, { config: model.config });
  const first = client.invoke({ input: "One", sessionId: "s", tools: ["now"] });
  const step = await model.next();
  assert.deepEqual(step.request.tools?.map((tool) => tool.function.name), ["now"]);

  const steer = client.invoke({ input: "Two", sessionId: "s", steer: true }, { invocationId: "steer" });
  // Only an invocation that the host has stored keeps a reader waiting.
  await becomes(() => client.reply("steer", { signal: AbortSignal.timeout(1000) }).catch((error: Error) => error.name), "TimeoutError");
  step.call("now", {});
  const last = await model.next();
  assert.equal(last.request.messages.at(-1)?.content, "Two");
  last.text("Both.").end();
  const replies = await Promise.all([first, steer]);
  assert.deepEqual(replies.map(({ message }) => message.content), ["Both.", "Both."]);
});
