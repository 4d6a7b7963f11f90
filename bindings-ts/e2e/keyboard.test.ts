import assert from "node:assert/strict";
import { test } from "node:test";
import type { Locator } from "playwright-core";
import { button, chat, composer, newPage, openPage, signIn } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { startModel } from "./support/model.ts";
import { clientOf, pluginFiles } from "./support/plugins.ts";
import { becomes } from "./support/wait.ts";

const hasFocus = (target: Locator) => target.evaluate((element) => element === document.activeElement);

async function tabTo(target: Locator, key: "Tab" | "Shift+Tab") {
  for (let presses = 0; !(await hasFocus(target)); presses++) {
    assert.ok(presses < 30, `${key} does not reach ${target}`);
    await target.page().keyboard.press(key);
  }
}

test("a chat is held, approved, stopped and deleted by keyboard alone", async (t) => {
  const model = await startModel(t);
  const policy = '[[policy]]\nname = "all"\ndecision = "require-approval"';
  const page = await openPage(t, await Host.start(t, { config: model.config + policy }));
  const { keyboard } = page;

  await keyboard.type("one");
  await keyboard.press("Shift+Enter");
  await keyboard.type("two");
  await keyboard.press("Enter");
  const first = await model.next();
  assert.equal(first.request.messages.at(-1)?.content, "one\ntwo");
  first.call("echo", { text: "hi" });
  await button(page, "Withdraw").waitFor();
  await button(page, "Approve").waitFor();

  await tabTo(button(page, "Approve"), "Shift+Tab");
  await keyboard.press("Enter");
  (await model.next()).text("It ran, and");
  await page.getByText("It ran, and").waitFor();
  await keyboard.press("/");
  await keyboard.press("Escape");
  await chat(page).getByText("Stopped").waitFor();
  await keyboard.press("ArrowUp");
  await becomes(() => composer(page).inputValue(), "one\ntwo");

  await keyboard.press("Control+Shift+O");
  await page.getByRole("heading", { name: "New chat" }).waitFor();
  await tabTo(page.getByRole("button", { name: /^Delete/ }), "Shift+Tab");
  await keyboard.press("Enter");
  await tabTo(button(page, "Delete"), "Tab");
  await keyboard.press("Enter");
  await page.getByText("Your chats will be listed here.").waitFor();
  await becomes(() => hasFocus(composer(page)), true);
});

test("at phone width the menu and the panels are drawers, and nothing overflows", async (t) => {
  const panel = 'ctx.slots.panel({ id: "p", title: "Notes", render: (element) => element.append("In a panel") });';
  const host = await Host.start(t, { catalog: pluginFiles("notes", { client: clientOf(panel) }) });
  const page = await signIn(await newPage(t, { viewport: { width: 360, height: 700 } }), host);
  const overflow = (scroller: Locator) => scroller.evaluate((box) => box.scrollWidth - box.clientWidth);
  await page.keyboard.insertText(`/call echo {"text":"${"wide".repeat(50)}"}`);
  await page.keyboard.press("Enter");
  await chat(page).getByText("The tool returned").waitFor();
  assert.equal(await overflow(chat(page)), 0);

  await tabTo(button(page, "Panels"), "Shift+Tab");
  await page.keyboard.press("Enter");
  await page.getByText("In a panel").waitFor();
  await page.keyboard.press("Escape");
  await becomes(() => hasFocus(button(page, "Panels")), true);

  await tabTo(button(page, "Menu"), "Shift+Tab");
  await page.keyboard.press("Enter");
  await tabTo(page.getByRole("link", { name: "Console" }), "Tab");
  await page.keyboard.press("Enter");
  for (const section of ["Plugins", "Capabilities", "Fibers", "Audit"]) {
    await tabTo(page.getByRole("link", { name: section }), "Tab");
    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: section }).and(page.locator("[aria-current]")).waitFor();
    await page.locator(".card").first().waitFor();
    assert.equal(await overflow(page.locator(".console-scroll")), 0, section);
  }
});
