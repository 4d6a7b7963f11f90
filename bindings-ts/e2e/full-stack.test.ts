import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { button, newPage, openConsole, say, signIn } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { clientOf, pluginFiles, toolOf } from "./support/plugins.ts";
import { becomes } from "./support/wait.ts";

const ID = "com.example.demo";

/** Both halves name their version in all that they say. `globalThis.live` lists what needs undoing. */
function demo(version: string) {
  const backend = `export default (ctx) => {
    ${toolOf("version", `() => "tool ${version}"`)}
    ctx.channel.rpc("greet", ({ name }, page) => \`backend ${version} greets \${name} of \${page.actor.id}\`);
    ctx.channel.on("ping", (payload, { id }) => ctx.channel.emit("pong", \`backend ${version} heard \${payload}\`, { pageId: id }));
  };`;
  const client = clientOf(`
    const live = (globalThis.live ??= new Set());
    const hold = (name) => (live.add(name), () => void live.delete(name));
    globalThis.api_${version} = api;
    ctx.effect(() => hold("effect ${version}"));
    const greeting = await api.call("greet", { name: "client ${version}" });

    ctx.slots.headerItem({ id: "demo", render: (element) => element.append("header ${version}") });
    ctx.slots.toolResult({
      tool: "demo.version",
      render: (element, { data }) => element.append("client ${version} draws " + data),
    });
    ctx.slots.panel({
      id: "demo",
      title: "Demo",
      render(element) {
        const ping = Object.assign(document.createElement("button"), { textContent: "Ping" });
        ping.onclick = () => api.emit("ping", "client ${version}");
        element.append(greeting, ping);
        ctx.effect(() => api.on("pong", (text) => element.append(text)));
        return hold("panel ${version}");
      },
    });
  `);
  return pluginFiles("demo", { backend, client });
}

/** Lets the test keep a reconcile from the page, as a slow network would. */
async function delayable(page: Page) {
  let held: (() => void)[] | undefined;
  await page.routeWebSocket(/bridge$/, (socket) => {
    socket.connectToServer().onMessage((frame) => {
      if (held && JSON.parse(String(frame)).type === "reconcile") held.push(() => socket.send(frame));
      else socket.send(frame);
    });
  });
  return {
    hold: () => void (held = []),
    release() {
      for (const send of held ?? []) send();
      held = undefined;
    },
  };
}

test("a full-stack plugin is enabled, used, updated and disabled with no reload", async (t) => {
  const host = await Host.start(t);
  // The root's own tasks come and go with the requests.
  const effects = async () => JSON.stringify((await host.json<{ root: { children: unknown } }>("/api/control/v1/fibers")).root.children);
  const page = await newPage(t);
  const reconciles = await delayable(page);
  await signIn(page, host);
  let reloads = 0;
  page.on("load", () => reloads++);
  const card = page.getByRole("region", { name: ID });
  const panel = page.getByRole("region", { name: "Demo", exact: true });
  const live = () => page.evaluate("[...live].sort()");
  const callAsV1 = () => page.evaluate('api_v1.call("greet", {}).catch((error) => error.code)');
  const before = await effects();

  async function worksAs(version: string) {
    await page.getByRole("banner").getByText(`header ${version}`).waitFor();
    await panel.getByText(`backend ${version} greets client ${version} of operator`).waitFor();
    await button(panel, "Ping").click();
    await panel.getByText(`backend ${version} heard client ${version}`).waitFor();
    await say(page, "/call demo.version");
    await page.getByText(`client ${version} draws tool ${version}`).waitFor();
    assert.deepEqual(await live(), [`effect ${version}`, `panel ${version}`]);
  }

  await host.write(demo("v1"));
  await host.json("/api/control/v1/plugins/install", { pluginRoot: `${host.catalog}/demo`, expectedAbsent: true });
  await openConsole(page, "Plugins");
  await button(card, "Enable").click();
  await card.getByText("1 of 1 active").waitFor();
  await page.getByRole("link", { name: "New chat" }).click();
  await worksAs("v1");

  // The page has yet to hear of the update, so it is the host that refuses the first of these.
  reconciles.hold();
  await host.write(demo("v2"));
  await host.change(ID, "update");
  assert.equal(await callAsV1(), "stale_client");
  assert.deepEqual(await live(), ["effect v1", "panel v1"]);
  reconciles.release();
  await worksAs("v2");
  assert.equal(await callAsV1(), "stale_client");
  await page.getByText("client v2 draws tool v1").waitFor();

  const { revision } = await host.plugin(ID);
  const bundleStatus = async () => (await host.fetch(`/plugins/${ID}/${revision}/client.js`)).status;
  assert.equal(await bundleStatus(), 200);
  await host.change(ID, "disable");
  await becomes(live, []);
  await becomes(() => page.locator(".slot, .panels, .header-items, .call-view").count(), 0);
  await becomes(async () => (await host.plugin(ID)).clientActivation.state, "not_published");
  await becomes(effects, before);
  assert.equal(await bundleStatus(), 404);
  assert.equal((await host.fetch("/api/v1/capabilities/demo.version", {})).status, 404);
  assert.equal(reloads, 0);
});
