/** Text, reasoning, tools and usage. */

import assert from "node:assert/strict";
import type { OpenAI } from "openai";
import { pluginFiles, toolOf } from "../../e2e/support/plugins.ts";
import { within } from "../mocks/schemas.ts";
import { assertEchoed, assertStablePrefix, conforms, echo, lastPrompt, routeOf, textsOf } from "./setup.ts";

conforms("text and reasoning arrive, and go back as they came", {}, async (mock, chat) => {
  const [reasoning, text] = [' A "greeting", 😀\n', "Grüß dich!\r\ndata: 日本 "];
  for (const model of mock.protocol.models) {
    chat.sessionId = crypto.randomUUID();
    mock.will({ reasoning, text }, { text: "Bye." });
    const { message, finishReason } = await chat.ask("Hi", routeOf(mock, model));
    assert.deepEqual([message, finishReason], [{ role: "assistant", content: text, reasoning }, "stop"]);

    const events = await chat.events();
    const streamed = (type: string) => events.map((event) => (event.type === type && "delta" in event ? event.delta : "")).join("");
    assert.deepEqual([streamed("reasoning"), streamed("text")], [reasoning, text]);

    await chat.say("Later.", routeOf(mock, model));
    const prompt = lastPrompt(mock);
    assert.deepEqual([prompt.model, prompt.system], [model, "Be brief."]);
    assert.deepEqual([textsOf(prompt, "user"), textsOf(prompt, "assistant")], [["Hi", "Later."], [text]]);
  }
});

conforms("a step's reasoning goes back with its calls, and each result with its own call", {}, async (mock, chat) => {
  for (const model of mock.protocol.models) {
    chat.sessionId = crypto.randomUUID();
    mock.will(
      { reasoning: "One first.", calls: [echo("one")] },
      { reasoning: "Now both.", text: "Two more.", calls: [echo("two"), echo("three")] },
      { text: "Done." },
    );
    const { message, steps } = await chat.ask("Count.", routeOf(mock, model));
    assert.deepEqual([message.content, steps], ["Done.", 3]);
    assertEchoed(lastPrompt(mock), ["one", "two", "three"]);
    assert.deepEqual(textsOf(lastPrompt(mock), "reasoning"), ["One first.", "Now both."]);
  }
});

conforms("each request starts with the one before, also after a restart, and asks to be cached", {}, async (mock, chat) => {
  for (const turn of ["one", "two", "three"]) {
    // Reasoning that is not shown has a signature all the same.
    mock.will({ reasoning: "", calls: [echo(turn), echo("more")] }, { calls: [echo("last")] }, { reasoning: "Enough.", text: "Done." });
    await chat.say(turn);
    if (turn !== "two") continue;
    await chat.host.stop();
    await chat.host.resume();
  }
  assertStablePrefix(mock);
  assert.ok(mock.prompts.every(({ cached }) => cached));
  const kept = { chat: /"reasoning_content"/g, anthropic: /"redacted_thinking"/g, responses: /"encrypted_content"/g, gemini: /"thoughtSignature"/g };
  const count = { chat: 2, anthropic: 5, responses: 5, gemini: 8 };
  assert.equal(lastPrompt(mock).pieces.join("").match(kept[mock.name])?.length, count[mock.name]);
});

conforms("usage has the totals, and what of them was cached or reasoning", {}, async (mock, chat) => {
  // Gemini has no count of writes.
  const cacheWrite = mock.name === "gemini" ? 0 : 30;
  const usage = { input: 200, output: 50, cacheRead: 120, cacheWrite, reasoning: 40 };
  mock.will({ calls: [echo("one")], usage }, { text: "Done.", usage }, { text: "Hello.", usage });
  assert.deepEqual({ cacheWrite: 0, ...((await chat.ask("Hi")).usage as object) }, { input: 400, output: 100, cacheRead: 240, cacheWrite: 2 * cacheWrite, reasoning: 80 });

  const body = { model: mock.protocol.models[0], messages: [{ role: "user", content: "Hi" }] };
  const { usage: passed } = await chat.host.json<OpenAI.ChatCompletion>("/v1/chat/completions", body);
  assert.deepEqual(
    [passed?.prompt_tokens, passed?.completion_tokens, passed?.prompt_tokens_details?.cached_tokens, passed?.completion_tokens_details?.reasoning_tokens],
    [200, 50, 120, 40],
  );
});

const AWKWARD_SCHEMA = {
  type: "object",
  properties: {
    anything: true,
    level: { oneOf: [{ const: "low", description: "Quiet." }, { const: "high", description: "Loud." }] },
    count: { type: "integer" },
  },
  anyOf: [{ required: ["level"] }, { required: ["count"] }],
};

const odd = pluginFiles("odd", {
  backend: `export default (ctx) => {
    ${toolOf("schema", `() => ({ $ref: "#/$defs/a" })`)}
    ${toolOf("nothing", `() => ""`)}
    ctx.tool(
      { name: "set", description: "Sets.", inputSchema: ${JSON.stringify(AWKWARD_SCHEMA)}, expose: ["agent"], sideEffect: "none", risk: "low" },
      ({ count }) => typeof count + " " + count,
    );
  };`,
});

conforms("awkward schemas, calls and results are sent in a form that the provider takes", { catalog: odd }, async (mock, chat) => {
  const calls = Object.entries({ odd_schema: {}, odd_nothing: {}, odd_set: { count: "2" }, "no.such tool": {} });
  mock.will({ text: " \n", calls: calls.map(([name, input]) => ({ name, input })) }, { text: "Done." });
  assert.equal(await chat.say("Try them."), "Done.");

  const prompt = lastPrompt(mock);
  const [reference, , set, unknown] = textsOf(prompt, "result");
  assert.match(reference ?? "", /"\$ref"/);
  assert.match(set ?? "", /number 2/);
  assert.match(unknown ?? "", /NOT_FOUND/);
  // Ollama drops `oneOf` and `const`, so there the values must be an `enum`.
  const schema = prompt.tools.find(({ name }) => name === "odd_set")?.schema;
  const shown = mock.name === "chat" ? within(schema).map((part) => Object(part).enum) : schema;
  assert.match(JSON.stringify(shown), /"low".*"high"/);
});

conforms("an answer that is cut, filtered or of no known end says so, and the session goes on", {}, async (mock, chat) => {
  const reasons = { length: "length", filtered: mock.name === "anthropic" ? "refusal" : "content_filter", unknown: "unknown" } as const;
  for (const ending of ["length", "filtered", "unknown"] as const) {
    mock.will({ reasoning: "Hm.", text: "You owe 1", calls: ending === "unknown" ? [echo("never")] : [], ending });
    const { message, finishReason } = await chat.ask("How much?");
    assert.deepEqual([message.content, finishReason], ["You owe 1", reasons[ending]]);
  }
  // Reasoning can use up the whole limit, and leave no text.
  mock.will({ reasoning: "Hm.", ending: "length" }, { text: "Ten." });
  assert.equal((await chat.ask("How much?")).finishReason, "length");
  assert.equal(await chat.say("Go on."), "Ten.");
  assertEchoed(lastPrompt(mock), []);
});

conforms("an answer with nothing in it does not end the session", { agent: "retries = 0" }, async (mock, chat) => {
  for (const empty of [{}, { reasoning: "Hm." }, { reasoning: "Hm.", text: "\n" }]) {
    mock.will({ reasoning: "First.", calls: [echo("one")] }, empty, { text: "Here." });
    // For some protocols that is an answer, and for others a failure.
    await Promise.allSettled([chat.ask("Hi")]);
    assert.equal(await chat.say("Hello?"), "Here.");
  }
});

conforms("an OpenAI client's history and settings are put in the provider's own terms", {}, async (mock, chat) => {
  const call = { id: "call/1", type: "function", function: { name: "echo", arguments: '{"text":"one"}' } };
  const messages = [
    { role: "assistant", content: "Welcome." },
    { role: "user", content: "Hi" },
    { role: "assistant", content: "One moment." },
    { role: "assistant", content: null, tool_calls: [call] },
    { role: "tool", tool_call_id: call.id, content: '"one"' },
    // OpenAI takes this, so in that protocol it is the client's own affair.
    ...(mock.name === "chat" ? [] : [{ role: "assistant", content: "" }]),
    { role: "user", content: " " },
    { role: "user", content: "And?" },
  ];
  const tools = [{ type: "function", function: { name: "echo" } }, { type: "function", function: { name: "3d-view" } }];
  const settings = [
    { temperature: 0.5, top_p: 0.9, max_tokens: 8, stop: "END", seed: 1 },
    { tool_choice: "required", parallel_tool_calls: false },
    { reasoning_effort: "high", max_completion_tokens: 2000, tool_choice: { type: "function", function: { name: "echo" } } },
  ];
  for (const model of mock.protocol.models) {
    // A model that cannot reason is right to refuse an effort.
    for (const setting of settings.filter((it) => !(it.reasoning_effort && model === "gpt-4.1"))) {
      mock.will({ calls: [echo("two")] });
      const body = { model, messages, tools, ...setting };
      const { choices } = await chat.host.json<OpenAI.ChatCompletion>("/v1/chat/completions", body);
      assert.equal(choices[0]?.finish_reason, "tool_calls");
      assertEchoed(lastPrompt(mock), ["one"]);
    }
  }
});
