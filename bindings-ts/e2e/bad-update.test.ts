/** Updates whose browser half throws. */

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { newPage, openPage, signIn } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { clientOf, pluginFiles } from "./support/plugins.ts";
import { becomes } from "./support/wait.ts";

const PATH = "/api/control/v1/plugins/com.example.demo";

interface Plugin {
  revision: string;
  previousRevision: string | null;
  mutationVersion: number;
  diagnostic: { code: string; message: string } | null;
}

/** Its header item names the version of each half. */
function demo(version: string, { isBroken = false } = {}) {
  const backend = `export default (ctx) => { ctx.channel.rpc("version", () => "${version}"); };`;
  const client = clientOf(`
    globalThis.api = api;
    const text = "client ${version}, backend " + (await api.call("version"));
    ctx.slots.headerItem({ id: "demo", render: (element) => element.append(text) });
    if (${isBroken}) throw new Error("${version} is broken.");
  `);
  return pluginFiles("demo", { backend, client });
}

async function runs(page: Page, version: string) {
  await page.getByText(`client ${version}, backend ${version}`).waitFor();
  assert.equal(await page.evaluate('api.call("version")'), version);
}

/** Gives the outcome. */
async function change(host: Host, verb: "update" | "rollback"): Promise<string> {
  const { revision, previousRevision, mutationVersion } = await host.json<Plugin>(PATH);
  const target = verb === "rollback" && { targetRevision: previousRevision };
  const body = { expectedRevision: revision, expectedMutationVersion: mutationVersion, ...target };
  return (await host.json<{ outcome: string }>(`${PATH}/${verb}`, body)).outcome;
}

test("broken saves leave open and later tabs on the revision that worked, and the rollback as it was", async (t) => {
  const host = await Host.start(t, { args: ["--watch"], catalog: demo("v1") });
  const tabs = [await openPage(t, host), await openPage(t, host)];
  const allRun = (version: string) => Promise.all(tabs.map((tab) => runs(tab, version)));
  await host.write(demo("v2"));
  await allRun("v2");

  for (const version of ["v3", "v4"]) {
    await host.write(demo(version, { isBroken: true }));
    const message = `its browser half failed, so the update is undone: "${version} is broken."`;
    await becomes(async () => (await host.json<Plugin>(PATH)).diagnostic?.message, message);
    await allRun("v2");
  }
  await host.stop();
  await host.resume();
  const later = await openPage(t, host);
  await runs(later, "v2");
  tabs.push(later);

  assert.equal(await change(host, "rollback"), "succeeded");
  await allRun("v1");
});

test("with no tab open, the first to come undoes every broken update", async (t) => {
  const host = await Host.start(t, { catalog: demo("v1") });
  for (const version of ["v2", "v3"]) {
    await host.write(demo(version, { isBroken: true }));
    assert.equal(await change(host, "update"), "succeeded");
  }
  await runs(await openPage(t, host), "v1");
  assert.equal((await host.json<Plugin>(PATH)).diagnostic?.code, "CLIENT_FAILED");
});

test("a tab that cannot download an update does not undo it", async (t) => {
  const host = await Host.start(t, { catalog: demo("v1") });
  const offline = await signIn(await newPage(t), host);
  await runs(offline, "v1");
  await offline.route("**/client.js", (route) => route.abort());
  await host.write(demo("v2"));
  assert.equal(await change(host, "update"), "succeeded");
  await becomes(async () => (await host.plugin("com.example.demo")).clientActivation.state, "failed");
  await runs(await openPage(t, host), "v2");
});
