import type { Tags } from "../usage/tags.ts";
import type { Dialect } from "./database.ts";

// Tags are stored as lines of name, tab and value, with a line break at each end. A tag holds no control
// character, so finding one is an exact search for a substring, with nothing to escape, in either database.

export function tagsToText(tags: Tags): string {
  let text = "\n";
  for (const name of Object.keys(tags)) text += `${name}\t${tags[name]}\n`;
  return text;
}

export function tagPairs(text: string): [name: string, value: string][] {
  return text
    .split("\n")
    .slice(1, -1)
    .map((line) => line.split("\t") as [string, string]);
}

export function tagsFromText(text: string): Tags {
  return Object.freeze(Object.fromEntries(tagPairs(text)));
}

/** The substrings that a text has when it holds all of `tags`. */
export function tagNeedles(tags: Tags): string[] {
  return Object.entries(tags).map(([name, value]) => `\n${name}\t${value}\n`);
}

export function tagIn(text: string, name: string): string | null {
  const found = text.indexOf(`\n${name}\t`);
  if (found === -1) return null;
  const start = found + name.length + 2;
  return text.slice(start, text.indexOf("\n", start));
}

/** `tagIn` as SQL over the `tags` column. */
export function tagExpression({ position }: Dialect, name: string): { sql: string; parameters: string[] } {
  const needle = `\n${name}\t`;
  const rest = `substr(tags, nullif(${position}(tags, ?), 0) + length(?))`;
  return { sql: `substr(${rest}, 1, ${position}(${rest}, '\n') - 1)`, parameters: Array(4).fill(needle) };
}
