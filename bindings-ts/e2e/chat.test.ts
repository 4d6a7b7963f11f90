import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import type { Page } from "playwright-core";
import { answers, button, chat, composer, openPage, say } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { startModel } from "./support/model.ts";
import { pluginFiles } from "./support/plugins.ts";
import { becomes } from "./support/wait.ts";

async function setUp(t: TestContext, models?: string[]) {
  const model = await startModel(t, models);
  const host = await Host.start(t, { config: model.config });
  return { model, host, page: await openPage(t, host) };
}

/** Headless tabs are always visible, so this tells the page otherwise. */
function setVisibility(page: Page, value: DocumentVisibilityState) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "visibilityState", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);
}

test("an answer streams, and a reload in its middle leaves no gap or repeat", async (t) => {
  const { model, page } = await setUp(t);
  await say(page, "Count");
  const reply = (await model.next()).reasoning("They want numbers.").text("one ").text("**two** ");
  await page.locator(".markdown strong", { hasText: "two" }).waitFor();
  await composer(page).fill("half a thought");

  const reloading = page.reload();
  const during = Array.from({ length: 40 }, (_, n) => `w${n} `);
  for (const word of during) reply.text(word);
  await reloading;
  await button(page, "Stop").waitFor();
  reply.text("end").end();

  await button(page, "Send").waitFor();
  assert.deepEqual(await answers(page), [`one two ${during.join("")}end`]);
  assert.deepEqual(await page.locator(".said").allTextContents(), ["Count"]);
  assert.equal(await composer(page).inputValue(), "half a thought");
  assert.equal(await page.getByText("They want numbers.").isVisible(), false);
  await page.getByText("Reasoning").click();
  await page.getByText("They want numbers.").waitFor();
});

test("Stop ends the turn and the model's request, also after a reload", async (t) => {
  const { model, page } = await setUp(t);
  for (const reloads of [false, true]) {
    await say(page, "Go on for ever");
    const reply = (await model.next()).text(`reloads: ${reloads}`);
    await page.getByText(`reloads: ${reloads}`).waitFor();
    if (reloads) await page.reload();
    await button(page, "Stop").click();
    await page.locator(".turn", { hasText: `reloads: ${reloads}` }).getByText("Stopped").waitFor();
    await becomes(() => reply.closed, true);
  }
});

test("a stopped answer stays on the page and in the model's history, marked in both", async (t) => {
  const { model, page } = await setUp(t);
  await say(page, "Count");
  (await model.next()).text("one two");
  await becomes(() => answers(page), ["one two"]);
  await button(page, "Stop").click();
  await say(page, "Go on");
  const reply = await model.next();
  assert.match(reply.request.messages.at(-2)?.content ?? "", /^one two\s+\S/);
  reply.text("three").end();
  await page.reload();
  await becomes(() => answers(page), ["one two", "three"]);
  await page.locator(".turn", { hasText: "one two" }).getByText("Stopped").waitFor();
});

test("a retry shows its cause and its wait, until the next attempt answers", async (t) => {
  const { model, page } = await setUp(t);
  await say(page, "Hello");
  (await model.next()).refuse(429, "slow <b>down</b>", { "retry-after": "1" });
  const notice = /slow <b>down<\/b>.* Trying again after 1(\.\d)? s\.$/;
  await chat(page).getByText(notice).waitFor();
  await page.getByRole("status").getByText(notice).waitFor();
  (await model.next()).text("Hi.");
  await becomes(() => answers(page), ["Hi."]);
  assert.equal(await page.getByText(notice).count(), 0);
});

test("an answer that a restart of the host cuts off is replaced, not repeated", async (t) => {
  const model = await startModel(t);
  const host = await Host.start(t, { config: `${model.config}[agent]\nshutdown_grace_seconds = 0\nlease_seconds = 2` });
  const page = await openPage(t, host);
  await say(page, "Count");
  (await model.next()).text("one two");
  await becomes(() => answers(page), ["one two"]);
  await host.stop();
  await host.resume();
  (await model.next()).text("one two three").end();
  await button(page, "Send").waitFor();
  assert.deepEqual(await answers(page), ["one two three"]);
});

test("a retried step shows once, and a failed turn can be retried on another model", async (t) => {
  const { model, page } = await setUp(t, ["small", "large"]);
  await say(page, "Hello");
  (await model.next()).text("Let me look.").call("echo", { text: "hi" });
  const broken = (await model.next()).text("A false start");
  await page.getByText("A false start").waitFor();
  broken.breakOff();
  (await model.next()).refuse(400, "no such luck");

  await page.getByRole("alert").getByText("no such luck").waitFor();
  assert.deepEqual(await answers(page), ["Let me look."]);
  await page.getByRole("group", { name: "Call of echo" }).getByText("Done").waitFor();

  await page.getByLabel("Model").selectOption("large");
  await button(page, "Retry").click();
  const reply = await model.next();
  assert.deepEqual([reply.request.model, reply.request.messages.at(-1)?.content], ["large", "Hello"]);
  reply.text("Hi.").end();
  await becomes(() => answers(page), ["Let me look.", "Hi."]);
});

test("Retry does not ask again for a write that the failed turn has made", async (t) => {
  const model = await startModel(t);
  const tool = '{ name: "pay", description: "Pay.", inputSchema: { type: "object" }, expose: ["agent"], sideEffect: "write", risk: "low" }';
  const catalog = pluginFiles("bank", { backend: `export default (ctx) => { ctx.tool(${tool}, () => null); };` });
  const page = await openPage(t, await Host.start(t, { config: model.config, catalog }));
  await say(page, "\n  Pay\n  Ada\n");
  (await model.next()).call("bank_pay", {});
  (await model.next()).refuse(400, "no such luck");
  await button(page, "Retry").click();
  const asked = (await model.next()).request.messages.filter(({ role }) => role === "user");
  assert.deepEqual(asked.map(({ content }) => content), ["  Pay\n  Ada", "Go on."]);
});

test("a turn that a hook stops shows the hook's message once", async (t) => {
  const stop = '{ stop: { code: "OVER_BUDGET", message: "The budget is spent." } }';
  const catalog = pluginFiles("budget", { backend: `export default (ctx) => { ctx.on("agent/pre-step", () => (${stop})); };` });
  catalog["budget/plugin.toml"] += "\n[permissions]\nhooks = true";
  const page = await openPage(t, await Host.start(t, { catalog }));
  await say(page, "Hello");
  await page.locator(".turn").getByText("The budget is spent. (OVER_BUDGET)").waitFor();
  assert.equal(await page.locator(".turn").count(), 1);
  assert.equal(await button(page, "Retry").count(), 1);
});

test("an answer that was or may have been cut says so, live, to a screen reader and after a reload", async (t) => {
  const { model, page } = await setUp(t);
  const warnings = {
    length: "The answer was cut off at the model’s output limit.",
    content_filter: "The answer was cut off by the provider’s filter.",
    tired: "The answer may be cut: the provider did not say it was whole.",
    stop: undefined,
  };
  for (const [reason, warning] of Object.entries(warnings)) {
    await say(page, "What am I owed?");
    const reply = (await model.next()).text(`You are owed 1, by ${reason}`);
    await page.getByText(`by ${reason}`).waitFor();
    reply.end(reason);
    await becomes(() => page.getByRole("status").textContent(), warning ?? "The answer is complete.");
  }
  const shown = () => chat(page).locator(".notice").allTextContents();
  assert.deepEqual(await shown(), Object.values(warnings).filter(Boolean));
  await page.reload();
  await becomes(shown, Object.values(warnings).filter(Boolean));
});

test("a running turn holds one request, and none while its tab is hidden", async (t) => {
  const { model, page } = await setUp(t);
  const open = new Set<{ url(): string }>();
  page.on("request", (request) => /invocations|events/.test(request.url()) && open.add(request));
  page.on("requestfinished", (request) => open.delete(request));
  page.on("requestfailed", (request) => open.delete(request));
  const held = () => Array.from(open, (request) => request.url().split("/").at(-1));

  await say(page, "Count");
  const reply = (await model.next()).text("one ");
  await chat(page).getByText("one").waitFor();
  await becomes(held, ["events"]);
  await setVisibility(page, "hidden");
  await becomes(held, []);
  reply.text("two").end();
  await setVisibility(page, "visible");
  await button(page, "Send").waitFor();
  assert.deepEqual(await answers(page), ["one two"]);
});

test("the view follows an answer until the reader scrolls up", async (t) => {
  const { model, page } = await setUp(t);
  const lines = (last: string) => `${"line\n\n".repeat(40)}${last}\n\n`;
  const isAtEnd = () => chat(page).evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight < 2);
  await say(page, "Write a lot");
  const reply = (await model.next()).text(lines("first end"));
  await page.getByText("first end").waitFor();
  await becomes(isAtEnd, true);

  await chat(page).evaluate((box) => box.scrollTo({ top: 100 }));
  await button(page, "Go to the latest").waitFor();
  reply.text(lines("second end"));
  await page.getByText("second end").waitFor();
  assert.equal(await chat(page).evaluate((box) => box.scrollTop), 100);

  await button(page, "Go to the latest").click();
  reply.text(lines("third end")).end();
  await page.getByText("third end").waitFor();
  await becomes(isAtEnd, true);
});

test("a message whose request is lost is kept, and goes once when it is retried", async (t) => {
  const page = await openPage(t, await Host.start(t));
  await page.route("**/invocations/*", (route) => route.abort(), { times: 1 });
  await button(page, '/call echo {"text":"hi"}').click();
  await page.getByText("Not sent").waitFor();
  await button(page, "Retry").click();
  await page.getByRole("group", { name: "Call of echo" }).getByText("Done").waitFor();
  assert.equal(await page.locator(".said").count(), 1);
});

test("a first message that was not sent survives a reload, and so does taking it back", async (t) => {
  const page = await openPage(t, await Host.start(t));
  const message = String.raw`/call echo {"text":"a\\b *c*"}`;
  await page.route("**/invocations/*", (route) => route.abort(), { times: 1 });
  await say(page, message);
  await page.getByText("Not sent").waitFor();
  await page.reload();
  await button(page, "Edit").click();
  await page.reload();
  await page.getByText("Harness is running").waitFor();
  assert.equal(await composer(page).inputValue(), message);

  await button(page, "Send").click();
  await page.locator(".markdown").getByText(String.raw`"a\\b *c*"`).waitFor();
  await page.reload();
  await button(page, "Copy the answer").waitFor();
  assert.equal(await page.locator(".said").count(), 1);
});

test("the greeting does not say that a host is running when it is away", async (t) => {
  const host = await Host.start(t);
  const page = await openPage(t, host);
  await page.getByText("Harness is running").waitFor();
  await host.stop();
  await page.getByText("Harness is running").waitFor({ state: "detached" });
});

test("chats are listed, shown in pages and deleted", async (t) => {
  const host = await Host.start(t);
  const start = (n: number) => host.json(`/api/v1/agent/invocations/${n}`, { input: `Chat ${n}`, sessionId: `a/${n}` });
  await start(0);
  await Promise.all(Array.from({ length: 50 }, (_, n) => start(n + 1)));
  const page = await openPage(t, host);
  await becomes(() => page.locator(".session").count(), 50);
  await button(page, "Show more").click();
  await page.getByRole("link", { name: "Chat 0" }).click();
  await chat(page).getByText("This is the offline model").waitFor();
  const address = page.url();

  await button(page, "Delete “Chat 0”").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await page.getByRole("heading", { name: "New chat" }).waitFor();
  await becomes(() => page.locator(".session").count(), 50);
  await page.goto(address);
  await page.getByText("There is no such chat").waitFor();
});
