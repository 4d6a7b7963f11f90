/** The README's first steps, and the agent in a terminal. */

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Host } from "../e2e/support/host.ts";
import { startModel } from "../e2e/support/model.ts";
import type { Envelope } from "../src/client/index.ts";
import { commands, fill, snippet } from "./support/fences.ts";
import { assertHas } from "./support/fixtures.ts";
import { Terminal } from "./support/terminal.ts";

describe("commands", { concurrency: true }, () => {
  test("README: in your repository", async (t) => {
    const terminal = new Terminal(t);
    terminal.write({ "notes.txt": "Hello.\n" });
    const input = '/call files.read {"path": "notes.txt"}\n';
    assertHas(await terminal.run(snippet("README.md", "sh", "workspace init"), { input }), "Hello.");
    assertHas(terminal.read(".harness/cordis.yaml"), "repo_context");
  });

  test("README: a tool that reloads", async (t) => {
    const terminal = new Terminal(t);
    const lines = commands(snippet("README.md", "sh", "plugin new"));
    await terminal.serve(lines.slice(0, -1).join("\n"));
    assertHas(await terminal.run(lines.slice(-1).join()), "Hello, Ada!");
  });

  test("cli: four ways to run", async (t) => {
    const terminal = new Terminal(t);
    const output = await terminal.run(snippet("docs/cli.md", "sh", "harness run"));
    assertHas(output, '{"text":"hi"}');
    const [first, second] = output.trim().split("\n").slice(-2).map((line) => JSON.parse(line));
    assert.equal(first.sessionId, second.sessionId);
    await terminal.serve();
    assertHas(await terminal.run("harness sessions show notes"), "Remember 42.");
  });

  test("cli: the question before a call", async (t) => {
    const terminal = new Terminal(t);
    terminal.configure('[[policy]]\nname = "ask"\ndecision = "require-approval"\nreason = "Say it only if you mean it."');
    const output = await terminal.run(`harness run '/call echo {"text": "hi"}'`);
    assertHas(output, snippet("docs/cli.md", "text").trim());
  });

  test("cli: a job that waits for approval", async (t) => {
    const terminal = new Terminal(t);
    terminal.configure('[[policy]]\nname = "ask"\ndecision = "require-approval"');
    await terminal.serve();
    const [invoke = "", ...rest] = commands(snippet("docs/cli.md", "sh", "--wait"));
    const [, id = ""] = /reject (\S+)/.exec(await terminal.run(invoke)) ?? [];
    terminal.env.APPROVAL = id;
    assertHas(await terminal.run(rest.join("\n")), '{"status":"ok","data":{"text":"hi"}}');
  });

  test("workspace: the conversation", async (t) => {
    const [terminal, model] = [new Terminal(t), await startModel(t)];
    // A provider in the file comes before the one that the key would choose.
    terminal.configure(model.config);
    terminal.write({ "src/greet.py": 'def greet(name):\n    return f"Helo, {name}"\n' });
    const [prompt = "", ...shown] = snippet("docs/workspace.md", "text").trim().split("\n");
    const job = terminal.start(snippet("docs/workspace.md", "sh"), `${prompt.replace("> ", "")}\ny\n`);
    (await model.next()).call("files_search", { query: "Helo" });
    (await model.next()).call("files_read", { path: "src/greet.py" });
    (await model.next()).call("files_edit", { path: "src/greet.py", oldText: "Helo", newText: "Hello" });
    (await model.next()).call("shell_run", { command: "pytest -q" });
    (await model.next()).text("Done.").end();
    assert.equal(await job.ended, 0);
    // Only a terminal echoes the answer.
    assertHas(job.output, fill(shown.join("\n"), { "] y\n": "] \n" }));
    assertHas(terminal.read("src/greet.py"), "Hello");
  });

  test("workspace: the policy closes the direct way", async (t) => {
    const terminal = new Terminal(t);
    terminal.configure(snippet("docs/workspace.md", "toml"));
    const { client } = await terminal.serve("harness serve --workspace . --gateway");
    const { capabilities } = await client.capabilities.list();
    assert.ok(capabilities.some(({ id }) => id === "files.read"));
    assert.deepEqual(capabilities.filter(({ risk }) => risk === "high" || risk === "critical"), []);
  });

  test("configuration: the example starts a host", async (t) => {
    const env = { DEEPSEEK_API_KEY: "unused", ALICE_TOKEN: "alices" };
    const host = await Host.start(t, { config: snippet("docs/configuration.md", "toml"), env });
    const held = await host.json<Envelope>("/api/v1/capabilities/echo", { input: { text: "a".repeat(200) } }, "alices");
    assert.equal(held.status, "approval-required");
    assert.doesNotMatch(host.log, /warn/i);
  });

  test("architecture: a turn is logged in the order of the diagram", async (t) => {
    const events = {
      "store the input": "input",
      "record the request": "model.request",
      "record the answer": "model.answer",
      "record that it starts": "call.started",
      "record its result": "call.result",
      "record the end": "turn.ended",
    };
    assert.match(snippet("docs/architecture.md", "text"), new RegExp(Object.keys(events).join(".*"), "s"));
    const terminal = new Terminal(t);
    await terminal.serve();
    const log = await terminal.run("harness invoke --session demo '/call now' && harness sessions export demo");
    assert.match(log, new RegExp(Object.values(events).map((type) => `"type":"${type}"`).join(".*"), "s"));
  });
});
