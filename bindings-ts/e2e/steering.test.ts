import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { answers, button, composer, say } from "./support/browser.ts";
import { callOf, holdingHost, toldOf } from "./support/calls.ts";
import type { Host } from "./support/host.ts";
import { becomes } from "./support/wait.ts";

/** Sends a message into the running turn, and waits until the host has it. */
async function steer(page: Page, host: Host, send: () => Promise<void>): Promise<void> {
  const sent = page.waitForRequest((request) => request.method() === "POST" && request.url().includes("/invocations/"));
  await send();
  const { pathname } = new URL((await sent).url());
  // The host answers 404 at once for an id that it does not have, and holds the request for one that it has.
  const isHeld = () => host.fetch(pathname, undefined, undefined, AbortSignal.timeout(1000)).then(() => false, () => true);
  await becomes(isHeld, true);
  await page.getByText("The model will read this before its next step.").waitFor();
}

test("a message joins the running turn, and stops the calls that have not started", async (t) => {
  const { model, host, page } = await holdingHost(t);
  await say(page, "Tell the time");
  const reply = (await model.next()).text("Looking.");
  await page.getByText("Looking.").waitFor();
  await composer(page).fill("No, the date");
  await steer(page, host, () => button(page, "Steer").click());
  reply.call("now", {});

  const next = await model.next();
  assert.deepEqual([toldOf(next), next.request.messages.at(-1)?.content], [["NOT_STARTED"], "No, the date"]);
  next.text("It is Monday.").end();
  for (const reloads of [false, true]) {
    if (reloads) await page.reload();
    await callOf(page, "now").getByText("a new message arrived first").waitFor();
    await button(page, "Copy the answer").waitFor();
    const shown = await page.locator(".turn .said, .turn .markdown").allTextContents();
    assert.deepEqual([shown, await page.locator(".turn").count()], [["Tell the time", "Looking.", "No, the date", "It is Monday."], 1]);
  }
  await composer(page).press("ArrowUp");
  await becomes(() => composer(page).inputValue(), "No, the date");
});

test("a message that is too late to steer is a turn of its own", async (t) => {
  const { model, host, page } = await holdingHost(t);
  await say(page, "Hello");
  const reply = (await model.next()).text("Hi.");
  await page.getByText("Hi.").waitFor();
  await composer(page).fill("And goodbye");
  await steer(page, host, () => composer(page).press("Enter"));
  reply.end();
  (await model.next()).text("Bye.").end();
  await becomes(() => answers(page), ["Hi.", "Bye."]);
  await button(page, "Send").waitFor();
  assert.deepEqual(await page.locator(".said").allTextContents(), ["Hello", "And goodbye"]);
  assert.equal(await page.locator(".turn").count(), 2);
});

test("Stop ends the turn and the message that was to steer it, which stays in the chat", async (t) => {
  const { model, host, page } = await holdingHost(t);
  await say(page, "Hello");
  (await model.next()).text("Hi.");
  await page.getByText("Hi.").waitFor();
  await composer(page).fill("And goodbye");
  await steer(page, host, () => composer(page).press("Enter"));
  await button(page, "Stop").click();
  await becomes(() => page.locator(".turn[data-status=cancelled] .said").allTextContents(), ["Hello", "And goodbye"]);
  await button(page, "Send").waitFor();
});
