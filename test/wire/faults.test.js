import { expect, test } from "vitest";
import { observed, readLines } from "./replay.js";

// Faults that users of other tools reported. The bodies are invented, and the expected values are model-labelled.
const cases = readLines(new URL("fault-cases.jsonl", import.meta.url));

test.each(cases)("avoids the fault $id", async (fault) => {
  expect(await observed(fault)).toMatchObject(fault.expected);
});
