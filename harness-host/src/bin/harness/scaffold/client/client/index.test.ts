import assert from "node:assert/strict";
import { test } from "node:test";
import { Window } from "happy-dom";
import { TestPage } from "harness-bindings/testing";
import * as plugin from "./index.ts";

Object.assign(globalThis, { document: new Window().document });

test("shows the time in the header", async (t) => {
  const page = new TestPage();
  t.after(() => page.unload()); // It throws if the plugin leaves anything behind.
  await page.load(plugin);

  assert.match(page.headerItem("PLUGIN_ID").textContent, /\p{Number}/u);
});
