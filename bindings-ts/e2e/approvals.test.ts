import assert from "node:assert/strict";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { actors } from "./support/actors.ts";
import { button, chat, openConsole, openPage, say } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { becomes } from "./support/wait.ts";

const config = `
[[policy]]
name = "echoes"
ids = ["echo"]
decision = "require-approval"
reason = "An editor reads it first."
`;

test("a call is approved from its card, and another rejected with a comment", async (t) => {
  const page = await openPage(t, await Host.start(t, { config }));
  const cards = page.getByRole("region", { name: "Approval of echo" });
  const results = page.getByRole("group", { name: "Call of echo" });

  await say(page, '/call echo {"text":"first\\u202e\\u3164\\ufe0f\\u2028"}');
  await cards.getByText("An editor reads it first.").waitFor();
  await cards.getByText('"text": "first\\u{202e}\\u{3164}\\u{fe0f}\\u{2028}"').waitFor();
  await becomes(async () => (await page.title()).startsWith("(1) "), true);
  assert.equal(await results.count(), 0);
  await button(cards, "Approve").click();
  await results.getByText("Done").waitFor();
  await results.getByText("text: first\\u{202e}\\u{3164}\\u{fe0f}\\u{2028}").waitFor();

  await say(page, '/call echo {"text":"second"}');
  await page.getByLabel("Comment").fill("Too blunt.");
  const chatUrl = page.url();
  await openConsole(page, "Audit");
  await page.goto(chatUrl);
  await button(cards, "Reject").click();
  await chat(page).getByText('"code":"APPROVAL_REJECTED"').waitFor();

  await page.reload();
  await becomes(() => cards.locator(".badge").allTextContents(), ["Approved", "Rejected"]);
  await cards.getByText("Too blunt.").waitFor();
  assert.deepEqual([await results.count(), await button(page, "Approve").count()], [1, 0]);
});

test("a comment that is too long is refused, and not shortened", async (t) => {
  const page = await openPage(t, await Host.start(t, { config }));
  await say(page, '/call echo {"text":"hi"}');
  await page.getByLabel("Comment").fill("x".repeat(5000));
  await button(page, "Reject").click();
  await page.getByRole("alert").getByText("4096").waitFor();
  assert.equal((await page.getByLabel("Comment").inputValue()).length, 5000);
});

test("an approver sees every digit of an integer that JavaScript would round", async (t) => {
  const host = await Host.start(t, { config: config.replace('"echo"', '"now"') });
  const page = await openPage(t, host);
  await say(page, '/call now {"id":9007199254740993}');
  await page.getByRole("region", { name: "Approval of now" }).getByText('"id": 9007199254740993').waitFor();
});

test("a requester without the right is told so, and sees another's decision arrive", async (t) => {
  const host = await Host.start(t, actors({ alice: ["chat"], bob: ["approve"] }, config));
  const alice = await openPage(t, host, "token-of-alice");
  await say(alice, '/call echo {"text":"hi"}');
  await alice.getByText("It waits for someone else").waitFor();
  assert.equal(await button(alice, "Approve").count(), 0);

  const bob = await openPage(t, host, "token-of-bob");
  await bob.getByText("Asked by alice").waitFor();
  await button(bob, "Approve").click();
  await bob.getByRole("figure", { name: "Result" }).getByText('"text": "hi"').waitFor();
  await alice.getByRole("group", { name: "Call of echo" }).getByText("Done").waitFor();
  assert.equal(await alice.getByText("It waits for someone else").count(), 0);
});

test("a card that nobody decides expires", async (t) => {
  const brief = `${config}approval = { expires_seconds = 1 }\n[agent]\nlease_seconds = 2`;
  const page = await openPage(t, await Host.start(t, { config: brief }));
  await say(page, '/call echo {"text":"hi"}');
  await page.getByRole("region", { name: "Approval of echo" }).getByText("Expired").waitFor();
  assert.equal(await button(page, "Approve").count(), 0);
});

test("an edit is approved by its diff", async (t) => {
  const workspace = await mkdtemp(join(tmpdir(), "harness-e2e-"));
  t.after(() => rm(workspace, { recursive: true }));
  await writeFile(join(workspace, "a.txt"), "same\nold\n");
  const page = await openPage(t, await Host.start(t, { args: ["--workspace", workspace] }));

  await say(page, '/call files.edit {"path":"a.txt","oldText":"old","newText":"new"}');
  await becomes(() => page.locator(".diff-line[data-tone=danger]").allTextContents(), ["-old"]);
  assert.deepEqual(await page.locator(".diff-line[data-tone=success]").allTextContents(), ["+new"]);
  await button(page, "Approve").click();
  await becomes(() => readFile(join(workspace, "a.txt"), "utf8"), "same\nnew\n");
});
