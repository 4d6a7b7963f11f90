import type { MarkedToken, Token, Tokens } from "marked";
import { h, type ComponentChildren } from "preact";
import { Code } from "../ui/code.tsx";
import { paintDiff } from "../ui/diff.tsx";
import { keepBackslashes } from "./lexer.ts";
import { decodeEntities, safeUrl } from "./text.ts";

function renderAll(tokens: Token[]): ComponentChildren {
  return keepBackslashes(tokens).map(renderToken);
}

/** Turns a token into elements. Whatever the source says, its text only ever becomes text nodes. */
export function renderToken(lexed: Token): ComponentChildren {
  // With no extension in use, the lexer makes only its own kinds.
  const token = lexed as MarkedToken;
  switch (token.type) {
    case "space":
      return null;
    case "def":
      // It may be a list of sources, or a line such as "[note]: urgent".
      return <p class="literal">{token.raw.trim()}</p>;
    case "paragraph":
      return <p dir="auto">{renderAll(token.tokens)}</p>;
    case "heading":
      // The page's title is the one h1.
      return h(`h${Math.min(token.depth + 1, 6)}`, null, renderAll(token.tokens));
    case "blockquote":
      return <blockquote>{renderAll(token.tokens)}</blockquote>;
    case "code": {
      const label = token.lang || "text";
      return <Code kind="code" label={label} text={token.text} paint={/^diff\b/.test(label) ? paintDiff : undefined} />;
    }
    case "list":
      return list(token);
    case "checkbox":
      return <input type="checkbox" checked={token.checked} disabled aria-label={token.checked ? "Done" : "To do"} />;
    case "table":
      return table(token);
    case "hr":
      return <hr />;
    case "br":
      return [token.raw.trim() === "\\" && "\\", <br />];
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, renderAll(token.tokens));
    case "codespan":
      return <code>{token.text}</code>;
    case "link":
      return link(token, renderAll(token.tokens)) ?? token.raw;
    case "image":
      // Loading it would send its address, and whatever a model wrote into that, to a stranger.
      return link(token, `Image: ${token.text || token.href}`) ?? token.raw;
    case "html":
      return token.block ? <p class="literal">{token.text.trimEnd()}</p> : token.text;
    case "escape":
      return token.text;
    case "text":
      return token.tokens ? renderAll(token.tokens) : decodeEntities(token.text);
    default:
      return lexed.raw;
  }
}

function link({ href, title }: Tokens.Link | Tokens.Image, content: ComponentChildren) {
  const url = safeUrl(decodeEntities(href));
  if (!url) return undefined;
  return (
    <a href={url} title={title ? `${url}\n${title}` : url} target="_blank" rel="noopener noreferrer">
      {content}
    </a>
  );
}

/** Each item has the number that was written, which need not be the next. */
function list({ ordered, items, raw }: Tokens.List) {
  const numbers = items.map((item) => (ordered ? parseInt(item.raw) : undefined));
  const rendered = items.map(({ task, tokens }, index) => (
    <li class={task && !ordered ? "task" : undefined} value={numbers[index]}>
      {renderAll(tokens)}
    </li>
  ));
  if (!ordered) return <ul data-marker={raw.trimStart()[0]}>{rendered}</ul>;
  const digits = numbers.reduce<number>((most, number) => Math.max(most, String(number).length), 1);
  return <ol style={{ "--digits": digits }}>{rendered}</ol>;
}

/** A cell has no other way to start a line, so there a bare `<br>` is one. */
function withBreaks(token: Token): Token {
  if (token.type === "html" && /^<br\s*\/?>$/i.test(token.raw)) return { type: "br", raw: token.raw };
  return "tokens" in token && token.tokens ? { ...token, tokens: token.tokens.map(withBreaks) } : token;
}

function table({ header, rows }: Tokens.Table) {
  const row = (tag: "th" | "td", cells: Tokens.TableCell[]) => (
    <tr>{cells.map((cell) => h(tag, { "data-align": cell.align }, renderAll(cell.tokens.map(withBreaks))))}</tr>
  );
  return (
    <div class="table-scroll">
      <table>
        <thead>{row("th", header)}</thead>
        <tbody>{rows.map((cells) => row("td", cells))}</tbody>
      </table>
    </div>
  );
}
