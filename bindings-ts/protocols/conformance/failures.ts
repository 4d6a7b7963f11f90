/** Errors and retries. */

import assert from "node:assert/strict";
import type { HarnessError } from "../../src/client/index.ts";
import { LONG_WAIT_SECONDS } from "../mocks/protocol.ts";
import { conforms, echo, lastPrompt, textsOf } from "./setup.ts";

conforms("a passing failure is retried with the same request, and none of its calls runs", {}, async (mock, chat) => {
  const endings = ["broken off", "overloaded", "given up"] as const;
  for (const failure of ["overloaded" as const, ...endings.map((ending) => ({ reasoning: "Hm.", text: "Lost.", calls: [echo("lost")], ending }))]) {
    mock.will(failure, { text: "Here." });
    assert.equal(await chat.say("Hi"), "Here.");
    assert.deepEqual(mock.bodies.at(-1), mock.bodies.at(-2));
  }
  assert.deepEqual((await chat.events()).filter(({ type }) => type === "call.started"), []);
  assert.doesNotMatch(JSON.stringify(mock.bodies), /lost/i);
});

conforms("a lasting failure is not retried, says what it is, and loses no input", {}, async (mock, chat) => {
  const expected = {
    "bad key": { kind: "auth", retryable: false, retryAfterSeconds: undefined },
    "no credit": { kind: mock.name === "gemini" ? "auth" : "rate_limit", retryable: false, retryAfterSeconds: undefined },
    "rate limit": { kind: "rate_limit", retryable: true, retryAfterSeconds: LONG_WAIT_SECONDS },
  };
  const failures = ["bad key", "no credit", "rate limit"] as const;
  for (const failure of failures) {
    mock.will(failure);
    await assert.rejects(chat.ask(failure), ({ body: { error: { kind, retryable, retryAfterSeconds } } }: HarnessError) => {
      assert.deepEqual({ kind, retryable, retryAfterSeconds }, expected[failure]);
      return true;
    });
  }
  mock.will({ text: "Here." });
  assert.equal(await chat.say("Now?"), "Here.");
  assert.deepEqual(textsOf(lastPrompt(mock), "user"), [...failures, "Now?"]);
});

conforms("an input that is too long is left out, and the session goes on", {}, async (mock, chat) => {
  mock.otherwise = (prompt) => (textsOf(prompt, "user").join("").includes("Too long.") ? "overflow" : { reasoning: "Hm.", text: "Here." });
  await chat.say("Hi");
  await assert.rejects(chat.ask("Too long."), ({ body }: HarnessError) => body.error.kind === "context_overflow");
  assert.equal(await chat.say("Short."), "Here.");
});
