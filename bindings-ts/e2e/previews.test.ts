import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { button, openPage, say } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { becomes } from "./support/wait.ts";

/** Has the agent ask to run a command, which nobody approves. */
async function preview(t: TestContext, command: string) {
  const workspace = await mkdtemp(join(tmpdir(), "harness-e2e-"));
  t.after(() => rm(workspace, { recursive: true }));
  const page = await openPage(t, await Host.start(t, { args: ["--workspace", workspace] }));
  await say(page, `/call shell.run ${JSON.stringify({ command })}`);
  return { page, shown: page.getByRole("figure", { name: "Preview" }).locator("pre") };
}

test("no part of a command is out of sight in its preview", async (t) => {
  const lines = Array.from({ length: 40 }, (_, line) => `echo ${line}`).join("\n");
  const wide = `echo ${"x".repeat(500)};${" ".repeat(500)}echo last\u200b`;
  const { page, shown } = await preview(t, `ls\n${" \n\n".repeat(20)}echo second\n${lines}\n${wide}`);
  assert.match(await shown.innerText(), /ls\n⟨40 empty lines⟩\n> echo second\n.*echo last\\u\{200b\}/s);
  const overflow = await shown.evaluate((box) => [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight]);
  assert.deepEqual(overflow, [0, 0]);

  await page.getByText("The call’s input").click();
  await page.getByRole("figure", { name: "Input" }).getByText('"command": "ls').waitFor();
});

test("words that are written from right to left keep their order", async (t) => {
  const { shown } = await preview(t, "cat אחד > שני");
  const places = await shown.evaluate((box) => {
    const text = box.firstChild as Text;
    return ["אחד", ">", "שני"].map((word) => {
      const range = new Range();
      range.setStart(text, text.data.indexOf(word));
      range.setEnd(text, text.data.indexOf(word) + word.length);
      return range.getBoundingClientRect().x;
    });
  });
  assert.deepEqual(places, places.toSorted((a, b) => a - b));
});

test("a long command cannot be approved before all of it is shown", async (t) => {
  const { page, shown } = await preview(t, `echo ${"x".repeat(20_000)}; echo last`);
  await becomes(() => button(page, "Reject").isEnabled(), true);
  assert.equal(await button(page, "Approve").isDisabled(), true);
  await page.getByRole("button", { name: /^Show all/ }).click();
  await shown.getByText("echo last").waitFor();
  await becomes(() => button(page, "Approve").isEnabled(), true);
});
