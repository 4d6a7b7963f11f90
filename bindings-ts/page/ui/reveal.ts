/** U+2800 is a symbol by its class, but blank. */
const UNSEEN = /(?![ \n\t]|\r\n)[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** Spells out characters that are invisible or reorder text, so that what is read is what runs. */
export function reveal(text: string): string {
  return text.replace(UNSEEN, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}

/** The same for JSON that is to be edited, which keeps its value. */
export function escapeUnseen(json: string): string {
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(UNSEEN, (hidden) => hidden.split("").map(escape).join(""));
}

/** The preview of a shell command starts each further line with `> `. */
const EMPTY_LINES = /(?<=^|\n)(?:(?:> )?[ \t]*\r?\n){3,}/g;
const RIGHT_TO_LEFT_WORD = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+/gu;
const LEFT_TO_RIGHT_MARK = "\u200e";

/**
 * The same for a command or an input that someone is to approve. A gap that could pass for its end is
 * counted instead, and words of Arabic or Hebrew keep their order, which a browser would reverse.
 */
export function revealAll(text: string): string {
  return reveal(text)
    .replace(EMPTY_LINES, (gap) => `⟨${gap.split("\n").length - 1} empty lines⟩\n`)
    .replace(RIGHT_TO_LEFT_WORD, `$&${LEFT_TO_RIGHT_MARK}`);
}
