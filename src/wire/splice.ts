import { isObject } from "../usage/arguments.ts";
import type { Json } from "./json.ts";

/**
 * Sets one field in `text`, the JSON of `parsed`. Serialising again would be slower, and would change
 * the caller's big integers and key order.
 */
export function setField(text: string, parsed: Json, path: readonly string[], value: unknown): string {
  const [key, ...rest] = path as [string, ...string[]];
  const current = parsed[key];
  const whole = JSON.stringify(rest.reduceRight((inner, name) => ({ [name]: inner }), value));
  if (current === undefined) {
    const close = text.lastIndexOf("}");
    const comma = text.slice(0, close).trimEnd().endsWith("{") ? "" : ",";
    return `${text.slice(0, close)}${comma}"${key}":${whole}${text.slice(close)}`;
  }
  const start = valueStart(text, key);
  const end = valueEnd(text, start);
  const edited =
    rest.length > 0 && isObject(current) ? setField(text.slice(start, end), current, rest, value) : whole;
  return text.slice(0, start) + edited + text.slice(end);
}

/** Where the value of the outermost object's `key` starts. As in parsing, the last duplicate wins. */
function valueStart(text: string, key: string): number {
  // A name that appears once needs no walk. Searching is fastest from a rare character.
  const tail = `${key.slice(Math.max(key.search(/[_A-Z]/), 0))}"`;
  const first = text.indexOf(tail);
  if (first !== -1 && !text.includes(tail, first + 1)) return skip(SEPARATORS, text, first + tail.length);
  let found = 0;
  let at = skip(SEPARATORS, text, text.indexOf("{") + 1);
  while (text[at] === '"') {
    const keyEnd = stringEnd(text, at);
    const start = skip(SEPARATORS, text, keyEnd);
    if (JSON.parse(text.slice(at, keyEnd)) === key) found = start;
    at = skip(SEPARATORS, text, valueEnd(text, start));
  }
  return found;
}

const SEPARATORS = /[\s:,]*/y;
const LITERAL = /[^\s,}]*/y;

function skip(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  pattern.test(text);
  return pattern.lastIndex;
}

function valueEnd(text: string, start: number): number {
  if (!'"{['.includes(text[start]!)) return skip(LITERAL, text, start);
  let at = start;
  let depth = 0;
  do {
    const char = text[at];
    if (char === "{" || char === "[") depth++;
    else if (char === "}" || char === "]") depth--;
    at = char === '"' ? stringEnd(text, at) : at + 1;
  } while (depth > 0);
  return at;
}

function stringEnd(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); ; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - backslashes - 1] === "\\") backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
}
