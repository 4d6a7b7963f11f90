import type { TestContext } from "node:test";
import type { Locator, Page } from "playwright-core";
import { openPage } from "./browser.ts";
import { Host } from "./host.ts";
import { startModel, type Reply } from "./model.ts";
import { pluginFiles } from "./plugins.ts";

/** `echo` and `jobs.slow` need approval, and whoever approves an `echo` may correct it. */
export const HOLD = `
[[policy]]
name = "echoes"
ids = ["echo"]
decision = "require-approval"
approval = { type = "editor" }

[[policy]]
name = "jobs"
ids = ["jobs.slow"]
decision = "require-approval"

[approval.editor]
allow_edits = true
`;

/** `jobs.slow` is a write that runs until `jobs.finish` is called. `jobs.report` has it report progress. */
const backend = `export default (ctx) => {
  let finish, running;
  const finished = new Promise((resolve) => (finish = resolve));
  const tool = (name, sideEffect, handler) => ctx.tool(
    { name, sideEffect, risk: "low", description: "A tool.", inputSchema: { type: "object" }, expose: ["agent", "direct"] },
    handler,
  );
  tool("slow", "write", (_, call) => ((running = call), finished));
  tool("report", "none", ({ message }) => (running.progress(message), null));
  tool("finish", "none", () => (finish("finished"), null));
};`;

/** A page on a host that holds calls, with a model that says what the test tells it to. */
export async function holdingHost(t: TestContext, config = HOLD) {
  const model = await startModel(t);
  const host = await Host.start(t, { config: model.config + config, catalog: pluginFiles("jobs", { backend }) });
  return { model, host, page: await openPage(t, host) };
}

export function approvalOf(page: Page, id: string): Locator {
  return page.getByRole("region", { name: `Approval of ${id}` });
}

export function callOf(page: Page, id: string): Locator {
  return page.getByRole("group", { name: `Call of ${id}` });
}

/** What the model has been told of each call: its data, or else its error's code, or else its status. */
export function toldOf({ request }: Reply): unknown[] {
  const results = request.messages.filter(({ role }) => role === "tool").map(({ content }) => JSON.parse(content ?? ""));
  return results.map(({ status, data, error }) => data ?? error?.code ?? status);
}
