/** The client against the real binary. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { appendFile, cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { binary } from "../e2e/support/host.ts";
import { Client, HarnessError, toUpload, type PluginAction, type SessionEvent } from "../src/client/index.ts";
import { HOLD_PAYMENTS, serve, TOKEN } from "./support/binary.ts";

async function restOfTurn(events: AsyncIterator<SessionEvent>): Promise<SessionEvent[]> {
  const turn: SessionEvent[] = [];
  while (turn.at(-1)?.type !== "turn.finished") turn.push((await events.next()).value);
  return turn;
}

function textOf(turn: SessionEvent[]): string {
  return turn.map((event) => (event.type === "text" ? event.delta : "")).join("");
}

test("sends a file, hears that the model reads only text, and fetches it again", async (t) => {
  const { client } = await serve(t);
  const bytes = Uint8Array.from({ length: 100_000 }, (_, at) => "%PDF-".codePointAt(at) ?? at % 256);
  const reply = await client.invoke({ input: "", attachments: [await toUpload(new File([bytes], "ü.pdf"))] });
  const [omission] = reply.omissions ?? [];
  assert.deepEqual([omission?.reason, omission?.attachments[0]?.name], ["text_only", "ü.pdf"]);

  const fetched = await client.sessions.attachment(reply.sessionId, omission?.attachments[0]?.hash ?? "");
  assert.equal(fetched.type, "application/pdf");
  assert.deepEqual(new Uint8Array(await fetched.arrayBuffer()), bytes);
  await assert.rejects(client.sessions.attachment(reply.sessionId, "00"), { code: "NOT_FOUND" });
});

test("runs a turn, and reads, forks and deletes its session", async (t) => {
  const { client } = await serve(t);
  const sessionId = "a b/ü?";
  const reply = await client.invoke({ input: "Hello", sessionId }, { invocationId: "first" });
  assert.equal(reply.sessionId, sessionId);
  await client.cancel("first");

  const { transcript } = await client.sessions.get(sessionId);
  assert.deepEqual(transcript.map(({ role }) => role), ["user", "assistant"]);
  assert.match(await client.sessions.log(sessionId), /Hello/);

  const fork = await client.sessions.fork(sessionId);
  await client.sessions.delete(sessionId);
  const { sessions } = await client.sessions.list();
  assert.deepEqual(sessions.map((each) => each.sessionId), [fork.sessionId]);
  await assert.rejects(client.sessions.get(sessionId), { status: 404, code: "NOT_FOUND" });
});

test("asks for a typed answer", async (t) => {
  const { client } = await serve(t);
  const outputSchema = { type: "object", properties: { total: { type: "number" } }, required: ["total"] };
  const typed = await client.invoke<{ total: number }>({ input: '/call final_answer {"total": "9.5"}', outputSchema });
  assert.equal(typed.output?.total, 9.5);
  assert.deepEqual((await client.reply(typed.invocationId)).output, { total: 9.5 });
  await assert.rejects(client.invoke({ input: "Hello", outputSchema }), { status: 422, code: "OUTPUT_INVALID" });
});

test("reads a session from its end, and follows it from there", async (t) => {
  const { client } = await serve(t);
  for (const input of ["One", "Two"]) await client.invoke({ input, sessionId: "s" });
  const { events, nextCursor: cursor } = await client.sessions.recentEvents("s", { limit: 1 });
  assert.deepEqual(events.flatMap((event) => (event.type === "turn.started" ? [event.input] : [])), ["Two"]);
  const { transcript, nextCursor } = await client.sessions.get("s", { limit: 1, cursor });
  assert.deepEqual([transcript.map(({ role }) => role), nextCursor], [["user", "assistant"], undefined]);

  const live = client.sessions.events("s", { after: events.at(-1)?.eventId });
  const reply = await client.invoke({ input: "Three", sessionId: "s" });
  assert.equal(textOf(await restOfTurn(live)), reply.message.content);
  await live.return();
});

test("signs in, and reads what a page needs", async (t) => {
  const { client, baseUrl } = await serve(t);
  const actor = await new Client({ baseUrl }).login(TOKEN);
  assert.ok(actor.roles.includes("admin"));
  assert.deepEqual(await client.me(), actor);
  await client.logout();

  await client.invoke({ input: "/call now {}", sessionId: "s" }, { invocationId: "first" });
  assert.equal((await client.sessions.list()).sessions[0]?.title, "/call now {}");
  const events = client.sessions.events("s");
  const [started] = await restOfTurn(events);
  await events.return();
  assert.equal(started?.type === "turn.started" && started.invocationId, "first");
  const newest = await client.audit.list({ capabilityId: "now", order: "newest", limit: 1 });
  assert.equal(newest.events[0]?.type, "capability.completed");
});

test("follows a session from its past into the present, until it is deleted", async (t) => {
  const { client } = await serve(t);
  await client.invoke({ input: '/call echo {"text": "hi"}', sessionId: "s" });
  const events = client.sessions.events("s", { backoff: { minMs: 1, maxMs: 1 } });
  const past = await restOfTurn(events);
  const finished = past.find((event) => event.type === "call.finished");
  assert.deepEqual(finished?.result, { status: "ok", data: { text: "hi" } });

  const reply = client.invoke({ input: "More", sessionId: "s" });
  const live = await restOfTurn(events);
  assert.equal(textOf(live), (await reply).message.content);

  const after = past.at(-1)?.eventId;
  const abort = new AbortController();
  const resumed = client.sessions.events("s", { after, signal: abort.signal });
  assert.equal(textOf(await restOfTurn(resumed)), textOf(live));

  const ends = Promise.all([resumed.next(), events.next()]);
  abort.abort();
  await client.sessions.delete("s");
  assert.deepEqual((await ends).map(({ done }) => done), [true, true]);
});

test("walks a list through its pages", async (t) => {
  const { client } = await serve(t);
  for (const sessionId of ["a", "b", "c"]) await client.invoke({ input: "Hi", sessionId });
  assert.ok((await client.sessions.list({ limit: 2 })).nextCursor);
  const all = await Array.fromAsync(client.sessions.all({ limit: 2 }), (each) => each.sessionId);
  assert.deepEqual(all, ["c", "b", "a"]);
});

test("gives an envelope for a call that fails, and throws for a request that does", async (t) => {
  const { client, baseUrl } = await serve(t);
  const invalid = await client.capabilities.call("echo", { text: 1 });
  assert.equal(invalid.status === "error" && invalid.error.code, "INPUT_INVALID");

  await client.capabilities.call("echo", { text: "a" }, { idempotencyKey: "k" });
  const reused = client.capabilities.call("echo", { text: "b" }, { idempotencyKey: "k" });
  await assert.rejects(reused, { status: 409, code: "CONFLICT" });
  const stranger = new Client({ baseUrl, token: "wrong" });
  await assert.rejects(stranger.capabilities.call("echo"), { code: "UNAUTHENTICATED" });
});

test("lists and rejects an approval", async (t) => {
  const { client } = await serve(t, { config: HOLD_PAYMENTS });
  const held = await client.capabilities.call("echo", { text: "pay" });
  assert.equal(held.status, "approval-required");
  const { approvals } = await client.approvals.list({ status: "pending" });
  assert.deepEqual(approvals, [await client.approvals.get(held.approvalId)]);

  const decision = { decision: "reject", comment: "No." } as const;
  const decided = await client.approvals.decide(held.approvalId, decision);
  assert.deepEqual([decided.status, decided.comment], ["rejected", "No."]);
});

test("keeps every digit of an integer that a number would round", async (t) => {
  const { client } = await serve(t, { config: HOLD_PAYMENTS.replace('"echo"', '"now"') });
  await client.invoke({ input: '/call now {"text":"pay","id":9007199254740993,"small":9007199254740991}' });
  const { approvals } = await client.approvals.list();
  assert.deepEqual(approvals[0]?.input, { text: "pay", id: "9007199254740993", small: 9007199254740991 });
});

test("takes a plugin through its life", async (t) => {
  const { client, catalog } = await serve(t);
  const root = join(catalog, "todos");
  await cp(join(import.meta.dirname, "../../examples/plugins/todos"), root, { recursive: true });
  const { plugin: installed } = await client.plugins.install(root);
  assert.ok(installed);
  const change = async (action: PluginAction) => {
    const current = await client.plugins.get(installed.pluginId);
    return (await client.plugins.change(current, action)).plugin;
  };

  assert.equal((await change("enable"))?.state, "active");
  await assert.rejects(
    client.plugins.change(installed, "disable"),
    (error) => error instanceof HarnessError && error.body.plugin?.state === "active",
  );
  await appendFile(join(root, "backend.mjs"), "\n");
  assert.equal((await change("update"))?.previousRevision, installed.revision);
  assert.equal((await change("rollback"))?.revision, installed.revision);
  assert.equal((await change("disable"))?.state, "disabled");
  assert.equal(await change("uninstall"), null);
  assert.deepEqual((await client.plugins.list()).plugins, []);
});

test("installs a package, once its permissions are accepted", async (t) => {
  const cwd = await mkdtemp(join(tmpdir(), "harness-author-"));
  t.after(() => rm(cwd, { recursive: true }));
  const plugin = (...args: string[]) => promisify(execFile)(binary, ["plugin", ...args], { cwd });
  const manifest = '[plugin]\nid = "test.it"\nversion = "1"\nruntime_api = "1"\n[backend]\nscript = "it.mjs"';
  await writeFile(join(cwd, "plugin.toml"), `${manifest}\n[permissions]\ncall = ["echo"]`);
  await writeFile(join(cwd, "it.mjs"), "export default () => {};");
  const key = (await plugin("keygen", "--out", "key")).stdout.trim();
  await plugin("pack", ".", "--key", "key", "--out", "package");
  const bytes = await readFile(join(cwd, "package"));

  const { client } = await serve(t, { config: `[plugins]\ntrusted_keys = ["${key}"]` });
  await assert.rejects(
    client.plugins.installPackage(bytes),
    (error) => error instanceof HarnessError && /echo/.test(String(error.body.asked)),
  );
  const installed = await client.plugins.installPackage(new Blob([bytes]), { acceptPermissions: true });
  assert.deepEqual([installed.plugin?.state, installed.plugin?.signer], ["active", key]);
});

test("what a header cannot hold is refused, and not retried", async (t) => {
  const { client, baseUrl } = await serve(t);
  const refusal = { name: "HarnessError", code: "INVALID_REQUEST" };
  await assert.rejects(client.capabilities.call("now", {}, { idempotencyKey: "注文" }), refusal);
  await assert.rejects(new Client({ baseUrl, token: "鍵" }).me(), refusal);
  await assert.rejects(client.sessions.events("any", { after: "後" }).next(), refusal);
});

test("reads how the host is doing", async (t) => {
  const { client } = await serve(t);
  assert.deepEqual(await client.health(), { status: "ok" });
  assert.match((await client.models())[0]?.id ?? "", /offline/);
  assert.equal((await client.fibers()).root.state, "active");
  assert.match(await client.metrics(), /^# HELP/m);
});
