/** scripts/recordings, on a folder of exchanges that the mocks invent. */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmod } from "node:fs/promises";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { binary } from "../e2e/support/host.ts";
import { folderWith } from "./folder.ts";
import { PROTOCOLS } from "./mocks/mock.ts";
import { PROTOCOL_NAMES, type ProtocolName } from "./recordings/read.ts";

const BENCH = resolve(binary, "../harness-bench");

function exchangesOf(name: ProtocolName): string {
  const { models: [model], failures, stream } = PROTOCOLS[name];
  const request = { model, messages: [], stream_options: { include_usage: true } };
  const usage = { input: 90, output: 30, cacheRead: 60, cacheWrite: 10, reasoning: 20 };
  const answers = {
    calls: { reasoning: "Two.", text: "I shall look.", calls: [{ name: "weather", input: { city: "Oslo" } }, { name: "now", input: {} }] },
    cut: { text: "You owe 1", ending: "length" as const },
  };
  const streams = Object.entries(answers).map(([about, answer]) => {
    const body = stream({ ...answer, usage }, { url: "", headers: {}, body: request, sign: () => "signed" });
    return { name: `${name}/${about}#0`, request, status: 200, contentType: "text/event-stream", body };
  });
  const errors = (["bad key", "overloaded", "overflow"] as const).map((about) => {
    const { status, body } = failures[about];
    return { name: `${name}/${about}#0`, request, status, contentType: "application/json", body: JSON.stringify(body) };
  });
  return [...streams, ...errors].map((exchange) => `${JSON.stringify(exchange)}\n`).join("");
}

const FILES = Object.fromEntries(PROTOCOL_NAMES.map((name) => [`${name}.jsonl.gz`, gzipSync(exchangesOf(name))]));

function recordings(folder: string, program: string) {
  const script = resolve(import.meta.dirname, "../../scripts/recordings");
  const { status, stdout, stderr } = spawnSync(script, [folder, program], { encoding: "utf8" });
  return [status, stdout + stderr];
}

test("the adapters and the SDKs agree", async (t) => {
  assert.deepEqual(recordings(await folderWith(t, FILES), BENCH), [0, "20 of 20 agree\n"]);
});

test("each difference is printed, and fails the command", async (t) => {
  const edits = `/anthropic.calls/s/Oslo/Rome/; /responses.bad key/s/false/true/; /gemini.cut/d`;
  const folder = await folderWith(t, { ...FILES, faulty: `#!/bin/sh\n"${BENCH}" "$@" | sed '${edits}'\n` });
  await chmod(join(folder, "faulty"), 0o755);
  const [status, output] = recordings(folder, join(folder, "faulty"));
  assert.equal(status, 1);
  assert.match(String(output), /^anthropic anthropic\/calls#0: calls: Harness has .*Rome.*, the SDK .*Oslo/m);
  assert.match(String(output), /^responses responses\/bad key#0: error: /m);
  assert.match(String(output), /^gemini gemini\/cut#0: Harness did not play it\n17 of 20 agree\n$/m);
});

test("a folder with no recordings is an error", async (t) => {
  const [status, output] = recordings(await folderWith(t, {}), BENCH);
  assert.equal(status, 2);
  assert.match(String(output), /has no exchange/);
});
