import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "../src/client/index.ts";
import { button, say } from "./support/browser.ts";
import { holdingHost } from "./support/calls.ts";
import { TOKEN } from "./support/host.ts";

test("the page names what a message had attached, and says what the model was not shown", async (t) => {
  const { model, host, page } = await holdingHost(t);
  await say(page, "Hello");
  (await model.next()).text("Hi.").end();
  await button(page, "Copy the answer").waitFor();

  const client = new Client({ baseUrl: host.url, token: TOKEN });
  const sessionId = (await client.sessions.list()).sessions[0]?.sessionId;
  const reply = client.invoke({ input: "", sessionId, attachments: [{ data: btoa("%PDF-1.7"), name: "<b>receipt.pdf" }] });
  (await model.next()).refuse(400, "No files.");
  (await model.next()).text("I cannot see it.").end();
  await reply;
  for (const reloads of [false, true]) {
    if (reloads) await page.reload();
    await page.getByText(/was not shown the PDF "<b>receipt.pdf".*No files/).waitFor();
    assert.deepEqual(await page.locator(".turn .said").allTextContents(), ["Hello", "Attached: <b>receipt.pdf"]);
  }
});
