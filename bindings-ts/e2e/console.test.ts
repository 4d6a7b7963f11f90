import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { button, openConsole, openPage } from "./support/browser.ts";
import { binary, Host, TOKEN } from "./support/host.ts";
import { clientOf, pluginFiles, toolOf } from "./support/plugins.ts";
import { becomes } from "./support/wait.ts";

const ID = "com.example.greeter";
const greeter = (greeting: string) =>
  pluginFiles("greeter", { backend: `export default (ctx) => { ${toolOf("greet", `() => ${greeting}`)} };` });

test("a plugin is installed, updated, rolled back and uninstalled, and a conflict changes nothing", async (t) => {
  const host = await Host.start(t);
  const page = await openPage(t, host);
  const card = page.getByRole("region", { name: ID });
  const greeting = async () => (await host.json<{ data: string }>("/api/v1/capabilities/greeter.greet", {})).data;
  await openConsole(page, "Plugins");
  await page.getByText("No plugins are installed").waitFor();

  await page.getByLabel("Folder").fill("greeter");
  await button(page, "Install").click();
  await page.getByText(/^The folder .*greeter cannot be opened/).waitFor();
  await host.write({ "greeter/README": "" });
  await button(page, "Install").click();
  await page.getByText(/^plugin\.toml: /).waitFor();

  await host.write(greeter('"one"'));
  await page.getByLabel("Folder").fill("greeter");
  await button(page, "Install").click();
  await button(card, "Enable").click();
  await card.getByText("active").waitFor();
  assert.equal(await button(card, "Roll back").isDisabled(), true);

  await host.write(greeter("not JavaScript"));
  await button(card, "Update").click();
  await card.getByText(/LOAD_FAILED · candidate/).waitFor();
  await host.write(greeter('"two"'));
  await button(card, "Update").click();
  await becomes(greeting, "two");
  await button(card, "Roll back").click();
  await becomes(greeting, "one");

  await button(card, "Uninstall").click();
  await host.change(ID, "disable");
  await button(page.getByRole("dialog"), "Uninstall").click();
  await card.getByText("The plugin changed meanwhile").waitFor();
  await card.getByText("disabled").waitFor();
  await button(card, "Uninstall").click();
  await button(page.getByRole("dialog"), "Uninstall").click();
  await page.getByText("No plugins are installed").waitFor();
});

test("a package shows its signer, and has no folder to update from", async (t) => {
  const cwd = await mkdtemp(join(tmpdir(), "harness-author-"));
  t.after(() => rm(cwd, { recursive: true }));
  const plugin = async (...args: string[]) =>
    (await promisify(execFile)(binary, ["plugin", ...args], { cwd, env: { HARNESS_TOKEN: TOKEN } })).stdout.trim();
  const key = await plugin("keygen", "--out", "key");
  const host = await Host.start(t, { config: `[plugins]\ntrusted_keys = ["${key}"]`, catalog: greeter('"one"') });
  await plugin("pack", join(host.catalog, "greeter"), "--key", "key", "--out", "package");
  await assert.rejects(plugin("install", "package", "--url", host.url), /came from a folder/);
  await plugin("install", "package", "--url", host.url, "--accept-permissions");

  const page = await openPage(t, host);
  const card = page.getByRole("region", { name: ID });
  await openConsole(page, "Plugins");
  await card.getByText(key).waitFor();
  await button(card, "Disable").waitFor();
  assert.equal(await button(card, "Update").count(), 0);
  assert.equal(await card.getByText("Folder", { exact: true }).count(), 0);
});

test("capabilities, fibers and the audit log show a plugin and its call", async (t) => {
  const host = await Host.start(t, { catalog: greeter('"hi"') });
  await host.json("/api/v1/capabilities/greeter.greet", {});
  await host.json("/api/v1/capabilities/now", {});
  const page = await openPage(t, host);

  await openConsole(page, "Capabilities");
  await page.getByLabel("Search").fill("greet");
  await becomes(() => page.locator(".list .name").allTextContents(), ["greeter.greet"]);

  await openConsole(page, "Fibers");
  await page.getByText(ID, { exact: true }).click();
  await page.getByText("capability `greeter.greet`").waitFor();

  await openConsole(page, "Audit");
  await page.getByLabel("Capability").fill("greeter.greet");
  await page.keyboard.press("Enter");
  await becomes(() => page.locator(".audit-line .badge").allTextContents(), ["completed", "started", "requested"]);
});

test("the audit log keeps its capabilities in view beside a panel", async (t) => {
  const client = clientOf('ctx.slots.panel({ id: "it", title: "It", render: (element) => element.append("Beside") });');
  const host = await Host.start(t, { catalog: pluginFiles("it", { client }) });
  await host.json("/api/v1/capabilities/now", {});
  const page = await openPage(t, host);
  await page.setViewportSize({ width: 1280, height: 720 });
  await page.getByText("Beside").waitFor();
  await openConsole(page, "Audit");
  const box = await page.locator(".audit-line > :nth-child(3)").first().boundingBox();
  assert.ok(box && box.width > 200, `it has ${box?.width} px`);
});
