import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { button, chat, composer, openPage, say } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { startModel, type Model } from "./support/model.ts";
import { becomes } from "./support/wait.ts";

const picker = (page: Page) => page.getByLabel("Model");

/** Sends a message, and gives the name of the model that it went to. */
async function modelOf(page: Page, provider: Model, message: string): Promise<string> {
  await say(page, message);
  const reply = await provider.next();
  reply.text(`Got ${message}`).end();
  await chat(page).getByText(`Got ${message}`).waitFor();
  return reply.request.model;
}

test("each chat keeps its own model, after a reload and in another browser", async (t) => {
  const provider = await startModel(t, ["near", "far"]);
  const host = await Host.start(t, { config: provider.config });
  const page = await openPage(t, host);
  assert.equal(await modelOf(page, provider, "Private"), "near");

  await page.getByRole("link", { name: "New chat" }).click();
  await picker(page).selectOption("far");
  await page.reload();
  assert.equal(await modelOf(page, provider, "Public"), "far");
  await page.getByRole("link", { name: "Private" }).click();
  assert.equal(await modelOf(page, provider, "More"), "near");
  await page.getByRole("link", { name: "New chat" }).click();
  await becomes(() => picker(page).inputValue(), "near");

  const elsewhere = await openPage(t, host);
  await elsewhere.getByRole("link", { name: "Public" }).click();
  assert.equal(await modelOf(elsewhere, provider, "Again"), "far");
  await page.getByRole("link", { name: "Public" }).click();
  await picker(elsewhere).selectOption("near");
  assert.equal(await modelOf(elsewhere, provider, "Secret"), "near");
  await chat(page).getByText("Got Secret").waitFor();
  assert.equal(await modelOf(page, provider, "Last"), "near");
});

test("a chat whose provider is gone goes to no other until the user says so", async (t) => {
  const [near, far] = [await startModel(t, ["near"]), await startModel(t, ["far"])];
  const host = await Host.start(t, { config: near.config });
  const page = await openPage(t, host);
  await modelOf(page, near, "Private");

  await host.restartWith(near.config.replace('"near"', '"newer"'));
  await page.reload();
  assert.equal(await modelOf(page, near, "More"), "newer");

  await host.restartWith(far.config.replace('"mock"', '"stranger"'));
  await page.reload();
  await composer(page).fill("And now?");
  await picker(page).getByText("newer is gone").waitFor({ state: "attached" });
  await page.keyboard.press("Enter");
  assert.equal(await composer(page).inputValue(), "And now?");
  assert.equal(await button(page, "Send").isDisabled(), true);
  await picker(page).selectOption("far");
  assert.equal(await modelOf(page, far, "Now"), "far");
});
