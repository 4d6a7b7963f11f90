/**
 * Markdown, read so that it loses nothing that a model meant as text. Where the standard would take
 * the characters of a dose, a product or a path for markup, they stay as they were written.
 */

import { Lexer, Tokenizer, type Token, type Tokens, type TokensList } from "marked";

/** What stands before the star in `2*3`, `(a+b)*c`, `src/*.ts` and `a.*b`. Chinese has no spaces to go by. */
const ENDS_OPERAND = /[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{N})\]}/\\.=%*]/u;
/** The stars of `*.js,*.ts` and of `f(*), g(*)`, and a name such as `__init__`. */
const NO_EMPHASIS = /^\*[.,;)/]|^\*\*\/\*|^__?[a-z]\w{0,100}__/;
/** `> 5 mg` and `>= 3`, but not a quoted list's `> 1. First`. */
const COMPARISON = /^ *>(=| ?[$€£]?\d(?!\d*[.)] ))/;
/** A run of backticks, up to the next of the same length. */
const CODE_SPAN = /(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)/g;
const CELL_BORDER = /(?<!\\)\|/g;

class LiteralTokenizer extends Tokenizer {
  /** One tilde is a range or an estimate, as in "5~10 mg". */
  override del(src: string, masked: string, previous?: string): Tokens.Del | undefined {
    return src.startsWith("~~") ? super.del(src, masked, previous) : undefined;
  }

  override emStrong(src: string, masked: string, previous = ""): Tokens.Em | Tokens.Strong | undefined {
    const isText = NO_EMPHASIS.test(src) || (src.startsWith("*") && ENDS_OPERAND.test(previous));
    return isText ? undefined : super.emStrong(src, masked, previous);
  }

  override blockquote(src: string): Tokens.Blockquote | undefined {
    return COMPARISON.test(src) ? undefined : super.blockquote(src);
  }

  /** The lexer would drop a label's second definition. */
  override def(src: string): Tokens.Def | undefined {
    const token = super.def(src);
    return token && !(token.tag in this.lexer.tokens.links) ? token : undefined;
  }

  /** It would also drop the cells that a row has beyond its header's. */
  override table(src: string): Tokens.Table | undefined {
    const table = super.table(src);
    if (!table) return undefined;
    const fitted = table.raw.replace(/.+/g, (row) => fit(row, table.header.length));
    return fitted === table.raw ? table : { ...(super.table(fitted) ?? table), raw: table.raw };
  }
}

/** Makes text of a row's surplus bars: first those in code, then those past its last column. */
function fit(row: string, columns: number): string {
  const cellsOf = (text: string) => text.replace(/^\s*\||(?<!\\)\|\s*$/g, "").split(CELL_BORDER);
  if (cellsOf(row).length <= columns) return row;
  const cells = cellsOf(row.replace(CODE_SPAN, (code) => code.replace(CELL_BORDER, "\\|")));
  return `|${[...cells.slice(0, columns - 1), cells.slice(columns - 1).join("\\|")].join("|")}|`;
}

export function lex(text: string): TokensList {
  return Lexer.lex(text, { gfm: true, breaks: true, tokenizer: new LiteralTokenizer() });
}

/** A word such as `C:\_old`, `.\_old` or `\d+\*`, whose backslashes are its own. */
const PATH_OR_PATTERN = /\\[\p{L}\p{N}]|(^|\W)([a-z]:|\.)\\/iu;
const LONGEST_WORD = 260;

/** Turns each escape back into text, unless its backslash keeps a character from being markup. */
export function keepBackslashes(tokens: Token[]): Token[] {
  if (!tokens.some(({ type }) => type === "escape")) return tokens;
  const source = tokens.map(({ raw }) => raw).join("");
  let end = 0;
  return tokens.map((token) => {
    const { type, raw } = token;
    const start = end;
    end += raw.length;
    if (type !== "escape") return token;
    const before = source.slice(Math.max(start - LONGEST_WORD, 0), start).split(/\s/).at(-1) ?? "";
    const after = source.slice(end, end + LONGEST_WORD).split(/\s/)[0] ?? "";
    const isMarkup = /[*_`~|$<>[\]]/.test(raw) || /^(\\[#+-]|\d+\\[.)]$)/.test(before + raw + after);
    return isMarkup && !PATH_OR_PATTERN.test(before + raw + after) ? token : { type: "text", raw, text: raw };
  });
}
