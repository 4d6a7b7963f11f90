import assert from "node:assert/strict";
import { afterEach, beforeEach, test } from "node:test";
import { Window } from "happy-dom";
import { TestPage } from "harness-bindings/testing";
import * as plugin from "./index.ts";
import { wave, waved, welcome } from "./protocol.ts";

Object.assign(globalThis, { document: new Window().document });

let page: TestPage;

beforeEach(() => {
  page = new TestPage();
  page.backend.rpc(welcome, () => ({ text: "Hello, grace!" }));
  return page.load(plugin);
});

// It throws if the plugin leaves anything behind.
afterEach(() => page.unload());

test("shows the backend's welcome", () => {
  assert.match(page.panel("PLUGIN_ID").textContent, /Hello, grace!/);
});

test("sends a wave, and shows one", () => {
  const panel = page.panel("PLUGIN_ID");
  panel.querySelector("button")?.click();
  assert.equal(page.backend.received(wave).length, 1);

  page.backend.emit(waved, { at: 0 });
  assert.match(panel.textContent, /You waved/);
});

test("shows the tool's result as text", () => {
  const result = { input: { name: "<b>" }, data: { text: "Hello, <b>!" } };
  assert.equal(page.toolResult("PREFIX.greet", result).textContent, "👋 Hello, <b>!");
});
