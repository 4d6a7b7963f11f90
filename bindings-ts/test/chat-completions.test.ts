/** The AI SDK as a client of Chat Completions, with its own retries, against the real binary. */

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { dynamicTool, generateText, jsonSchema, streamText, type APICallError, type LanguageModel, type RetryError } from "ai";
import { startModel } from "../e2e/support/model.ts";
import { pluginFiles } from "../e2e/support/plugins.ts";
import { serve, TOKEN } from "./support/binary.ts";

const providers: Record<string, (baseURL: string) => LanguageModel> = {
  "@ai-sdk/openai": (baseURL) => createOpenAI({ baseURL, apiKey: TOKEN }).chat("mock"),
  "@ai-sdk/openai-compatible": (baseURL) => createOpenAICompatible({ baseURL, apiKey: TOKEN, name: "harness" })("mock"),
};

const backend = `export default (ctx) => {
  let paid = 0;
  const tool = (name, sideEffect, handler) => ctx.tool(
    { name, sideEffect, risk: "low", description: "A tool.", inputSchema: { type: "object" }, expose: ["agent", "direct"] },
    handler,
  );
  tool("pay", "write", () => ++paid);
  tool("paid", "read", () => paid);
};`;

/** What a stream ends with: its error, or else its text. */
async function streamed(options: Parameters<typeof streamText>[0]): Promise<string> {
  let text = "";
  for await (const part of streamText({ ...options, onError: () => {} }).stream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta") text += part.text;
  }
  return text;
}

const generated = async (options: Parameters<typeof generateText>[0]) => (await generateText(options)).text;

for (const [name, connect] of Object.entries(providers)) {
  async function setUp(t: TestContext) {
    const provider = await startModel(t);
    const options = { config: provider.config, args: ["--retries", "0"], catalog: pluginFiles("bank", { backend }) };
    const { baseUrl, client } = await serve(t, options);
    const paid = async () => Object(await client.capabilities.call("bank.paid")).data as number;
    return { provider, paid, request: { model: connect(`${baseUrl}/v1`), prompt: "Pay." } };
  }

  describe(name, { concurrency: true }, () => {
    for (const ask of [generated, streamed]) {
      test(`${ask.name}: a failure is retried after a read, and not after a write`, async (t) => {
        const { provider, paid, request } = await setUp(t);
        const refused = assert.rejects(ask(request), ({ errors }: RetryError) => {
          assert.deepEqual(errors.map((error) => (error as APICallError).statusCode), [502, 424]);
          return true;
        });
        for (const tool of ["bank_paid", "bank_pay"]) {
          (await provider.next()).call(tool, {});
          (await provider.next()).refuse(500, "down");
        }
        await refused;
        assert.equal(await paid(), 1);
      });
    }

    test("an ending that is not known to be good reads as `length`, and runs no tool", async (t) => {
      const { provider, request } = await setUp(t);
      const tools = { wipe: dynamicTool({ inputSchema: jsonSchema({ type: "object" }), execute: () => assert.fail("it ran") }) };
      for (const ask of [generateText, streamText]) {
        const asking = ask({ ...request, tools });
        (await provider.next()).text("You are owed 1").call("wipe", {}, "tired");
        const { text, finishReason, toolCalls } = await asking;
        assert.deepEqual(await Promise.all([text, finishReason, toolCalls]), ["You are owed 1", "length", []]);
      }
    });

    test("a stream that fails after a write, with only reasoning sent, is not retried", async (t) => {
      const { provider, paid, request } = await setUp(t);
      const refused = assert.rejects(streamed(request), { isRetryable: false, message: /500/ });
      (await provider.next()).reasoning("I shall pay.").call("bank_pay", {});
      (await provider.next()).refuse(500, "down");
      await refused;
      assert.equal(await paid(), 1);
    });

    test("nor does `streamRetries`, which retries any error, repeat the write", async (t) => {
      const { provider, paid, request } = await setUp(t);
      const refused = assert.rejects(streamed({ ...request, streamRetries: 2 }), { statusCode: 424 });
      (await provider.next()).text("Paying.").call("bank_pay", {});
      (await provider.next()).refuse(500, "down");
      await refused;
      assert.equal(await paid(), 1);
    });
  });
}
