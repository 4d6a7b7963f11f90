/** A database of the first release, whose turns ran on past a call that needed approval. */

import assert from "node:assert/strict";
import { copyFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { button, openPage } from "./support/browser.ts";
import { approvalOf } from "./support/calls.ts";
import { Host } from "./support/host.ts";
import { startModel } from "./support/model.ts";
import { becomes } from "./support/wait.ts";

const RECORDED = join(import.meta.dirname, "../../harness-host/tests/formats/1/sqlite.db");

test("its chats show each approval and result, and one that is pending can be decided", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "harness-e2e-"));
  await copyFile(RECORDED, join(folder, "old.db"));
  const model = await startModel(t);
  const host = await Host.start(t, { config: model.config, args: ["--database", `sqlite:${join(folder, "old.db")}`] });
  t.after(() => rm(folder, { recursive: true }));
  const page = await openPage(t, host);
  const [card, call] = [approvalOf(page, "tally.add"), page.locator(".call")];

  await page.getByRole("link", { name: /^Grüße/ }).click();
  await becomes(() => card.locator(".badge").allTextContents(), ["Approved"]);
  await becomes(() => page.locator(".turn").count(), 4);
  assert.deepEqual(await call.locator(".call-state").allTextContents(), ["Done"]);
  await call.getByText("Done").click();
  assert.equal(await call.getByRole("figure", { name: "Result" }).locator("pre").textContent(), "1");

  await page.getByRole("link", { name: "call tally_add" }).click();
  await button(card, "Reject").waitFor();
  // Its turn has ended with nothing open, so cancelling that would withdraw nothing.
  assert.deepEqual([await call.count(), await button(page, "Withdraw").count()], [0, 0]);
  await button(card, "Reject").click();
  await card.getByText("Rejected by operator").waitFor();
});
