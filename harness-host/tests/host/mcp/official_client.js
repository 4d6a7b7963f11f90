// Plays one scenario with the official client, and prints what it saw as JSON.
// Usage: official_client.js SCENARIO VERSION SERVER, where SERVER is JSON; see `transportTo`.

import { once } from "node:events";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [scenario, version, server] = process.argv.slice(2);
const isModern = version >= "2026-07-28";

/** Resolves once an older client could be sent a notification. */
const reachable = Promise.withResolvers();

function transportTo({ url, token, command, port }) {
  if (url) {
    return new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { authorization: `Bearer ${token}` } },
      async fetch(resource, options) {
        const response = await fetch(resource, options);
        if (options.method === "GET") reachable.resolve();
        return response;
      },
    });
  }
  reachable.resolve();
  if (command) return new StdioClientTransport({ command, args: ["mcp"] });
  // The client insists on a child process, so one relays to the test's own host.
  const relay = `process.stdin.pipe(net.connect(${port}, "127.0.0.1")).pipe(process.stdout)`;
  return new StdioClientTransport({ command: process.execPath, args: ["--eval", relay] });
}

/** Tells the test where the scenario is, and waits for its word to go on. */
async function pause(at) {
  console.error(`${at};`);
  await once(process.stdin, "data");
}

const client = new Client(
  { name: "test", version: "1" },
  { versionNegotiation: { mode: isModern ? { pin: version } : "legacy" } },
);
const names = async () => (await client.listTools()).tools.map((tool) => tool.name);

async function call(name, input) {
  const { isError, structuredContent } = await client.callTool({ name, arguments: input });
  return { isError, ...structuredContent };
}

const scenarios = {
  names,

  async tour() {
    const tools = await names();
    const echoed = await call("echo", { text: "hi" });
    const invalid = await call("echo", { text: 7 });
    const asked = await call("echo", { text: "risky" });
    const status = async () => (await call("approval_status", { approvalId: asked.approvalId })).data;
    const before = await status();
    await pause(`asked for ${asked.approvalId}`);
    const after = await status();
    return {
      version: client.getNegotiatedProtocolVersion(),
      tools,
      echoed,
      invalid: [invalid.isError, invalid.error.code],
      asked: [asked.isError, asked.status],
      before: before.status,
      after: [after.status, after.outcome],
    };
  },

  async cancellation() {
    const abort = new AbortController();
    const calling = client.callTool({ name: "wait" }, { signal: abort.signal });
    const outcome = calling.then(() => "answered", () => "aborted");
    await pause("calling");
    abort.abort();
    // Closing the client would cancel the call too.
    await pause("aborted");
    return outcome;
  },

  async changes() {
    const changed = Promise.withResolvers();
    client.setNotificationHandler("notifications/tools/list_changed", changed.resolve);
    await (isModern ? client.listen({ toolsListChanged: true }) : reachable.promise);
    const before = await names();
    await pause("listening");
    await changed.promise;
    return [before, await names()];
  },
};

await client.connect(transportTo(JSON.parse(server)));
console.log(JSON.stringify(await scenarios[scenario]()));
await client.close();
