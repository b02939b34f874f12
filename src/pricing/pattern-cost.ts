import { MAX_NAME_LENGTH } from "./names.ts";

const TOKEN = /\\.|\[(?:\\.|[^\]\\])*\]|\((?:\?(?:[:=!]|<[=!]))?|(?:[*+?]|\{\d+(?:,\d*)?\})\??|./gs;
const REPEAT = /^(?:([*+])|\?|\{(\d+)(,(\d*))?\})/;

/**
 * An upper bound on the steps that a backtracking engine takes to try `pattern` on a model's name.
 * It is infinite for what has no simple bound: a repeated group, or a back-reference.
 */
export function patternCost(pattern: string): number {
  if (pattern.length > MAX_NAME_LENGTH) return Infinity;
  // The ways through a group: those of its finished alternatives, and of the one being read.
  let group = { finished: 0, current: 1 };
  const enclosing: (typeof group)[] = [];
  let previous = "";
  for (const [token] of pattern.matchAll(TOKEN)) {
    const [repeat, unbounded, least, range, most] = REPEAT.exec(token) ?? [];
    if (/^\\[1-9k]/.test(token) || (repeat && repeat !== "?" && previous === ")")) return Infinity;
    if (repeat === "?") group.current *= 2;
    else if (unbounded || most === "") group.current *= MAX_NAME_LENGTH;
    else if (range) group.current *= Math.max(1, Math.min(Number(most) - Number(least) + 1, MAX_NAME_LENGTH));
    else if (token === "|") group = { finished: group.finished + group.current, current: 1 };
    else if (token.startsWith("(")) {
      enclosing.push(group);
      group = { finished: 0, current: 1 };
    } else if (token === ")") {
      const ways = group.finished + group.current;
      group = enclosing.pop() ?? group;
      group.current *= ways;
    }
    previous = token;
  }
  const starts = pattern.startsWith("^") && group.finished === 0 ? 1 : MAX_NAME_LENGTH;
  return starts * (group.finished + group.current) * MAX_NAME_LENGTH;
}
