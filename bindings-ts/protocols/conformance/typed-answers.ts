/** An answer that fits a schema, in the provider's own mode or through a final tool. */

import assert from "node:assert/strict";
import type { Answer, Prompt } from "../mocks/protocol.ts";
import { assertEchoed, conforms, echo, lastPrompt, routeOf } from "./setup.ts";

/** It has an open object, an optional field, bounds and a described reference, each of which some provider's own mode refuses. */
const RECEIPT = {
  type: "object",
  properties: {
    total: { type: "integer", minimum: 0 },
    note: { type: "string", maxLength: 20 },
    shop: { $ref: "#/$defs/Shop", description: "Who sold it." },
  },
  required: ["total"],
  $defs: { Shop: { type: "object", properties: { name: { type: "string" } } } },
};

const CLOSED = { type: "object", properties: { total: { type: "integer" } }, required: ["total"], additionalProperties: false };

/** Answers in whichever way the request asks for. */
function typed(value: object) {
  return ({ outputSchema, tools }: Prompt): Answer => {
    if (outputSchema) return { reasoning: "Hm.", text: JSON.stringify(value) };
    const { name } = tools.find(({ schema }) => JSON.stringify(schema).includes('"total"')) ?? assert.fail("the model has no schema");
    return { reasoning: "Hm.", calls: [{ name, input: value }] };
  };
}

conforms("a typed answer comes after calls, and the session goes on without a schema", {}, async (mock, chat) => {
  for (const model of mock.protocol.models) {
    for (const outputSchema of [RECEIPT, CLOSED]) {
      chat.sessionId = crypto.randomUUID();
      mock.will({ reasoning: "Look first.", calls: [echo("one")] }, typed({ total: 12 }));
      assert.deepEqual((await chat.ask("Read it.", { outputSchema, ...routeOf(mock, model) })).output, { total: 12 });
      assertEchoed(lastPrompt(mock), ["one"]);

      mock.will({ text: "Welcome." });
      assert.equal(await chat.say("Thanks.", routeOf(mock, model)), "Welcome.");
      assert.equal(lastPrompt(mock).outputSchema, undefined);
    }
  }
});

conforms("an answer that does not fit goes back with its faults, a few times", {}, async (mock, chat) => {
  mock.will(typed({ total: -1 }), typed({ total: 1 }));
  assert.deepEqual((await chat.ask("Read it.", { outputSchema: RECEIPT })).output, { total: 1 });
  assert.match(lastPrompt(mock).items.at(-1)?.text ?? "", /total/);

  mock.otherwise = typed({ total: -1 });
  await assert.rejects(chat.ask("Read the next.", { outputSchema: RECEIPT }), { code: "OUTPUT_INVALID" });
  mock.will({ text: "Sorry." });
  assert.equal(await chat.say("Never mind."), "Sorry.");
});
