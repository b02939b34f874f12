import { checkLabel, invalidArgument, isObject } from "./arguments.ts";
import { RunmeterError } from "./errors.ts";

export type Tags = Readonly<Record<string, string>>;

export const NO_TAGS: Tags = Object.freeze({});
const MAX_TAGS = 32;

/** Reads a tag without falling through to `Object.prototype`, since tag names are users' text. */
export function tagValue(tags: Tags, name: string): string | undefined {
  return Object.hasOwn(tags, name) ? tags[name] : undefined;
}

/** A frozen copy of `tags` on top of `inherited`, whose values it cannot change. */
export function checkTags(tags: unknown, field = "tags", inherited: Tags = NO_TAGS): Tags {
  if (tags === undefined) return inherited;
  if (!isObject(tags) || tags instanceof Map) throw invalidArgument(field, "an object of strings", tags);
  for (const name of Object.keys(tags)) {
    const value = checkLabel(tags[checkLabel(name, `Each name in ${field}`)], `${field}.${name}`);
    const fixed = tagValue(inherited, name);
    if (fixed !== undefined && fixed !== value) {
      throw invalidArgument(`${field}.${name}`, `${JSON.stringify(fixed)}, as in the parent run`, value);
    }
  }
  const merged = { ...inherited, ...tags } as Tags;
  if (Object.keys(merged).length > MAX_TAGS) {
    throw new RunmeterError("invalid_argument", `${field} can hold at most ${MAX_TAGS} tags`);
  }
  return Object.freeze(merged);
}
