import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { actors } from "./support/actors.ts";
import { button, composer, newPage, openConsole, say, signIn } from "./support/browser.ts";
import { Host, TOKEN } from "./support/host.ts";
import { becomes } from "./support/wait.ts";

test("the printed link signs in, and leaves the token nowhere that a script can read", async (t) => {
  const host = await Host.start(t);
  const page = await newPage(t);
  const violations: string[] = [];
  page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && violations.push(message.text()));
  await page.goto(/http\S+/.exec(host.signInLine)?.[0] ?? assert.fail(host.signInLine));
  await composer(page).waitFor();

  const readable = await page.evaluate(`JSON.stringify([
    navigation.entries().map((entry) => entry.url), document.cookie, localStorage, sessionStorage,
  ])`);
  assert.doesNotMatch(String(readable), new RegExp(TOKEN));
  await page.reload();
  await say(page, "/call now");
  await page.getByText("Done").waitFor();
  assert.deepEqual(violations, []);
});

test("the form refuses a wrong token, returns when the cookie is gone, and after signing out", async (t) => {
  const host = await Host.start(t);
  const page = await newPage(t);
  async function enter(token: string) {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  }

  await page.goto(host.url);
  await enter("wrong");
  await page.getByText("The host does not know that token.").waitFor();
  await enter(TOKEN);
  await composer(page).fill("a draft");

  await page.context().clearCookies();
  await page.evaluate(() => (location.hash = "#/console/audit"));
  await enter(TOKEN);
  await page.getByRole("link", { name: "New chat" }).click();
  assert.equal(await composer(page).inputValue(), "a draft");

  await button(page, "Sign out").click();
  await button(page.getByRole("dialog"), "Sign out").click();
  await page.getByLabel("Token").waitFor();
  assert.deepEqual(await page.context().cookies(), []);
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("what a browser gives another port cannot act as the user", async (t) => {
  const host = await Host.start(t);
  const page = await signIn(await newPage(t), host);
  let received: IncomingHttpHeaders = {};
  const neighbour = createServer((request, response) => {
    received = request.headers;
    response.end("Another local server");
  });
  await once(neighbour.listen(0, "127.0.0.1"), "listening");
  t.after(() => neighbour.close().closeAllConnections());

  await page.goto(`http://127.0.0.1:${(neighbour.address() as AddressInfo).port}/`);
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  const cookie = received.cookie ?? assert.fail("the browser kept its cookie from the other port");
  assert.equal((await fetch(`${host.url}/api/v1/me`, { headers: { cookie } })).status, 401);
});

test("a sign-in serves every tab, outlasts a restart, and is worthless after signing out", async (t) => {
  const host = await Host.start(t);
  const page = await signIn(await newPage(t), host);
  await host.stop();
  await host.resume();
  const otherTab = await page.context().newPage();
  const asking = otherTab.waitForRequest("**/api/v1/me");
  await otherTab.goto(host.url);
  await composer(otherTab).waitFor();
  const { cookie = "", "x-harness-sign-in": secret = "" } = await (await asking).allHeaders();
  const replay = async () => (await fetch(`${host.url}/api/v1/me`, { headers: { cookie, "x-harness-sign-in": secret } })).status;
  assert.equal(await replay(), 200);

  await button(page, "Sign out").click();
  await button(page.getByRole("dialog"), "Sign out").click();
  await otherTab.getByLabel("Token").waitFor();
  assert.equal(await replay(), 401);
});

test("a tab that was reloaded while signed out keeps no draft for the next user", async (t) => {
  const host = await Host.start(t, actors({ alice: ["chat"], bob: ["chat"] }));
  const page = await signIn(await newPage(t), host, "token-of-alice");
  await composer(page).fill("A secret");
  await page.context().clearCookies();
  await page.reload();
  await page.getByLabel("Token").fill("token-of-bob");
  await page.keyboard.press("Enter");
  assert.equal(await composer(page).inputValue(), "");
});

test("each role sees only what it can use, and nothing of the actor before", async (t) => {
  const roles = { alice: ["chat"], bob: ["approve"], carol: ["admin"], dan: ["admin"], erin: ["plugins"] };
  const host = await Host.start(t, actors(roles, "", { dan: "acme", erin: "acme" }));
  const page = await signIn(await newPage(t), host, "token-of-alice");
  const sections = () => page.locator(".tabs a").allTextContents();
  await say(page, "A secret");
  await page.getByRole("link", { name: "A secret" }).waitFor();
  await openConsole(page, "Approvals");
  assert.deepEqual(await sections(), ["Approvals", "Capabilities"]);

  await signIn(page, host, "token-of-bob");
  await becomes(sections, ["Approvals"]);
  assert.equal(await page.getByText(/A secret|New chat/).count(), 0);

  await signIn(page, host, "token-of-carol");
  await becomes(sections, ["Approvals", "Plugins", "Fibers", "Audit"]);

  await signIn(page, host, "token-of-dan");
  await becomes(sections, ["Approvals", "Audit"]);

  await signIn(page, host, "token-of-erin");
  await becomes(sections, ["Approvals", "Plugins", "Fibers"]);
});
