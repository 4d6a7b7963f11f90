/** The program behind scripts/recordings. Its arguments are a folder and the path of `harness-bench`. */

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { gunzipSync } from "node:zlib";
import { parseArguments, PROTOCOL_NAMES, read, type Answer, type Reading, type Recorded } from "./read.ts";

type Named<T> = T & { name: string };

function stop(message: string): never {
  console.error(message);
  process.exit(2);
}

function linesOf<T>(text: string): Named<T>[] {
  return text.split("\n").filter((line) => line.trim()).map((line) => JSON.parse(line));
}

function recorded(folder: string, protocol: string): Named<Recorded>[] {
  const file = join(folder, `${protocol}.jsonl`);
  if (existsSync(`${file}.gz`)) return linesOf(gunzipSync(readFileSync(`${file}.gz`)).toString());
  return existsSync(file) ? linesOf(readFileSync(file, "utf8")) : [];
}

function replay(folder: string, program: string): Named<Reading>[] {
  const { error, status, stdout } = spawnSync(program, ["replay", folder], {
    encoding: "utf8",
    maxBuffer: Infinity,
    stdio: ["ignore", "pipe", "inherit"],
  });
  if (status !== 0) stop(`${program} failed: ${error?.message ?? `status ${status}`}`);
  return linesOf(stdout);
}

/** Arguments are compared as values, since two spellings of the same JSON mean the same. */
function withValues(calls: Answer["calls"]): Answer["calls"] {
  return calls.map((call) => ({ name: call.name, arguments: parseArguments(String(call.arguments)) }));
}

function differences(ours: Reading | undefined, theirs: Reading): string[] {
  if (!ours) return ["Harness did not play it"];
  const found: Record<string, unknown> = "calls" in ours ? { ...ours, calls: withValues(ours.calls) } : ours;
  return Object.entries({ error: undefined, ...theirs })
    .filter(([field, value]) => !isDeepStrictEqual(found[field], value))
    .map(([field, value]) => `${field}: Harness has ${JSON.stringify(found[field])}, the SDK ${JSON.stringify(value)}`);
}

const [folder = "", program = ""] = process.argv.slice(2);
const files = PROTOCOL_NAMES.map((protocol) => ({ protocol, exchanges: recorded(folder, protocol) }));
const total = files.flatMap(({ exchanges }) => exchanges).length;
if (total === 0) stop(`${folder} has no exchange in a file such as anthropic.jsonl or chat.jsonl.gz`);

const played = Map.groupBy(replay(folder, program), ({ name }) => name);
let agreed = 0;
for (const { protocol, exchanges } of files) {
  for (const exchange of exchanges) {
    const ours = played.get(exchange.name)?.shift();
    const found = await read(protocol, exchange).then(
      (theirs) => differences(ours, theirs),
      (error) => [`the SDK cannot read it: ${error}`],
    );
    for (const difference of found) console.log(`${protocol} ${exchange.name}: ${difference}`);
    if (found.length === 0) agreed++;
  }
}
console.log(`${agreed} of ${total} agree`);
process.exitCode = agreed === total ? 0 : 1;
