/** The client against answers that a healthy host would not give. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "../src/client/index.ts";
import { readEvents } from "../src/client/sse.ts";

const backoff = { minMs: 1, maxMs: 1 };

/** A client whose requests get these answers in turn. */
function scripted(...answers: (Response | Error)[]) {
  const requests: Request[] = [];
  const client = new Client({
    baseUrl: "https://host.test/agent",
    fetch: async (url, init) => {
      requests.push(new Request(url, init));
      const answer = answers.shift();
      if (answer instanceof Response) return answer;
      throw answer;
    },
  });
  return { client, requests };
}

const text = (id: number, delta: string) =>
  `id: ${id}\ndata: ${JSON.stringify({ type: "text", turnId: "t", delta })}\n\n`;

const refused = (status: number, code: string) =>
  Response.json({ error: { code, message: code } }, { status });

/** An event stream that arrives a byte at a time, and then breaks. */
function trickle(events: string): Response {
  const bytes = new TextEncoder().encode(events).values();
  const body = new ReadableStream({
    pull(stream) {
      const { done, value } = bytes.next();
      if (done) stream.error(new Error("reset"));
      else stream.enqueue(Uint8Array.of(value));
    },
  }, { highWaterMark: 0 });
  return new Response(body, { headers: { "Content-Type": "text/event-stream" } });
}

test("a stream resumes after its last whole event, until the session is gone", async () => {
  const { client, requests } = scripted(
    trickle(`: hello\n\n${text(1, "é🙂")}${text(2, "cut").slice(0, -1)}`),
    new TypeError("fetch failed"),
    new Response("<h1>Bad gateway</h1>", { status: 502 }),
    trickle(text(2, "whole\u2028").replaceAll("\n", "\r\n")),
    refused(404, "NOT_FOUND"),
  );
  const states: boolean[] = [];
  const events = client.sessions.events("a/b", { backoff, onConnection: (up) => states.push(up) });

  assert.deepEqual(await Array.fromAsync(events), [
    { type: "text", turnId: "t", delta: "é🙂", eventId: "1" },
    { type: "text", turnId: "t", delta: "whole\u2028", eventId: "2" },
  ]);
  assert.equal(requests[0]?.url, "https://host.test/agent/api/v1/sessions/a%2Fb/events");
  const resumed = requests.map(({ headers }) => headers.get("Last-Event-ID"));
  assert.deepEqual(resumed, [null, "1", "1", "1", "2"]);
  assert.deepEqual(states, [true, false, false, false, true, false]);
});

test("progress repeats the id before it, is never dropped, and does not move the place to resume from", async () => {
  const progress = (id: number) => `id: ${id}\ndata: ${JSON.stringify({ type: "call.progress", turnId: "t", callId: "c", message: "Half" })}\n\n`;
  const { client, requests } = scripted(trickle(text(2, "a") + progress(2) + progress(2) + progress(1)), refused(404, "NOT_FOUND"));
  const events = await Array.fromAsync(client.sessions.events("s", { backoff }), ({ type, eventId }) => `${type} ${eventId}`);
  assert.deepEqual(events, ["text 2", "call.progress 2", "call.progress 2", "call.progress 2"]);
  assert.equal(requests[1]?.headers.get("Last-Event-ID"), "2");
});

test("a stream gives up where waiting would not help", async () => {
  const follow = (...answers: Response[]) =>
    Array.fromAsync(scripted(...answers).client.sessions.events("s", { backoff }));
  await assert.rejects(follow(refused(404, "NOT_FOUND")), { code: "NOT_FOUND" });
  await assert.rejects(follow(trickle(""), refused(401, "UNAUTHENTICATED")), { status: 401 });
  await assert.rejects(follow(new Response("<h1>Sign in</h1>")), { code: "BAD_RESPONSE" });
});

test("a stream that falls silent is let go", async () => {
  const { promise: cancelled, resolve: cancel } = Promise.withResolvers();
  const body = new ReadableStream({ cancel: () => cancel(true) });
  assert.deepEqual(await Array.fromAsync(readEvents(body, 5)), []);
  await cancelled;
});

test("a request fails in one way, whatever went wrong", async () => {
  const { client } = scripted(new TypeError("fetch failed"), new Response("<p>", { status: 502 }));
  await assert.rejects(client.health(), { name: "HarnessError", status: 0, code: "UNREACHABLE" });
  await assert.rejects(client.health(), { status: 502, code: "BAD_RESPONSE" });
  await assert.rejects(client.health({ signal: AbortSignal.abort() }), { name: "AbortError" });
});

test("an id cannot lead to another route", async () => {
  const { client, requests } = scripted();
  for (const id of ["", ".", ".."]) await assert.rejects(client.sessions.get(id), TypeError);
  assert.deepEqual(requests, []);
});
