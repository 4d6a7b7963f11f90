/** A call that waits for approval, and the calls behind it. */

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import type { Approval } from "../src/client/index.ts";
import { answers, button, chat, composer, say } from "./support/browser.ts";
import { approvalOf, callOf, HOLD, holdingHost, toldOf } from "./support/calls.ts";
import { becomes } from "./support/wait.ts";

const announced = (page: Page) => page.locator(".unseen[role=status]").textContent();
const states = (page: Page) => page.locator(".call-state").allTextContents();

test("the result lands on the call that waited, and the call behind it runs only then", async (t) => {
  const { model, page } = await holdingHost(t);
  await say(page, "Echo, then tell the time");
  const reply = (await model.next()).text("On it.");
  await page.getByText("On it.").waitFor();
  reply.calls(["echo", { text: "hi" }], ["now", {}]);
  await button(page, "Withdraw").waitFor();
  await becomes(() => announced(page), "A call needs approval.");
  assert.deepEqual([await states(page), await chat(page).locator(".notice").count()], [[], 0]);

  await button(page, "Approve").click();
  const next = await model.next();
  assert.deepEqual(toldOf(next)[0], { text: "hi" });
  next.text("Both ran.").end();
  for (const reloads of [false, true]) {
    if (reloads) await page.reload();
    await page.getByText("Both ran.").waitFor();
    await approvalOf(page, "echo").getByText("Approved by operator").waitFor();
    const calls = (turn: number) => page.locator(".turn").nth(turn).locator(".call .name").allTextContents();
    assert.deepEqual([await calls(0), await calls(1), await states(page)], [["echo"], ["now"], ["Done", "Done"]]);
    assert.equal(await button(page, "Withdraw").count(), 0);
  }
});

test("after a rejection, the call behind it says why it did not start", async (t) => {
  const { model, page } = await holdingHost(t);
  await say(page, "Go");
  (await model.next()).calls(["echo", { text: "hi" }], ["now", {}]);
  await button(page, "Reject").click();
  assert.deepEqual(toldOf(await model.next()), ["APPROVAL_REJECTED", "NOT_STARTED"]);
  await approvalOf(page, "echo").getByText("Rejected by operator").waitFor();
  await callOf(page, "now").getByText("The call did not start, because an earlier call was rejected.", { exact: true }).waitFor();
  assert.deepEqual(await states(page), ["Not started"]);
});

test("a call is withdrawn from its card, also after a reload, and a failure to do so shows", async (t) => {
  const { model, host, page } = await holdingHost(t);
  await say(page, "Go");
  (await model.next()).calls(["echo", { text: "hi" }], ["now", {}]);
  await button(page, "Withdraw").waitFor();
  await page.reload();
  await page.route("**/invocations/*", (route) => route.abort(), { times: 1 });
  await button(page, "Withdraw").click();
  await page.getByText("It could not be withdrawn").waitFor();
  await button(page, "Withdraw").click();

  await approvalOf(page, "echo").getByText("Withdrawn", { exact: true }).waitFor();
  await becomes(() => states(page), ["Not started"]);
  assert.deepEqual([await page.locator(".turn").count(), await button(page, "Approve").count()], [1, 0]);
  assert.deepEqual(await host.json("/api/v1/approvals?status=pending"), { approvals: [] });
});

test("a message is answered while a call waits, and the late outcome still finds its card", async (t) => {
  const { model, page } = await holdingHost(t);
  await say(page, "Go");
  (await model.next()).calls(["echo", { text: "hi" }], ["now", {}]);
  await button(page, "Withdraw").waitFor();
  await say(page, "Meanwhile, hello");
  const meanwhile = await model.next();
  assert.deepEqual(toldOf(meanwhile), ["approval-required", "NOT_STARTED"]);
  meanwhile.text("Hello.").end();
  await callOf(page, "now").getByText("a new message arrived first").waitFor();

  await button(page, "Approve").click();
  (await model.next()).text("It ran after all.").end();
  await page.locator(".turn", { hasText: "It ran after all." }).getByText("The earlier call of echo has ended").waitFor();
  await page.locator(".turn").first().locator(".call").getByText("Done").waitFor();
});

test("an approved call shows who approved it while it runs, and can be stopped", async (t) => {
  const { model, page } = await holdingHost(t);
  const card = callOf(page, "jobs.slow").last();
  const stops = [() => button(card, "Stop").click(), () => composer(page).press("Escape")];
  for (const [round, stop] of stops.entries()) {
    await say(page, "Go");
    (await model.next()).call("jobs_slow", { round });
    await button(page, "Approve").click();
    await approvalOf(page, "jobs.slow").last().getByText("Approved by operator").waitFor();
    await card.getByText("Running", { exact: true }).waitFor();
    await stop();
    await card.getByText("Stopped, but may have run").waitFor();
    assert.equal(await button(page, "Stop").count(), 0);
  }
});

test("a running call shows its latest progress as text, until its result comes", async (t) => {
  const { model, host, page } = await holdingHost(t);
  await say(page, "Go");
  (await model.next()).call("jobs_slow", {});
  await button(page, "Approve").click();
  const card = callOf(page, "jobs.slow");
  await card.getByText("Running", { exact: true }).waitFor();
  for (const message of ["1 of 2", "<b>2</b> of 2"]) {
    await host.json("/api/v1/capabilities/jobs.report", { input: { message } });
    await becomes(() => card.locator(".card-foot p").allTextContents(), [message]);
  }
  await host.json("/api/v1/capabilities/jobs.finish", { input: {} });
  assert.deepEqual(toldOf(await model.next()), ["finished"]);
  await card.getByText("Done").waitFor();
  assert.equal(await card.locator(".card-foot").count(), 0);
});

test("an approver corrects the input, and both inputs stay on the card", async (t) => {
  const { model, page } = await holdingHost(t);
  const [card, field] = [approvalOf(page, "echo"), page.getByRole("textbox", { name: "Corrected input" })];
  await say(page, "Go");
  (await model.next()).calls(["echo", { text: "blunt\u202e" }], ["now", {}]);
  await button(card, "Correct").click();
  assert.equal(await field.inputValue(), '{\n  "text": "blunt\\u202e"\n}');

  await field.fill('{"text":');
  await card.getByText("not valid JSON").waitFor();
  await becomes(() => button(card, "Reject").isEnabled(), true);
  assert.equal(await button(card, "Approve as corrected").isDisabled(), true);
  await field.fill('{"text": 3}');
  await button(card, "Approve as corrected").click();
  await card.getByRole("alert").getByText(/The correction was refused.*text/).waitFor();

  await field.fill('{"text": "kind"}');
  await page.reload();
  await button(card, "Approve as corrected").click();
  assert.deepEqual(toldOf(await model.next()), [{ text: "kind" }, "NOT_STARTED"]);
  for (const reloads of [false, true]) {
    if (reloads) await page.reload();
    await card.getByText("Corrected and approved by operator").waitFor();
    await card.getByRole("figure", { name: /^Input/ }).getByText('"text": "blunt\\u{202e}"').waitFor();
    await card.getByRole("figure", { name: /^Corrected input/ }).getByText('"text": "kind"').waitFor();
    await callOf(page, "echo").getByText("text: kind").waitFor();
    await callOf(page, "now").getByText("an approver changed an earlier call").waitFor();
  }
});

test("a discarded correction is not sent, and none is offered where edits are not allowed", async (t) => {
  const { model, page } = await holdingHost(t);
  await say(page, "Go");
  (await model.next()).call("echo", { text: "asked" });
  await button(page, "Correct").click();
  await page.getByRole("textbox", { name: "Corrected input" }).fill('{"text": "discarded"}');
  await button(page, "Discard correction").click();
  await button(page, "Approve").click();
  const next = await model.next();
  assert.deepEqual(toldOf(next), [{ text: "asked" }]);
  next.call("jobs_slow", {});
  await button(approvalOf(page, "jobs.slow"), "Approve").waitFor();
  assert.equal(await button(page, "Correct").count(), 0);
});

test("a fork shows an approval as it stands, and cannot decide, stop or withdraw it", async (t) => {
  const { model, host, page } = await holdingHost(t);
  const card = approvalOf(page, "jobs.slow");
  const offered = () => chat(page).getByRole("button", { name: /^(Approve|Reject|Correct|Withdraw|Stop)/ }).count();
  await say(page, "Go");
  (await model.next()).call("jobs_slow", {});
  await button(page, "Withdraw").waitFor();
  const original = page.url();
  await button(page, "Fork from here").click();
  await card.getByText("the chat that this one was forked from").waitFor();
  assert.deepEqual([await card.locator(".badge").textContent(), await offered()], ["Needs approval", 0]);

  const [{ id }] = (await host.json<{ approvals: [Approval] }>("/api/v1/approvals")).approvals;
  const deciding = host.json<Approval>(`/api/v1/approvals/${id}/decision`, { decision: "approve" });
  await card.getByText("Approved by operator").waitFor();
  assert.deepEqual([await states(page), await offered()], [["Running"], 0]);
  await composer(page).press("Escape");
  await host.json("/api/v1/capabilities/jobs.finish", { input: {} });
  assert.deepEqual((await deciding).outcome, { status: "ok", data: "finished" });
  await becomes(() => states(page), ["Done"]);

  (await model.next()).text("It ran.").end();
  await page.goto(original);
  await page.getByText("It ran.").waitFor();
  await page.locator(".turn").first().hover();
  await button(page, "Fork from here").first().click();
  await becomes(async () => [await answers(page), await states(page), await offered()], [[], ["Done"], 0]);
  await card.getByText("Approved by operator").waitFor();
});

test("the calls behind an approval that expires say that they did not start", async (t) => {
  const brief = `${HOLD.replace('"editor" }', '"editor", expires_seconds = 1 }')}[agent]\nlease_seconds = 2`;
  const { model, page } = await holdingHost(t, brief);
  await say(page, "Go");
  (await model.next()).calls(["echo", { text: "hi" }], ["now", {}]);
  await approvalOf(page, "echo").getByText("Expired").waitFor();
  await becomes(() => states(page), ["Not started"]);
  assert.equal(await button(page, "Withdraw").count(), 0);
});
