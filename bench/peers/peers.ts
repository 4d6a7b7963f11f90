// The Vercel AI SDK and Cordis, at the work that ../src/task.rs describes.

import assert from "node:assert/strict";
import process from "node:process";

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { Context } from "@deepseek-ai/cordis";
import { jsonSchema, stepCountIs, streamText, tool } from "ai";

declare module "@deepseek-ai/cordis" {
  interface Events {
    ping(by: number): void;
  }
  interface Context {
    version: number;
  }
}

const [work, baseURL = ""] = process.argv.slice(2);
let counted = 0;

function count(by: number): void {
  counted += by;
}

function check(expected: number): void {
  assert.equal(counted, expected);
  counted = 0;
}

async function measure(operations: number, round: () => Promise<void>): Promise<void> {
  await round();
  const times: number[] = [];
  while (times.length < 3) {
    const start = process.cpuUsage();
    await round();
    const { user, system } = process.cpuUsage(start);
    times.push(((user + system) * 1000) / operations);
  }
  console.log(times.sort((a, b) => a - b)[1]);
}

async function turns(inARow: number, atOnce: number, prompt: string): Promise<void> {
  const model = createOpenAICompatible({ name: "bench", baseURL })("bench");
  const lookup = tool({
    description: "Look it up.",
    inputSchema: jsonSchema<{ city: string }>({ type: "object", properties: { city: { type: "string" } } }),
    execute: ({ city }) => {
      count(Number(city === "Oslo"));
      return "found";
    },
  });
  const turn = async (): Promise<void> => {
    let text = "";
    const { textStream } = streamText({ model, prompt, tools: { lookup }, stopWhen: stepCountIs(4) });
    for await (const delta of textStream) text += delta;
    assert.equal(text, "word ".repeat(200));
  };
  await measure(inARow * atOnce, async () => {
    for (let done = 0; done < inARow; done++) {
      await Promise.all(Array.from({ length: atOnce }, turn));
      check(atOnce);
    }
  });
}

async function mount(plugins: number): Promise<void> {
  const root = new Context();
  const listener = (ctx: Context): void => {
    ctx.on("ping", (by) => count(by));
    ctx.effect(() => async () => count(1));
  };
  await measure(plugins, async () => {
    const fibers = [];
    while (fibers.length < plugins) fibers.push(await root.plugin(listener));
    root.emit("ping", 1);
    for (const fiber of fibers) await fiber.dispose();
    root.emit("ping", 1);
    check(2 * plugins);
  });
}

async function emit(emits: number, listeners: number): Promise<void> {
  const root = new Context();
  for (let added = 0; added < listeners; added++) root.on("ping", (by) => count(by));
  await measure(emits, async () => {
    for (let sent = 0; sent < emits; sent++) root.emit("ping", 1);
    check(emits * listeners);
  });
}

async function replace(dependents: number): Promise<void> {
  const root = new Context();
  const provide = (version: number) => root.plugin((ctx: Context) => void ctx.provide("version", version));
  const dependent = { inject: ["version"], apply: (ctx: Context) => count(ctx.version) };
  let provider = await provide(0);
  const fibers = await Promise.all(Array.from({ length: dependents }, () => root.plugin(dependent)));
  await measure(10, async () => {
    for (let version = 1; version <= 10; version++) {
      await provider.dispose();
      provider = await provide(version);
      await Promise.all(fibers.map((fiber) => fiber.await()));
      check(version * dependents);
    }
  });
}

if (work === "mount") await mount(10_000);
else if (work === "emit") await emit(100_000, 10);
else if (work === "replace") await replace(1000);
else if (work === "turn-slow") await turns(1, 50, "Look it up, slowly.");
else await turns(100, 1, "Look it up.");
