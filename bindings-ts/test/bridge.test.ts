/** The runtime against the real binary's bridge, with no browser. */

import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { Runtime, type PluginApi } from "../src/runtime/index.ts";
import { serve, TOKEN } from "./support/binary.ts";
import { until } from "./support/scripted-host.ts";

const ID = "com.example.probe";

const MANIFEST = `
[plugin]
id = "${ID}"
version = "1.0.0"
runtime_api = "1"

[backend]
script = "backend.mjs"

[client]
bundle = "client.js"
platform = "web"
`;

const backend = (version: number) => `export default (ctx) => {
  ctx.channel.rpc("version", () => ${version});
  ctx.channel.rpc("refuse", () => { throw ctx.error("No."); });
  ctx.channel.rpc("hang", (_, page) => new Promise(() => {
    page.signal.onabort = () => ctx.channel.emit("aborted", null, { everyone: true });
    ctx.channel.emit("hanging", null, { everyone: true });
  }));
  ctx.channel.on("ping", (payload, page) => ctx.channel.emit("pong", payload, { pageId: page.id }));
};`;

/** It makes a call while it loads, and then hands its `api` to the test as a service. */
const BUNDLE = `export const createPlugin = (api) => ({
  inject: ["go"],
  async apply(ctx) {
    await api.call("version");
    ctx.provide("api", api);
  },
});`;

function connect(t: TestContext, baseUrl: string, pageId?: string): Runtime {
  const headers = { Authorization: `Bearer ${TOKEN}` };
  const runtime = new Runtime({
    baseUrl,
    pageId,
    // Node's `WebSocket` takes headers, though the DOM's types do not say so.
    openSocket: (url) => new WebSocket(url, { headers } as never),
    fetch: (url, init) => fetch(url, { ...init, headers }),
    importer: (source) =>
      import(`data:text/javascript;base64,${Buffer.from(source).toString("base64")}`),
  });
  runtime.start();
  t.after(() => runtime.stop());
  return runtime;
}

/** A host with the plugin enabled, and a page on which it has become active after a wait. */
async function setUp(t: TestContext) {
  const { baseUrl, client, catalog } = await serve(t);
  const root = join(catalog, "probe");
  await mkdir(root);
  await writeFile(join(root, "plugin.toml"), MANIFEST);
  await writeFile(join(root, "backend.mjs"), backend(1));
  await writeFile(join(root, "client.js"), BUNDLE);
  await client.plugins.install(root);
  await client.plugins.change(await client.plugins.get(ID), "enable");

  const runtime = connect(t, baseUrl);
  await until(runtime, ({ plugins }) => plugins[0]?.state === "waiting");
  runtime.context.provide("go", {});
  await until(runtime, ({ plugins }) => plugins[0]?.state === "active");
  return { baseUrl, client, root, runtime, api: runtime.context.get("api") as PluginApi };
}

const next = (api: PluginApi, name: string) => new Promise((resolve) => api.on(name, resolve));

test("calls and events pass between the halves", async (t) => {
  const { api, client } = await setUp(t);
  await assert.rejects(api.call("refuse"), { code: "handler_error", message: "No." });
  await assert.rejects(api.call("absent"), { code: "method_unavailable" });
  api.emit("ping", { half: "🙂".slice(1) });
  assert.deepEqual(await next(api, "pong"), { half: "\ufffd" });
  assert.equal((await client.plugins.get(ID)).clientActivation.state, "active");
});

test("a cancelled call aborts its handler", async (t) => {
  const { api } = await setUp(t);
  const abort = new AbortController();
  const cancelled = assert.rejects(api.call("hang", {}, abort), { code: "cancelled" });
  await next(api, "hanging");
  abort.abort();
  await Promise.all([cancelled, next(api, "aborted")]);
});

test("an update replaces both halves, and a disable leaves nothing", async (t) => {
  const { api, client, root, runtime } = await setUp(t);
  await writeFile(join(root, "backend.mjs"), backend(2));
  await client.plugins.change(await client.plugins.get(ID), "update");
  await until(runtime, ({ plugins }) =>
    plugins.some(({ state, revision }) => state === "active" && revision !== api.revision),
  );
  assert.equal(await runtime.context.get("api").call("version"), 2);
  await assert.rejects(api.call("version"), { code: "stale_client" });

  await client.plugins.change(await client.plugins.get(ID), "disable");
  await until(runtime, ({ plugins }) => plugins.length === 0);
  assert.equal(runtime.context.registry.size, 0);
});

test("a second page with the same id replaces the first", async (t) => {
  const { baseUrl, runtime } = await setUp(t);
  connect(t, baseUrl, runtime.pageId);
  await until(runtime, ({ connection }) => connection === "replaced");
});
