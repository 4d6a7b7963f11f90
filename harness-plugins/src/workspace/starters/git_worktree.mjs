// Reads the state of the Git worktree. It needs --allow-run git_worktree=git.

const MAX_FILES = 300;
// A repository's own configuration could otherwise have these commands run a program.
const QUIETLY = ["--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false"];
const DIFF = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--relative", "--submodule=short"];
// Modules cannot read these in the worktree, and should not in its history.
const NO_SECRETS = ["--", ".", ":(exclude,glob,icase)**/.env*", ":(exclude,glob,icase)**/.env*/**"];

/** @type {Harness.Module} */
export default {
  description: "The Git worktree's state, and the difference between two commits.",
  apply(ctx) {
    /** @type {(args: string[], maxBytes?: number) => Promise<Harness.Exited>} */
    const tryGit = (args, maxBytes = 1 << 20) => ctx.exec("git", [...QUIETLY, ...args], { maxBytes });

    /** @type {typeof tryGit} */
    async function git(args, maxBytes) {
      const result = await tryGit(args, maxBytes);
      if (result.code === 0) return result;
      throw ctx.error(`git ${args[0]}: ${result.stderr.trim().slice(0, 1000) || result.signal}`);
    }

    /** @param {string} revision */
    async function commit(revision) {
      const asked = ["rev-parse", "--verify", "--end-of-options", `${revision}^{commit}`];
      const { code, stdout } = await tryGit(asked);
      return code === 0 ? stdout.trim() : null;
    }

    /** @param {string[]} args */
    async function records(args) {
      const { stdout, truncated } = await git(args);
      const all = stdout.split("\0").slice(0, -1);
      return { shown: all.slice(0, MAX_FILES), truncated: truncated || all.length > MAX_FILES };
    }

    /** @param {string} range */
    async function log(range) {
      const { shown } = await records(["log", "-z", "-20", "--format=%H %aI %<(200,trunc)%s", range, "--"]);
      return shown.map((line) => {
        const [commit, date, ...subject] = line.trimEnd().split(" ");
        return { commit, date, subject: subject.join(" ") };
      });
    }

    ctx.tool(
      {
        name: "git_snapshot",
        description: "The branch, the changed files and the latest commits.",
        inputSchema: { type: "object", properties: {}, additionalProperties: false },
      },
      async () => {
        const { shown, truncated } = await records(["status", "--porcelain", "-z", "--no-renames", "--", "."]);
        // The workspace may be a folder within the repository.
        const prefix = (await git(["rev-parse", "--show-prefix"])).stdout.slice(0, -1);
        const branch = (await git(["branch", "--show-current"])).stdout.trim() || null;
        const head = await commit("HEAD");
        const changes = shown.map((line) => ({ status: line.slice(0, 2), path: line.slice(3 + prefix.length) || "." }));
        const commits = head ? await log(head) : [];
        return { branch, head, clean: changes.length === 0, changes, truncated, commits };
      },
    );

    ctx.tool(
      {
        name: "git_compare",
        description: "The commits, files and patch that lead from one revision to another.",
        inputSchema: {
          type: "object",
          properties: {
            base: { type: "string", minLength: 1, description: "A branch, tag or commit." },
            head: { type: "string", minLength: 1, default: "HEAD" },
          },
          required: ["base"],
          additionalProperties: false,
        },
      },
      async (/** @type {{ base: string, head?: string }} */ names) => {
        const [base, head] = await Promise.all(
          [names.base, names.head ?? "HEAD"].map(async (name) => {
            const found = await commit(name);
            if (found) return found;
            throw ctx.error(`${JSON.stringify(name)} is not a commit of this repository.`);
          }),
        );
        const { shown, truncated } = await records([...DIFF, "--numstat", "-z", base, head]);
        const files = shown.map((line) => {
          const [added, deleted, ...path] = line.split("\t");
          return { path: path.join("\t"), added: Number(added), deleted: Number(deleted) };
        });
        const patch = await git([...DIFF, base, head, ...NO_SECRETS], 32000);
        const commits = await log(`${base}..${head}`);
        return { base, head, commits, files, patch: patch.stdout, truncated: truncated || patch.truncated };
      },
    );
  },
};
