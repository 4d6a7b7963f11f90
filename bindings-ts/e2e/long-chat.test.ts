import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { answers, button, chat, openPage, say } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { startModel } from "./support/model.ts";
import { becomes } from "./support/wait.ts";

test("a summary shows as a line, live and after a reload, and hides nothing", async (t) => {
  const model = await startModel(t);
  const page = await openPage(t, await Host.start(t, { config: model.config }));
  const long = "word ".repeat(200).trim();
  await say(page, "One");
  (await model.next()).text(long).end();
  await say(page, "Two");
  (await model.next()).refuse(400, "This model's maximum context length is 300 tokens");
  let reply = await model.next();
  while (reply.request.messages.at(-1)?.content !== "Two") {
    reply.text("The gist.").end();
    reply = await model.next();
  }

  const line = chat(page).locator(".turn", { hasText: "Two" }).getByText("Earlier messages were summarised");
  await line.waitFor();
  reply.text("Second").end();
  await button(page, "Send").waitFor();
  await page.reload();
  await line.waitFor();
  await becomes(() => answers(page), [long, "Second"]);
});

test("a chat is forked at an answer, and exported", async (t) => {
  const model = await startModel(t);
  const page = await openPage(t, await Host.start(t, { config: model.config }));
  for (const word of ["One", "Two"]) {
    await say(page, word);
    (await model.next()).text(`Got ${word}`).end("length");
  }
  await becomes(() => button(page, "Fork from here").count(), 2);
  const original = page.url();
  await button(page, "Fork from here").first().click();
  await becomes(() => answers(page), ["Got One"]);
  assert.notEqual(page.url(), original);
  await becomes(() => page.locator(".session").count(), 2);

  const download = page.waitForEvent("download");
  await button(page.locator(".session:has([aria-current])"), "Export “One”").click();
  const log = await readFile(await (await download).path(), "utf8");
  assert.ok(log.includes("Got One") && !log.includes("Got Two"), log);
  assert.equal(JSON.parse(log.trim().split("\n").at(-1) ?? "").finishReason, "length");
});

test("a long chat opens at its end, and shows earlier turns above the reader's place", async (t) => {
  const host = await Host.start(t);
  const inputs = Array.from({ length: 45 }, (_, turn) => `Message ${turn}.`);
  const page = await openPage(t, host);
  for (const input of inputs) await host.json(`/api/v1/agent/invocations/${crypto.randomUUID()}`, { input, sessionId: "long" });
  await page.reload();
  await page.locator(".session a").click();
  const turns = chat(page).locator(".turn");
  await becomes(() => turns.count(), 20);

  const earlier = button(page, "Show earlier messages");
  await earlier.scrollIntoViewIfNeeded();
  const top = async () => Math.round((await turns.filter({ hasText: "Message 25." }).boundingBox())?.y ?? NaN);
  const before = await top();
  await earlier.click();
  await becomes(() => turns.count(), 40);
  assert.ok(Math.abs((await top()) - before) <= 1);

  await earlier.click();
  await earlier.waitFor({ state: "detached" });
  await say(page, "Message 45.");
  const numbers = async () => (await turns.allInnerTexts()).map((text) => Number(/Message (\d+)/.exec(text)?.[1]));
  await becomes(numbers, [...inputs.keys(), 45]);
});
