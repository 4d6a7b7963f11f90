// Takes a package through its whole life on one connection, and then asks a second process for it.
// Usage: official_client.js BINARY VERSION

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, version] = process.argv.slice(2);
const TOOLS = "define inspect invoke list list_tools promote reload remove run stop".split(" ");

let client;

async function connect() {
  const mode = version >= "2026-07-28" ? { pin: version } : "legacy";
  client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport({ command, args: ["mcp", "--workspace", "."] }));
}

async function call(tool, input) {
  const result = await client.callTool({ name: `cordis_${tool}`, arguments: input });
  return result.structuredContent;
}

async function tenTools() {
  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((it) => it.name).sort(), TOOLS.map((it) => `cordis_${it}`));
  return tools;
}

const count = (scope, name, path = "a.txt") =>
  call("invoke", { scope, package: name, tool: "count", arguments: { path } });

writeFileSync("a.txt", "one two three\n");
writeFileSync("empty.txt", "");
await connect();
const { description } = (await tenTools()).find((it) => it.name === "cordis_define");
const [example] = description.match(/^export default [^]*?^};$/m);
const words = { scope: "scratch", name: "words" };

await call("define", { name: "words", source: example });
const { sourceFile, catalogVersion, ...inspected } = await call("inspect", { ...words, include_source: true });
assert.deepEqual(inspected, {
  ...words,
  description: "Counts words.",
  module: "./plugins/words.mjs",
  enabled: true,
  running: true,
  source: example,
  sourceSha256: createHash("sha256").update(example).digest("hex"),
});
assert.deepEqual((await call("list_tools", {})).tools.map((it) => it.name), ["count"]);
assert.deepEqual(await count("scratch", "words"), { value: { words: 3 }, catalogVersion });
assert.equal((await count("scratch", "words", "empty.txt")).error.message, "The file is empty.");

const updated = example.replace("{ words:", "{ total:");
assert.ok((await call("define", { ...words, source: updated })).catalogVersion > catalogVersion);
assert.equal((await call("define", { ...words, source: "export {" })).error.code, "invalid_module_source");
assert.equal(readFileSync(sourceFile, "utf8"), updated);
assert.deepEqual((await count("scratch", "words")).value, { total: 3 });

assert.equal((await call("stop", words)).running, false);
assert.equal((await count("scratch", "words")).error.code, "package_not_running");
assert.equal((await call("run", words)).running, true);
assert.equal((await call("promote", { name: "words", target_name: "kept" })).running, true);
assert.equal((await call("promote", { name: "words", activate: false })).running, false);
assert.equal((await call("remove", words)).removed, true);
assert.ok(!existsSync(sourceFile));
await tenTools();
await client.close();

await connect();
let packages;
do ({ packages } = await call("list", {}));
while (JSON.stringify(packages).includes("still loading"));
assert.deepEqual(packages.map((it) => [it.scope, it.name, it.running]), [
  ["project", "kept", true],
  ["project", "words", false],
]);
assert.deepEqual((await count("project", "kept")).value, { total: 3 });
await client.close();
