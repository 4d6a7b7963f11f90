// Finds the way around a repository. It only reads, and runs no program.

const INSTRUCTION_FILES = ["AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md", "README.md"];
const MAX_ENTRIES = 200;
const MAX_INSTRUCTION_BYTES = 8000;
const MAX_TEXT_BYTES = 32000;
const MAX_LIST_BYTES = 24000;

/** A model gets a result as JSON, and is shown only so many bytes of it. */
const size = (/** @type {unknown} */ value) => new TextEncoder().encode(JSON.stringify(value)).length;

/**
 * A start of a text or a list that fits.
 * @template {string | unknown[]} T
 * @param {T} whole
 * @param {number} bytes
 */
function fit(whole, bytes) {
  let start = whole.slice(0, Math.max(bytes, 0));
  while (start.length > 0 && size(start) > bytes) {
    start = start.slice(0, Math.floor((start.length * bytes) / size(start)));
  }
  // Half of a surrogate pair is no character.
  return /** @type {T} */ (typeof start === "string" ? start.replace(/[\ud800-\udbff]$/, "") : start);
}

/** @type {Harness.Module} */
export default {
  description: "An overview of the repository, search, and reading by line.",
  apply(ctx) {
    ctx.tool(
      {
        name: "repo_context_get",
        description: "The entries of a folder, and the instruction files that apply in it.",
        inputSchema: {
          type: "object",
          properties: { path: { type: "string", description: "A folder; the root by default." } },
          additionalProperties: false,
        },
      },
      async (/** @type {{ path?: string }} */ { path = "." }) => {
        const entries = (await ctx.list(path)).filter(({ name }) => name !== ".git");
        const parts = ctx.resolveWorkspace(path).slice(ctx.resolveWorkspace(".").length).split("/");
        const folders = parts.map((_, index) => parts.slice(1, index + 1));
        // By name first, so that a long README at the root leaves room for the nearest AGENTS.md.
        const files = INSTRUCTION_FILES.flatMap((name) => folders.map((it) => [...it, name].join("/")));

        const instructions = [];
        let room = MAX_TEXT_BYTES;
        for (const file of files) {
          const text = await ctx.readText(file).catch(() => undefined);
          if (text === undefined) continue;
          const start = fit(text, Math.min(room, MAX_INSTRUCTION_BYTES));
          instructions.push({ path: file, text: start, truncated: start.length < text.length });
          room -= size(start);
        }
        const paths = entries.slice(0, MAX_ENTRIES).map((it) => it.path + (it.type === "directory" ? "/" : ""));
        const listed = fit(paths, MAX_LIST_BYTES);
        return {
          root: ctx.workspaceRoot,
          entries: listed,
          truncated: listed.length < entries.length,
          instructions,
        };
      },
    );

    ctx.tool(
      {
        name: "repo_context_search",
        description: "Find lines in the files that Git does not ignore.",
        inputSchema: {
          type: "object",
          properties: {
            query: { type: "string", minLength: 1, description: "Exact text, unless `regex`." },
            path: { type: "string" },
            glob: { type: "string", description: "Only files that match, such as *.rs." },
            regex: { type: "boolean" },
            ignore_case: { type: "boolean" },
            max_results: { type: "integer", minimum: 1, maximum: 500, default: 100 },
          },
          required: ["query"],
          additionalProperties: false,
        },
      },
      async (
        /** @type {{ query: string, ignore_case?: boolean, max_results?: number }} */
        { query, ignore_case: ignoreCase, max_results: maxResults = 100, ...where },
      ) => {
        const found = await ctx.search(query, { ...where, ignoreCase, maxResults });
        const matches = fit(found.matches, MAX_TEXT_BYTES + MAX_LIST_BYTES);
        return { matches, truncated: found.truncated || matches.length < found.matches.length };
      },
    );

    ctx.tool(
      {
        name: "repo_context_read",
        description: "Read a range of a text file's lines.",
        inputSchema: {
          type: "object",
          properties: {
            path: { type: "string" },
            start_line: { type: "integer", minimum: 1, default: 1 },
            end_line: { type: "integer", minimum: 1, description: "By default, 400 lines on." },
          },
          required: ["path"],
          additionalProperties: false,
        },
      },
      async (
        /** @type {{ path: string, start_line?: number, end_line?: number }} */
        { path, start_line: startLine = 1, end_line: last },
      ) => {
        const lines = (await ctx.readText(path)).split(/\r?\n/);
        if (lines.at(-1) === "") lines.pop();
        const wanted = Math.min(last ?? lines.length, lines.length);
        if (startLine > Math.max(wanted, 1)) {
          throw ctx.error(`There are no such lines; ${path} has ${lines.length}.`);
        }
        const shown = lines.slice(startLine - 1, last ?? startLine + 399);
        const whole = shown.join("\n");
        const text = fit(whole, MAX_TEXT_BYTES);
        const endLine = startLine - 1 + Math.min(shown.length, text.split("\n").length);
        const truncated = endLine < wanted || text.length < whole.length;
        return { path, text, startLine, endLine, totalLines: lines.length, truncated };
      },
    );
  },
};
