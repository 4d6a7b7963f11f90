import type { Token } from "marked";
import { useErrorBoundary, useMemo } from "preact/hooks";
import { lex } from "./lexer.ts";
import { renderToken } from "./tokens.tsx";

export function Markdown({ text }: { text: string }) {
  // Text that nests deeply enough overflows the stack of the lexer.
  const [error] = useErrorBoundary() as [unknown, unknown];
  return <div class="markdown">{error ? <p class="literal">{text}</p> : <Blocks text={text} />}</div>;
}

function Blocks({ text }: { text: string }) {
  const tokens = useMemo(() => lex(text), [text]);
  const definitions = Object.keys(tokens.links).length;
  return tokens.map((token) => <Block token={token} definitions={definitions} />);
}

/** While an answer streams, a block changes only if it grows or a link that it uses gets defined. */
function Block({ token, definitions }: { token: Token; definitions: number }) {
  return useMemo(() => <>{renderToken(token)}</>, [token.raw, definitions]);
}
