/** A step that goes to a provider of another protocol. */

import assert from "node:assert/strict";
import { Mock } from "../mocks/mock.ts";
import { PROTOCOL_NAMES } from "../recordings/read.ts";
import { assertEchoed, echo, lastPrompt, onEach, routeOf, withHost } from "./setup.ts";

onEach("a fallback finishes the turn of a provider that fails, and is named", async (first, t) => {
  const second = await Mock.start(t, PROTOCOL_NAMES.at(PROTOCOL_NAMES.indexOf(first.name) - 1) ?? first.name);
  const options = { provider: `fallback = ["${second.name}/${second.protocol.models[0]}"]`, agent: "retries = 0" };
  await withHost(t, [first, second], options, async (chat) => {
    first.will({ reasoning: "Mine.", calls: [echo("one")] }, { text: "Lost.", calls: [echo("lost")], ending: "overloaded" });
    second.will({ reasoning: "Yours.", calls: [echo("two")] }, { text: "Done." });
    assert.equal(await chat.say("Go."), "Done.");
    assertEchoed(lastPrompt(second), ["one", "two"]);
    const finished = (await chat.events()).find((event) => event.type === "turn.finished");
    assert.deepEqual(finished?.route, routeOf(second).route);
  });
});
