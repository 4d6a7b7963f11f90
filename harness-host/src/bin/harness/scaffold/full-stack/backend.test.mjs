import { assert, test } from "harness:test";

const grace = { id: "grace", roles: ["chat"] };

test("greets by name", async (t) => {
  assert.deepEqual(await t.invoke("PREFIX.greet", { name: "Ada" }), { text: "Hello, Ada!" });
});

test("welcomes whoever views the page", async (t) => {
  const page = t.page({ actor: grace });
  assert.deepEqual(await page.call("welcome", {}), { text: "Hello, grace!" });
});

test("passes a wave on to the actor's other pages", async (t) => {
  const laptop = t.page({ actor: grace });
  const phone = t.page({ actor: grace });
  await phone.call("welcome", {}); // Once it is answered, the page is open.
  await laptop.emit("wave", null);
  assert.equal((await phone.nextEvent()).name, "waved");
});
