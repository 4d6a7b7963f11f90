import { assert, test } from "harness:test";

test("greets by name, for whoever calls", async (t) => {
  const greeting = await t.invoke("PREFIX.greet", { name: "Ada" }, { actor: { id: "grace" } });
  assert.deepEqual(greeting, { text: "Hello, Ada!", from: "grace" });
});

test("takes its greeting from the config", { config: { greeting: "Salut" } }, async (t) => {
  assert.equal((await t.invoke("PREFIX.greet", { name: "Ada" })).text, "Salut, Ada!");
});

test("refuses a blank name", async (t) => {
  await assert.rejects(t.invoke("PREFIX.greet", { name: " " }), /Give a name/);
});
