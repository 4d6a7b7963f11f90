import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import type { Locator } from "playwright-core";
import { button, chat, newPage, openConsole, openPage, say, signIn } from "./support/browser.ts";
import { Host } from "./support/host.ts";
import { startModel } from "./support/model.ts";
import { clientOf, pluginFiles } from "./support/plugins.ts";

const MARKUP = '<img src="/lure" onerror="globalThis.ran = 1"><script>globalThis.ran = 1</script><b>bold</b>';

test("markup in a message, an answer, a result and a diagnostic stays text", async (t) => {
  const model = await startModel(t);
  const fail = `throw new Error(${JSON.stringify(MARKUP)});`;
  const catalog = {
    ...pluginFiles("backend", { backend: `export default () => { ${fail} };` }),
    ...pluginFiles("client", { client: clientOf(fail) }),
  };
  const host = await Host.start(t, { config: model.config, catalog });
  // The policy is only the second defence, and would hide a failure of the first.
  const page = await newPage(t, { bypassCSP: true });
  const lured: string[] = [];
  page.on("request", (request) => request.url().includes("lure") && lured.push(request.url()));
  await signIn(page, host);

  async function staysText(place: Locator) {
    await place.getByText(MARKUP).first().waitFor();
    assert.equal(await page.locator("body :is(img, script, b)").count(), 0);
  }

  await say(page, MARKUP);
  (await model.next()).reasoning(MARKUP).call("echo", { text: "<b>result</b>" });
  const links = `[run](javascript:alert(1)) [near](/lure) ![pixel](${host.url}/lure) [fine](${host.url}/health)`;
  (await model.next()).text(`${MARKUP}\n\nInline ${MARKUP}\n\n${links}\n\n&lt;b&gt; &amp; \`&amp;\``).end();
  await page.getByText("<b> & &amp;").waitFor();
  await page.getByText("Reasoning").click();
  await page.locator(".call summary").click();
  await page.getByRole("figure", { name: "Result" }).getByText("<b>result</b>").waitFor();
  for (const place of [".said", ".reasoning", ".markdown"]) await staysText(page.locator(place));
  await page.getByText(`Inline ${MARKUP}`).waitFor();
  assert.deepEqual(await chat(page).getByRole("link").allTextContents(), ["Image: pixel", "fine"]);

  await openConsole(page, "Plugins");
  await staysText(page.getByRole("region", { name: "com.example.backend" }));
  await staysText(page.getByRole("region", { name: "com.example.client" }));
  assert.equal(await page.evaluate("globalThis.ran"), undefined);
  assert.deepEqual(lured, []);
});

test("an answer that nests too deeply to parse is shown as it was written", async (t) => {
  const model = await startModel(t);
  const page = await openPage(t, await Host.start(t, { config: model.config }));
  await say(page, "Quote");
  (await model.next()).text(`${">".repeat(20_000)} bottom`).end();
  await chat(page).getByText(">>> bottom").waitFor();
});

test("a bare br breaks a line in a table's cell, and nowhere else", async (t) => {
  const model = await startModel(t);
  const page = await openPage(t, await Host.start(t, { config: model.config }));
  await say(page, "Table");
  (await model.next()).text('| a |\n|---|\n| b<br>**c<br/>d** <br id="e"> |\n\nf<br>g').end();
  await chat(page).getByText("f<br>g").waitFor();
  assert.equal(await page.getByRole("cell").innerText(), 'b\nc\nd <br id="e">');
});

/** Has the model give this answer, and gives the element that shows it. */
async function answer(t: TestContext, text: string): Promise<Locator> {
  const model = await startModel(t);
  const page = await openPage(t, await Host.start(t, { config: model.config }));
  await say(page, "Tell me");
  (await model.next()).text(text).end();
  await button(page, "Fork from here").waitFor();
  return page.locator(".markdown");
}

test("characters that only look like markup are shown as the model wrote them", async (t) => {
  const sayings = [
    "5~10 mg for 2~3 days, or ~5~ of them",
    "2*3*4, (a+b)*(c+d)*e, π*r*r and 2**10 + 3**4",
    "src/*.js and lib/*.ts, *.js,*.ts and **/*.rs or **/*.md",
    "COUNT(*), MAX(*), a.*b.*c and */*",
    "__init__.py, a_b_c and if __name__ is set",
    "Vec<T>, Box<dyn Fn() -> T> and <std::vector>",
    "<T>",
    String.raw`C:\Users\_me\.config\#1, C:\*.txt, .\.venv and \\server\share`,
    String.raw`\d+\.\d+, 192\.168\.0\.1, [a\-z] and \(x\)`,
    "make \\\ninstall",
    "> 5 mg is too much",
    ">= 3 is fine",
    "[note]: urgent",
    "[note]: twice",
    "handlers[i](event)",
  ];
  const shown = await answer(t, sayings.join("\n\n"));
  assert.deepEqual(await shown.locator("> *").allInnerTexts(), sayings);
});

test("what is meant as markup still is", async (t) => {
  const marked = "*a* _b_ **c**: (**/d**) ***e*** ~~f~~ 这是**重点**啊 __g h__ [i][1]";
  const shown = await answer(t, `${marked}\n\n\\*j\\* snake\\_case \\$5\n\n1\\. k\n\n> 1. l\n\n[1]: https://example.com`);
  assert.deepEqual(await shown.locator("> *").allInnerTexts(), [
    "a b c: (/d) e f 这是重点啊 g h i",
    "*j* snake_case $5",
    "1. k",
    "l",
    "[1]: https://example.com",
  ]);
});

test("a list keeps its numbers and signs, a table all its cells, and a fence its first line", async (t) => {
  const table = "| a | b |\n|---|---|\n| `x || y` | or |\n| 1 | 2 | 3 |";
  const shown = await answer(t, `3. a\n7. b\n2024. c\n\nSum:\n\n+ 5\n- 2\n\n${table}\n\n\`\`\`ls -la\n\`\`\``);
  assert.deepEqual(await shown.locator("ol > li").evaluateAll((items: HTMLLIElement[]) => items.map((it) => it.value)), [3, 7, 2024]);
  const markers = await shown.locator("ul").evaluateAll((lists) => lists.map((list) => getComputedStyle(list).listStyleType));
  assert.deepEqual(markers, ['"+ "', '"- "']);
  assert.deepEqual(await shown.getByRole("cell").allInnerTexts(), ["x || y", "or", "1", "2 | 3"]);
  assert.equal(await shown.locator("figcaption").innerText(), "ls -la");
});
