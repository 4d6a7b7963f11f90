/** A click does only what it was aimed at. These tests drive the mouse, which waits for nothing. */

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";
import type { Approval } from "../src/client/index.ts";
import { button, composer, newPage, openConsole, openPage, say, signIn } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { startModel } from "./support/model.ts";
import { pluginFiles } from "./support/plugins.ts";
import { becomes } from "./support/wait.ts";

const config = '[[policy]]\nname = "all"\nids = ["echo"]\ndecision = "require-approval"\n';

/** Puts the pointer on a button, once that takes clicks. */
async function aimAt(target: Locator): Promise<void> {
  await becomes(() => target.isEnabled(), true);
  await target.hover();
}

async function click(page: Page): Promise<void> {
  await page.mouse.down();
  await page.mouse.up();
}

/** The page's time then stands still, so that a slow machine cannot let a button settle. */
async function stopClock(page: Page): Promise<void> {
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 1000);
}

/** Runs the page's timers a little, until `target` shows. */
function tickUntil(target: Locator): Promise<void> {
  return becomes(() => target.page().clock.runFor(10).then(() => target.isVisible()), true);
}

function posts(page: Page): string[] {
  const sent: string[] = [];
  page.on("request", (request) => request.method() === "POST" && sent.push(request.url().split("/").at(-1) ?? ""));
  return sent;
}

test("a card that another approver decides keeps its place in the console", async (t) => {
  const host = await Host.start(t, { config });
  const hold = (text: string) => host.json<{ approvalId: string }>("/api/v1/capabilities/echo", { input: { text } });
  const [first, second] = [await hold("first"), await hold("other")];
  const page = await openPage(t, host);
  await openConsole(page, "Approvals");
  const cards = page.getByRole("region", { name: "Approval of echo" });
  await aimAt(button(cards.first(), "Approve"));
  const place = await button(cards.last(), "Approve").boundingBox();

  await host.json(`/api/v1/approvals/${first.approvalId}/decision`, { decision: "reject" });
  await cards.first().getByText("Decided by operator.").waitFor();
  assert.deepEqual(await button(page, "Approve").boundingBox(), place);
  await click(page);
  assert.equal((await host.json<Approval>(`/api/v1/approvals/${second.approvalId}`)).status, "pending");
});

test("a card that a chat has moved takes no click until it has stood still", async (t) => {
  const model = await startModel(t);
  const host = await Host.start(t, { config: model.config + config });
  const page = await newPage(t, { viewport: { width: 1280, height: 1200 } });
  await page.clock.install();
  await signIn(page, host);
  for (const [index, text] of ["first", "other"].entries()) {
    await say(page, text);
    (await model.next()).call("echo", { text });
    await button(page, "Withdraw").nth(index).waitFor();
    await button(page, "Approve").nth(index).waitFor();
  }
  await aimAt(button(page, "Approve").last());
  await stopClock(page);

  const { approvals } = await host.json<{ approvals: Approval[] }>("/api/v1/approvals");
  await host.json(`/api/v1/approvals/${approvals.at(-1)?.id}/decision`, { decision: "reject" });
  await tickUntil(page.getByText("Rejected", { exact: true }));
  const sent = posts(page);
  await button(page, "Approve").click({ force: true });
  await page.clock.resume();
  await button(page, "Reject").click();
  await becomes(() => page.locator(".approval .badge").allTextContents(), ["Rejected", "Rejected"]);
  assert.deepEqual(sent, ["decision"]);
});

test("a slow double click on Enable does not hit Disable", async (t) => {
  const host = await Host.start(t, { catalog: pluginFiles("idle", { backend: "export default () => {};" }) });
  await host.change("com.example.idle", "disable");
  const page = await newPage(t);
  await page.clock.install();
  await openConsole(await signIn(page, host), "Plugins");
  await aimAt(button(page, "Enable"));
  await stopClock(page);

  const sent = posts(page);
  await click(page);
  await tickUntil(button(page, "Disable"));
  await page.clock.runFor(800);
  await click(page);
  await page.clock.resume();
  await button(page, "Update").click();
  await page.getByText("Its folder has not changed.").waitFor();
  assert.deepEqual(sent, ["enable", "update"]);
});

test("a click that comes too late for Stop does not send the draft", async (t) => {
  const model = await startModel(t);
  const page = await newPage(t);
  await page.clock.install();
  await signIn(page, await Host.start(t, { config: model.config }));
  await say(page, "Hello");
  const reply = (await model.next()).text("Hi.");
  await composer(page).fill("Half a thought");
  await aimAt(button(page, "Stop"));
  await stopClock(page);

  reply.end();
  await tickUntil(button(page, "Send"));
  await click(page);
  assert.equal(await composer(page).inputValue(), "Half a thought");
});
