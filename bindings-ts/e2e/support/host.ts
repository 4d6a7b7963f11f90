import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";

const target = process.env.CARGO_TARGET_DIR ?? "target";

/** The binary under test. It embeds the page, so build it again after a change to either. */
export const binary = process.env.HARNESS_BIN ?? resolve(import.meta.dirname, "../../..", target, "debug/harness");

/** The operator's token, unless the configuration has its own. */
export const TOKEN = "token-of-the-operator";

export interface HostOptions {
  /** The text of `harness.toml`. */
  config?: string;
  /** More flags for `serve`. */
  args?: string[];
  env?: Record<string, string>;
  /** Files for the catalog, by path within it. Start-up enables each plugin there. */
  catalog?: Record<string, string>;
}

/** A `harness serve` on a free port, with its own state and catalog. It ends with its test. */
export class Host {
  /** The origin, with no slash at its end. */
  url = "";
  /** The second line of output, which has the sign-in link. */
  signInLine = "";
  /** What it has written to standard error. */
  log = "";
  readonly catalog: string;
  readonly #folder: string;
  readonly #options: HostOptions;
  #end: (signal: NodeJS.Signals) => Promise<void> = async () => {};

  private constructor(folder: string, options: HostOptions) {
    this.#folder = folder;
    this.#options = options;
    this.catalog = join(folder, "plugins");
  }

  static async start(t: TestContext, options: HostOptions = {}): Promise<Host> {
    const folder = await mkdtemp(join(tmpdir(), "harness-e2e-"));
    const host = new Host(folder, options);
    t.after(async () => {
      await host.stop();
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    });
    await mkdir(host.catalog);
    await writeFile(join(folder, "harness.toml"), options.config ?? "");
    await host.write(options.catalog ?? {});
    await host.resume();
    return host;
  }

  /** Starts the process, at the address that it had before, if any. */
  async resume(): Promise<void> {
    const flags = {
      "--config": join(this.#folder, "harness.toml"),
      "--state": join(this.#folder, "state"),
      "--plugins": this.catalog,
      "--listen": this.url ? new URL(this.url).host : "127.0.0.1:0",
    };
    const child = spawn(binary, ["serve", ...Object.entries(flags).flat(), ...(this.#options.args ?? [])], {
      // Nothing else is inherited, so that a developer's API key cannot choose the model.
      env: { PATH: process.env.PATH, HARNESS_TOKEN: TOKEN, ...this.#options.env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    await once(child, "spawn");
    const exited = once(child, "exit");
    this.#end = async (signal) => {
      child.kill(signal);
      await exited;
    };
    child.stderr.on("data", (chunk) => (this.log += chunk));

    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    const nextLine = async () => (await lines.next()).value ?? assert.fail(`the host ended early:\n${this.log}`);
    this.url = (await nextLine()).replace("listening on ", "");
    this.signInLine = await nextLine();
  }

  stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    return this.#end(signal);
  }

  async restartWith(config: string): Promise<void> {
    await this.stop();
    await writeFile(join(this.#folder, "harness.toml"), config);
    await this.resume();
  }

  /** Writes files into the catalog, by path within it. */
  async write(files: Record<string, string>): Promise<void> {
    for (const [name, text] of Object.entries(files)) {
      const path = join(this.catalog, name);
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, text);
    }
  }

  /** A GET as the operator, or a POST if there is a body. */
  fetch(path: string, body?: unknown, token = TOKEN, signal?: AbortSignal): Promise<Response> {
    return fetch(this.url + path, {
      signal,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      ...(body === undefined ? {} : { method: "POST", body: JSON.stringify(body) }),
    });
  }

  /** The same, for a request that must succeed. */
  async json<T>(path: string, body?: unknown, token = TOKEN): Promise<T> {
    const response = await this.fetch(path, body, token);
    const text = await response.text();
    assert.ok(response.ok, `${path} gave ${response.status}: ${text}`);
    return JSON.parse(text) as T;
  }

  plugin(id: string): Promise<PluginSnapshot> {
    return this.json(`/api/control/v1/plugins/${id}`);
  }

  /** Makes a change that must succeed. */
  async change(id: string, change: "enable" | "disable" | "update" | "uninstall"): Promise<void> {
    const { revision, mutationVersion } = await this.plugin(id);
    const body = { expectedRevision: revision, expectedMutationVersion: mutationVersion };
    const operation = await this.json<{ outcome: string }>(`/api/control/v1/plugins/${id}/${change}`, body);
    assert.equal(operation.outcome, "succeeded", JSON.stringify(operation));
  }
}

/** What the tests read of a plugin. */
export interface PluginSnapshot {
  state: string;
  revision: string;
  mutationVersion: number;
  clientActivation: {
    state: string;
    pages?: { connected: number; active: number; pending: number; failed: number };
    diagnostics?: { pageId: string; state: string; error: string | null }[];
  };
}
