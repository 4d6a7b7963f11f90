/** What Harness changes in mid conversation, and providers bind their signatures to. */

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pluginFiles, toolOf } from "../../e2e/support/plugins.ts";
import { HOLD_PAYMENTS } from "../../test/support/binary.ts";
import { folderWith } from "../folder.ts";
import type { Prompt } from "../mocks/protocol.ts";
import { assertEchoed, assertStablePrefix, conforms, echo, lastPrompt, onEach, routeOf, textsOf, withHost, withOthers } from "./setup.ts";

/** Long enough that the provider's count of tokens falls when it is left out. */
const THOUGHTS = "Let me think about that. ".repeat(100);

const pluginWith = (tool: string) => pluginFiles("live", { backend: `export default (ctx) => { ${toolOf(tool, "() => 1")} };` });

conforms("a tool is swapped between two steps, and swapped back", { catalog: pluginWith("old") }, async (mock, chat) => {
  const swapTo = (tool: string) => async () => {
    await chat.host.write(pluginWith(tool));
    await chat.host.change("com.example.live", "update");
    return { reasoning: THOUGHTS, calls: [echo(tool)] };
  };
  const step = (text: string) => ({ reasoning: text, calls: [echo(text)] });
  mock.will(step("first"), swapTo("new"), step("between"), swapTo("old"), step("last"), { text: "Done." });
  assert.equal(await chat.say("Go."), "Done.");

  const offered = mock.prompts.map(({ tools }) => tools.find(({ name }) => name.startsWith("live_"))?.name);
  assert.deepEqual(offered, ["live_old", "live_old", "live_new", "live_new", "live_old", "live_old"]);
  assertEchoed(lastPrompt(mock), ["first", "new", "between", "old", "last"]);
  assert.equal(textsOf(lastPrompt(mock), "reasoning").at(-1), "last");
  assertStablePrefix(mock, -2);
});

onEach("AGENTS.md is edited between two steps", async (mock, t) => {
  const folder = await folderWith(t, { "AGENTS.md": "Use tabs." });
  await withHost(t, [mock], { args: ["--workspace", folder] }, async (chat) => {
    const edit = async () => {
      await writeFile(join(folder, "AGENTS.md"), "Use spaces.");
      return { reasoning: THOUGHTS, calls: [echo("two")] };
    };
    mock.will({ reasoning: THOUGHTS, calls: [echo("one")] }, edit, { reasoning: "Fresh.", calls: [echo("three")] }, { text: "Done." });
    assert.equal(await chat.say("Go."), "Done.");
    assert.deepEqual(mock.prompts.map(({ system }) => /Use (tabs|spaces)\./.exec(system)?.[1]), ["tabs", "tabs", "spaces", "spaces"]);
    assert.equal(textsOf(lastPrompt(mock), "reasoning").at(-1), "Fresh.");
    assertStablePrefix(mock, -2);
  });
});

const isForSummary = ({ tools }: Prompt) => tools.length === 0;

conforms("a summary replaces old steps in the middle of a turn", { provider: "context_window = 6000" }, async (mock, chat) => {
  const STEPS = 16;
  let step = 0;
  mock.otherwise = (prompt) => {
    if (isForSummary(prompt)) return { reasoning: "What matters?", text: "The story so far." };
    return ++step > STEPS ? { text: "Done." } : { reasoning: `Step ${step}.`, calls: [echo(`${step} ${"word ".repeat(150)}`)] };
  };
  assert.equal(await chat.say("Go."), "Done.");
  assert.equal(await chat.say("And?"), "Done.");

  assert.ok((await chat.events()).some(({ type }) => type === "compacted"));
  const prompt = lastPrompt(mock);
  assert.match(textsOf(prompt, "assistant").join(""), /The story so far/);
  assert.doesNotMatch(textsOf(prompt, "user").join("") + prompt.system, /The story so far/);
  assert.ok(textsOf(prompt, "call").length < STEPS);
});

conforms("an overflow is met with a summary", {}, async (mock, chat) => {
  mock.otherwise = { reasoning: "Hm.", text: "word ".repeat(400) };
  for (const input of ["One.", "Two.", "Three."]) await chat.say(input);
  mock.will({ reasoning: "Hm.", calls: [echo("kept")] }, "overflow");
  mock.otherwise = (prompt) => ({ text: isForSummary(prompt) ? "The story so far." : "Done." });
  assert.equal(await chat.say("Four."), "Done.");
  assert.match(textsOf(lastPrompt(mock), "assistant").join(""), /The story so far/);
  assertEchoed(lastPrompt(mock), ["kept"]);
});

onEach("a session goes on with any other model, and then with its first again", async (first, t) => {
  const all = await withOthers(t, first);
  await withHost(t, all, {}, async (chat) => {
    for (const second of all) {
      chat.sessionId = crypto.randomUUID();
      const other = routeOf(second, second.protocol.models[second === first ? 1 : 0]);
      const turns = [[first, routeOf(first)], [first, routeOf(first)], [second, other], [first, routeOf(first)]] as const;
      const echoed: string[] = [];
      for (const [turn, [mock, route]] of turns.entries()) {
        // One provider's id may be too long for another.
        const calls = [echo(`a${turn}`), echo(`b${turn}`, `${turn}${"x".repeat(70)}`.slice(0, mock.name === "responses" ? 64 : 70))];
        mock.will({ reasoning: `Thought ${turn}.`, calls }, { reasoning: THOUGHTS, text: `Answer ${turn}.` });
        assert.equal(await chat.say(`Turn ${turn}.`, route), `Answer ${turn}.`);
        echoed.push(`a${turn}`, `b${turn}`);
        assertEchoed(lastPrompt(mock), echoed);
        if (route === other) assert.deepEqual(textsOf(lastPrompt(mock), "reasoning"), ["Thought 2."]);
      }
      const thoughts = textsOf(lastPrompt(first), "reasoning").filter((text) => text !== THOUGHTS);
      assert.deepEqual(thoughts, ["Thought 0.", "Thought 1.", "Thought 3."]);
    }
  });
});

const handOver = {
  catalog: pluginFiles("relay", {
    backend: `export default (ctx) => void ctx.on("agent/choose-route", ({ step, input }) => {
      const [, provider, model] = /Hand over to (\\w+) (\\S+) /.exec(JSON.stringify(input));
      if (step > 1) return { route: { provider, model } };
    });`,
  }),
  config: `[plugin."com.example.relay"]\npermissions = { hooks = true }`,
};

onEach("any other model gets the results of the calls that the first made", async (first, t) => {
  const all = await withOthers(t, first);
  await withHost(t, all, handOver, async (chat) => {
    for (const second of all) {
      chat.sessionId = crypto.randomUUID();
      const model = second.protocol.models[second === first ? 1 : 0];
      first.will({ reasoning: "Mine.", text: "Looking.", calls: [echo("one"), echo("two")] });
      second.will({ reasoning: "Yours.", calls: [echo("three")] }, { text: "Done." });
      assert.equal(await chat.say(`Hand over to ${second.name} ${model} now.`), "Done.");
      assertEchoed(lastPrompt(second), ["one", "two", "three"]);
      assert.deepEqual([lastPrompt(second).model, textsOf(lastPrompt(second), "reasoning")], [model, ["Yours."]]);
    }
  });
});

onEach("any other model answers while a call is open, and the call's result still arrives", async (first, t) => {
  const all = await withOthers(t, first);
  await withHost(t, all, { config: HOLD_PAYMENTS }, async (chat) => {
    for (const second of all) {
      chat.sessionId = crypto.randomUUID();
      first.will({ reasoning: "It costs.", calls: [echo("before"), echo("pay 5"), echo("behind")] });
      const { invocationId, waitingFor: [wait] = [] } = await chat.ask("Pay.");

      second.will({ reasoning: "It waits.", text: "Not yet." });
      assert.equal(await chat.say("Is it paid?", routeOf(second)), "Not yet.");
      assert.equal(textsOf(lastPrompt(second), "result").length, 3);

      first.will({ text: "Paid." });
      await chat.client.approvals.decide(wait?.id ?? assert.fail("nothing waits"), { decision: "approve" });
      assert.equal((await chat.client.reply(invocationId, { wait: "job" })).message.content, "Paid.");
    }
  });
});

conforms("a fork keeps the reasoning of its source", {}, async (mock, chat) => {
  mock.will({ reasoning: "One.", calls: [echo("one")] }, { reasoning: "Enough.", text: "Done." }, { text: "A fork." });
  await chat.say("Go.");
  const { sessionId } = await chat.client.sessions.fork(chat.sessionId);
  assert.equal(await chat.say("And here?", { sessionId }), "A fork.");
  assert.deepEqual(textsOf(lastPrompt(mock), "reasoning"), ["One.", "Enough."]);
});

conforms("what another account signed is left out, after one refusal", { agent: "retries = 0" }, async (mock, chat) => {
  mock.will({ reasoning: THOUGHTS, calls: [echo("one")] }, { text: "Done." });
  await chat.say("Go.");
  mock.changeAccount();
  mock.will({ reasoning: "Fresh.", calls: [echo("two")] }, { text: "Still here." });
  assert.equal(await chat.say("Hello?"), "Still here.");
  // Chat Completions signs nothing.
  assert.equal(mock.refusals.splice(0).length, mock.name === "chat" ? 0 : 1);
  assertEchoed(lastPrompt(mock), ["one", "two"]);
  assert.equal(textsOf(lastPrompt(mock), "reasoning").at(-1), "Fresh.");
});
