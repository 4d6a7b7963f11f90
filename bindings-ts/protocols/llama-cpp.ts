/**
 * A tool turn on a real model, in each protocol that llama.cpp serves. It needs a running server, so scripts/test leaves it out:
 *
 *     LLAMA_URL=http://127.0.0.1:8080/v1 node --test bindings-ts/protocols/llama-cpp.ts
 */

import assert from "node:assert/strict";
import { test } from "node:test";
import { pluginFiles } from "../e2e/support/plugins.ts";
import { serve } from "../test/support/binary.ts";

const url = process.env.LLAMA_URL ?? assert.fail("Set LLAMA_URL to the base URL of a llama.cpp server that has --jinja.");

const backend = `export default (ctx) => void ctx.tool(
  {
    name: "weather",
    description: "Get the weather in a city.",
    inputSchema: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
    expose: ["agent"], sideEffect: "read", risk: "low",
  },
  ({ city }) => "sunny in " + city,
);`;

for (const protocol of ["chat", "anthropic", "responses"]) {
  test(protocol, async (t) => {
    const config = `[[provider]]\nname = "llama"\nprotocol = "${protocol}"\nbase_url = "${url}"\nmodels = ["local"]\n[agent]\nretries = 0`;
    const { client } = await serve(t, { config, catalog: pluginFiles("get", { backend }) });
    // A small model calls a tool only if it is told which.
    const reply = await client.invoke({ input: "Call the get_weather tool for Paris.", tools: ["get.weather"] });
    t.diagnostic(JSON.stringify({ answer: reply.message.content, usage: reply.usage }));

    const { transcript } = await client.sessions.get(reply.sessionId);
    assert.deepEqual(transcript.map(({ role }) => role), ["user", "assistant", "tool", "assistant"]);
    assert.match(JSON.stringify(transcript[2]), /sunny in Paris/);
    assert.equal(reply.finishReason, "stop");
    assert.ok(reply.message.content && reply.usage.input > 0 && reply.usage.output > 0);
  });
}
