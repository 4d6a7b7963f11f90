/** The snippets become one project, on the package that the binary exports. */

import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build, type Format } from "esbuild";
import { openPage, say } from "../e2e/support/browser.ts";
import { Host, TOKEN } from "../e2e/support/host.ts";
import { startModel } from "../e2e/support/model.ts";
import { pluginFiles } from "../e2e/support/plugins.ts";
import { becomes, eventually } from "../e2e/support/wait.ts";
import { Client } from "../src/client/index.ts";
import { fill, ROOT, snippet } from "./support/fences.ts";
import { assertHas, DEFAULT_URL, ORDERS } from "./support/fixtures.ts";
import { Terminal } from "./support/terminal.ts";

const PAGE = "docs/typescript.md";

/** What the snippets leave to the reader. */
const CLIENT = `
  import { Client } from "harness-bindings/client";
  const client = new Client({ baseUrl: process.env.HOST_URL!, token: process.env.HARNESS_TOKEN });`;
const CLIENT_AND_MODEL = `${CLIENT}
  import { MockLanguageModelV4 } from "ai/test";
  const inputTokens = { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 };
  const step = { usage: { inputTokens, outputTokens: { total: 1, text: 1, reasoning: 0 } }, warnings: [] };
  const call = { type: "tool-call", toolCallId: "1", toolName: "orders_refund", input: '{"amount": 1}' } as const;
  const model = new MockLanguageModelV4({
    doGenerate: [
      { ...step, content: [call], finishReason: { unified: "tool-calls", raw: undefined } },
      { ...step, content: [], finishReason: { unified: "stop", raw: undefined } },
    ],
  });`;
const DOCUMENT = `Object.assign(globalThis, {
  document: { createElement: () => ({ remove() {} }), body: { appendChild: (element: object) => element } },
});`;
const ROUTER_AND_STATUS = `
  const router = {};
  const showStatus = (connection: string, plugins: readonly { state: string }[]) =>
    Object.assign(window, { shown: [connection, ...plugins.map(({ state }) => state)] });`;

test("typescript", { concurrency: true }, async (t) => {
  const terminal = new Terminal(t);
  const host = await Host.start(t, { catalog: ORDERS });
  const client = new Client({ baseUrl: host.url, token: TOKEN });
  // npm needs the developer's registry and cache. No command below reads a configuration of Harness.
  const forNpm = /^(npm_config_.*|.*_proxy|HOME|NODE_EXTRA_CA_CERTS)$/i;
  const npm = Object.entries(process.env).filter(([name]) => forNpm.test(name));
  Object.assign(terminal.env, Object.fromEntries(npm), { HOST_URL: host.url, HARNESS_TOKEN: TOKEN });
  terminal.write({
    "package.json": '{"type": "module"}',
    ".npmrc": "prefer-offline=true\nignore-scripts=true\naudit=false\nupdate-notifier=false",
    "readme.ts": fill(snippet("bindings-ts/README.md", "ts"), { [DEFAULT_URL]: host.url }),
    "client.ts": fill(snippet(PAGE, "ts", "new Client"), { [DEFAULT_URL]: host.url }),
    "waits.ts": CLIENT + snippet(PAGE, "ts", "waitingFor"),
    "tools.ts": CLIENT_AND_MODEL + snippet(PAGE, "ts", "harnessTools"),
    "index.ts": snippet(PAGE, "ts", "defineClientPlugin"),
    "testing.ts": DOCUMENT + snippet(PAGE, "ts", "TestPage"),
    "runtime.ts": ROUTER_AND_STATUS + fill(snippet(PAGE, "ts", "new Runtime"), { '"/agent/"': '"/"' }),
  });
  await terminal.run(snippet(PAGE, "sh"));
  for (const name of ["ai", "@types"]) {
    symlinkSync(join(ROOT, "bindings-ts/node_modules", name), join(terminal.folder, "node_modules", name));
  }
  const bundle = async (name: string, format: Format) => {
    await build({ absWorkingDir: terminal.folder, entryPoints: [`${name}.ts`], bundle: true, format, outdir: "dist" });
    return terminal.read(`dist/${name}.js`);
  };

  await Promise.all([
    t.test("all of it has the right types", async () => {
      const flags = "--strict --noEmit --module nodenext --types node --skipLibCheck --allowImportingTsExtensions";
      assert.equal(await terminal.run(`tsc ${flags} *.ts`), "");
    }),

    t.test("the client asks, and follows the session until it is deleted", async () => {
      const answer = (await terminal.run("node readme.ts")).trim();
      assert.partialDeepStrictEqual((await client.sessions.get("demo")).transcript[1], { content: answer });
      const job = terminal.start("exec node client.ts");
      await becomes(() => job.output, answer + answer);
      await client.sessions.delete("demo");
      assert.equal(await job.ended, 0);
    }),

    t.test("the client ends either kind of wait, and gets the job's last reply", async (t) => {
      const model = await startModel(t);
      const policy = '[[policy]]\nname = "refunds"\nids = ["orders.refund"]\ndecision = "require-approval"';
      const host = await Host.start(t, { config: model.config + policy, catalog: ORDERS });
      for (const [name, input] of [["orders_refund", { amount: 1 }], ["user_ask", { question: "Sure?" }]] as const) {
        const printed = terminal.run(`HOST_URL=${host.url} node waits.ts`);
        (await model.next()).call(name, input);
        const last = await model.next();
        assertHas(last.request.messages.at(-1)?.content ?? "", '"status":"ok"');
        last.text("It is done.").end();
        assert.equal((await printed).trim(), "It is done.");
      }
    }),

    t.test("the AI SDK calls a host's tool", async () => {
      await terminal.run("node tools.ts");
      await eventually(async () => {
        const { events } = await client.audit.list({ capabilityId: "orders.refund" });
        assert.equal(events.at(-1)?.type, "capability.completed");
      });
    }),

    t.test("the browser half passes its test", async () => {
      assert.equal(await terminal.run("node testing.ts"), "");
    }),

    t.test("browser halves run in the page, and in a runtime of one's own", async (t) => {
      const backend = `export default (ctx) => {
        ctx.channel.rpc("count", () => 2);
        ctx.channel.on("opened", () => ctx.logger.info("the panel was opened"));
      };`;
      const catalog = {
        ...pluginFiles("notes", { backend, client: await bundle("index", "esm") }),
        ...pluginFiles("echoes", { client: snippet("docs/page.md", "js") }),
        ...pluginFiles("routes", { client: 'export const inject = ["router"]; export function apply() {}' }),
      };
      const host = await Host.start(t, { catalog });
      const page = await openPage(t, host);
      await page.getByText("2 notes").waitFor();
      await eventually(() => assertHas(host.log, "the panel was opened"));
      await say(page, '/call echo {"text": "hi"}');
      await page.getByText("Echo: hi").waitFor();

      // This runtime has a router and no slots.
      await page.evaluate(await bundle("runtime", "iife"));
      await becomes(() => page.evaluate("window.shown"), ["connected", "waiting", "waiting", "active"]);
    }),
  ]);
});
