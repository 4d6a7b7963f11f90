/** Has the TypeScript compiler hold requests against the types of the official SDKs. */

import { join } from "node:path";
import ts from "typescript";
import type { ProtocolName } from "../recordings/read.ts";

const OPTIONS: ts.CompilerOptions = {
  strict: true,
  noEmit: true,
  allowImportingTsExtensions: true,
  module: ts.ModuleKind.NodeNext,
  target: ts.ScriptTarget.ESNext,
  types: [],
};

/** Each body is written as a literal of its protocol's type, where an unknown field is an error too. */
export function typeErrors(requests: [ProtocolName, unknown][]): string[] {
  const lines = requests.map(([protocol, body]) => `(${JSON.stringify(body)}) satisfies import("./${protocol}.ts").Body;`);
  const [path, text] = [join(import.meta.dirname, "requests.ts"), [...new Set(lines)].join("\n")];
  const host = ts.createCompilerHost(OPTIONS);
  const program = ts.createProgram([path], OPTIONS, { ...host, getSourceFile });

  function getSourceFile(name: string, version: ts.ScriptTarget | ts.CreateSourceFileOptions) {
    return name === path ? ts.createSourceFile(name, text, version) : host.getSourceFile(name, version);
  }

  const file = program.getSourceFile(path);
  return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(({ messageText, start = 0 }) => {
    const protocol = /import\("\.\/(\w+)\.ts"\)/.exec(text.slice(start))?.[1];
    return `${protocol}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}\n  at ${text.slice(start, start + 200)}`;
  });
}
