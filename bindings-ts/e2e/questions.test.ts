import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { button, composer, say } from "./support/browser.ts";
import { callOf, holdingHost, toldOf } from "./support/calls.ts";
import { becomes } from "./support/wait.ts";

const COLOUR = { question: "Which <b>colour</b>?", choices: ["Red", "<i>Blue</i>"] };
const questions = (page: Page) => page.getByRole("region", { name: "Question" });

test("a question shows its choices as text, and a click answers it", async (t) => {
  const { model, page } = await holdingHost(t);
  await say(page, "Paint it");
  const reply = (await model.next()).text("One thing first.");
  await page.getByText("One thing first.").waitFor();
  reply.calls(["user_ask", COLOUR], ["now", {}]);
  await questions(page).getByText(COLOUR.question).waitFor();
  await becomes(() => page.locator(".unseen[role=status]").textContent(), `You are asked: ${COLOUR.question}`);

  await page.reload();
  await button(page, "<i>Blue</i>").click();
  assert.deepEqual(toldOf(await model.next()), [{ answer: "<i>Blue</i>" }, "NOT_STARTED"]);
  await questions(page).locator(".answer").getByText("<i>Blue</i>").waitFor();
  await callOf(page, "now").getByText("Not started").waitFor();
  assert.equal(await questions(page).getByRole("button").count(), 0);
  assert.equal(await composer(page).evaluate((box) => box === document.activeElement), true);
});

test("of two questions the next message answers the first, and the model goes on after both", async (t) => {
  const { model, page } = await holdingHost(t);
  await say(page, "Paint it");
  (await model.next()).calls(["user_ask", COLOUR], ["user_ask", { question: "When?" }]);
  const hints = () => questions(page).locator(".card-foot p").allTextContents();
  await becomes(hints, ["Choose one, or answer with a message.", "It waits for your answer."]);
  await say(page, "Green");
  await becomes(hints, ["Your next message answers it."]);
  await say(page, "Today");
  assert.deepEqual(toldOf(await model.next()), [{ answer: "Green" }, { answer: "Today" }]);
  await becomes(() => questions(page).locator(".answer").allTextContents(), ["Green", "Today"]);
  assert.equal(await page.getByText("The model gave no answer.").count(), 0);
});

test("a question that needs approval is asked once it has that", async (t) => {
  const { model, page } = await holdingHost(t, '[[policy]]\nname = "all"\ndecision = "require-approval"');
  await say(page, "Paint it");
  (await model.next()).call("user_ask", COLOUR);
  await button(page, "Approve").waitFor();
  assert.equal(await questions(page).count(), 0);
  await button(page, "Approve").click();
  await button(questions(page), "Red").click();
  assert.deepEqual(toldOf(await model.next()), [{ answer: "Red" }]);
  await questions(page).getByText("Answered").waitFor();
});

test("a fork cannot answer its original's question, and shows when that is withdrawn", async (t) => {
  const { model, page } = await holdingHost(t);
  await say(page, "Paint it");
  (await model.next()).call("user_ask", COLOUR);
  await button(page, "Withdraw").waitFor();
  const original = page.url();
  await button(page, "Fork from here").click();
  await questions(page).getByText("the chat that this one was forked from").waitFor();
  assert.equal(await questions(page).getByRole("button").count(), 0);
  await say(page, "Green");
  const inFork = await model.next();
  assert.deepEqual([toldOf(inFork), inFork.request.messages.at(-1)?.content], [["deferred"], "Green"]);
  inFork.text("Noted.").end();
  const fork = page.url();

  await page.goto(original);
  await button(page, "Withdraw").click();
  await questions(page).getByText("Withdrawn").waitFor();
  assert.equal(await questions(page).getByRole("button").count(), 0);
  await page.goto(fork);
  await page.getByText("Noted.").waitFor();
  await questions(page).getByText("Withdrawn").waitFor();
});
