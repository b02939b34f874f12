import fc from "fast-check";
import { expect, test } from "vitest";
import { jsonValues } from "../../src/files/json-values.ts";
import { cut } from "../wire/replay.js";

/** Each object that is found, and for each fault the number of its line. */
async function read(text, sizes) {
  const results = [];
  for await (const values of jsonValues(cut(Buffer.from(text), sizes))) {
    for (const { value, line } of values) results.push(value ?? line);
  }
  return results;
}

const pretty = (value) => JSON.stringify(value, null, 2);
const compact = (value) => JSON.stringify(value);
const LAYOUTS = [
  (values) => values.map(compact).join("\n"),
  (values) => `\ufeff${values.map(compact).join("\r\n\r\n")}\r\n`,
  (values) => values.map((value) => `\ufeff ${compact(value)}\n`).join(""),
  (values) => values.map(compact).join(""),
  (values) => values.map(pretty).join("\n"),
  (values) => values.map((value) => compact([value])).join("\n"),
  (values) => JSON.stringify(values, null, "\t").replaceAll("\n", "\r\n"),
  compact,
];

const objects = fc
  .dictionary(fc.string(), fc.jsonValue({ maxDepth: 3, stringUnit: "grapheme" }), { minKeys: 1, maxKeys: 4 })
  .map((value) => JSON.parse(compact(value)));
const sizes = fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 });
const SEEDED = { seed: 1, numRuns: 300 };

test("every layout gives the same objects, however the bytes are split", () =>
  fc.assert(
    fc.asyncProperty(fc.array(objects), fc.constantFrom(...LAYOUTS), sizes, async (values, layout, split) => {
      expect(await read(layout(values), split)).toEqual(values);
    }),
    SEEDED,
  ));

test("lines that are cut off anywhere are each reported, and lose no other line", () => {
  const line = fc.tuple(objects, fc.option(fc.nat(), { freq: 2 }));
  return fc.assert(
    fc.asyncProperty(fc.array(line), sizes, async (lines, split) => {
      const texts = lines.map(([value, end]) => {
        const text = compact(value);
        return end === null ? text : text.slice(0, 2 + (end % (text.length - 2)));
      });
      const expected = lines.map(([value, end], index) => (end === null ? value : index + 1));
      expect(await read(texts.join("\n"), split)).toEqual(expected);
    }),
    SEEDED,
  );
});

const a = { a: { n: 1 } };
const b = { b: [{ n: 2 }] };

test.each([
  ["a title", `Responses, saved today\n${compact(a)}`, [1, a]],
  ["a line of a log", `${compact(a)}\n[INFO] done, bye\n${compact(b)}\n`, [a, 2, b]],
  ["a line with only a brace", `{\n${compact(a)}\n${compact(b)}`, [1, a, b]],
  ["a line that lost its start", `"n":1},"x":{"y":2}}\n${compact(b)}`, [1, b]],
  ["a pretty-printed value that is cut off", `${pretty(b).slice(0, -8)}\n${pretty(a)}`, [1, a]],
  ["a damaged element", pretty([b, a]).replace('"n": 2', '"n" 2'), [2, a]],
  ["a damaged element on one line", compact([b, a]).replace(":2", "2"), [1, a]],
  ["an element that is no object", compact([a, null, b]), [a, 1, b]],
  ["an array that is cut off", `[\n${compact(a)},\n`, [a, 3]],
  ["nesting without end", `${'{"a":'.repeat(100_000)}\n${compact(a)}`, [1, a]],
])("%s is reported once, and the rest is read", async (_, text, expected) => {
  for (const split of [undefined, [1], [7]]) expect(await read(text, split)).toEqual(expected);
});
