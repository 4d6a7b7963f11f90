/** Images and PDFs, in messages and in results. */

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { folderWith } from "../folder.ts";
import { DAMAGED_PNG, PDF, png, toUrl, type File } from "../mocks/files.ts";
import { assertStablePrefix, conforms, echo, lastPrompt, onEach, routeOf, textsOf, withHost, withOthers } from "./setup.ts";

const read = (path: string) => ({ name: "files_read", input: { path } });

async function workspaceWith(t: TestContext, files: Record<string, File>) {
  const bytes = Object.entries(files).map(([name, { data }]) => [name, Buffer.from(data, "base64")]);
  return { args: ["--workspace", await folderWith(t, Object.fromEntries(bytes))] };
}

conforms("a user's image and PDF reach the model, in each later request too", {}, async (mock, chat) => {
  mock.will({ reasoning: "A receipt.", calls: [echo("one")] }, { text: "Done." }, { text: "Yes." });
  // The type comes from the bytes, and a provider may want a name that the user did not give.
  await chat.say("Read these.", { attachments: [{ ...png(3), mediaType: "image/jpeg", name: "receipt.jpg" }, PDF] });
  await chat.say("Sure?");
  for (const prompt of mock.prompts) assert.deepEqual(textsOf(prompt, "file"), [png(3), PDF].map(toUrl));
  assertStablePrefix(mock);
});

onEach("the files in results reach each model, whichever made the calls", async (first, t) => {
  const [all, files] = [await withOthers(t, first), { "a.png": png(4), "b.pdf": PDF }];
  await withHost(t, all, await workspaceWith(t, files), async (chat) => {
    first.will({ reasoning: "Both.", calls: [read("a.png"), echo("between"), read("b.pdf")] }, { text: "Seen." });
    assert.equal(await chat.say("Look."), "Seen.");
    assert.deepEqual(textsOf(lastPrompt(first), "file"), Object.values(files).map(toUrl));
    assert.ok(!textsOf(lastPrompt(first), "result").join("").includes(png(4).data));

    for (const mock of all) {
      mock.will({ text: "Seen." });
      await chat.say("And you?", routeOf(mock, mock.protocol.models[1]));
      assert.deepEqual(textsOf(lastPrompt(mock), "file"), Object.values(files).map(toUrl));
    }
  });
});

onEach("an image that the provider refuses becomes a note, in a message or in a result", async (mock, t) => {
  await withHost(t, [mock], await workspaceWith(t, { "bad.png": DAMAGED_PNG }), async (chat) => {
    for (const inResult of [false, true]) {
      chat.sessionId = crypto.randomUUID();
      if (inResult) mock.will({ reasoning: "I shall read it.", calls: [read("bad.png")] });
      mock.will({ reasoning: "There is none.", text: "I cannot see it." }, { text: "That one I see." });
      assert.equal(await chat.say("Look.", { attachments: inResult ? [] : [{ ...DAMAGED_PNG, name: "bad.png" }] }), "I cannot see it.");
      assert.deepEqual(textsOf(lastPrompt(mock), "file"), []);
      assert.match(lastPrompt(mock).items.at(-1)?.text ?? "", /bad\.png/);

      assert.equal(await chat.say("And this?", { attachments: [png(5)] }), "That one I see.");
      assert.deepEqual(textsOf(lastPrompt(mock), "file"), [toUrl(png(5))]);
      assert.deepEqual(mock.refusals.splice(0), ["a file that does not open"]);
    }
  });
});

conforms("images that pile up past a provider's limit do not end the session", {}, async (mock, chat) => {
  mock.otherwise = { reasoning: "Hm.", text: "Seen." };
  for (let turn = 0; turn < 4; turn++) {
    const attachments = Array.from({ length: 7 }, (_, index) => png(2001 + 7 * turn + index));
    assert.equal(await chat.say("Look.", { attachments }), "Seen.");
  }
  assert.deepEqual(mock.refusals.splice(0).filter((rule) => rule !== "too wide an image"), []);
});
