import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { CHAT, MESSAGES, RESPONSES } from "../support/provider.js";
import {
  AWS_EVENTS,
  BEDROCK_CLAUDE,
  bytesOf,
  factsOf,
  GEMINI,
  observed,
  readLines,
  replay,
  SSE,
} from "./replay.js";

const REPORTS = [
  [CHAT, "gpt-4o", (prompt_tokens, completion_tokens) => ({ usage: { prompt_tokens, completion_tokens } })],
  [RESPONSES, "gpt-4o", (input_tokens, output_tokens) => ({ usage: { input_tokens, output_tokens } })],
  [
    MESSAGES,
    "claude-haiku-4-5",
    (input_tokens, output_tokens) => ({ usage: { input_tokens, output_tokens } }),
  ],
  [
    `${GEMINI}:generateContent`,
    "",
    (promptTokenCount, candidatesTokenCount) => ({
      usageMetadata: { promptTokenCount, candidatesTokenCount },
    }),
  ],
  [
    `${BEDROCK_CLAUDE}/converse`,
    "",
    (inputTokens, outputTokens) => ({ usage: { inputTokens, outputTokens } }),
  ],
  [
    "https://api.cohere.com/v2/chat",
    "command-r",
    (input_tokens, output_tokens) => ({ usage: { billed_units: { input_tokens, output_tokens } } }),
  ],
];

describe.each(REPORTS)("%s", (url, model, report) => {
  const factsFor = (input, output) => observed({ url, request: { model }, body: report(input, output) });

  test.each([undefined, null, -5, 1.5, "12", 1e300])("counts of %j are unknown, not zero", async (count) => {
    expect(await factsFor(count, count)).toMatchObject({ usageStatus: "unavailable", cost: null });
  });

  test("one sound count is kept as partial", async () => {
    expect(await factsFor(100, -1)).toMatchObject({
      usageStatus: "partial",
      inputTokens: 100,
      outputTokens: 0,
    });
  });
});

const completion = (fields) => ({
  url: CHAT,
  request: { model: "gpt-4o" },
  body: { usage: { prompt_tokens: 100, completion_tokens: 50 }, ...fields },
});

test("counts that contradict each other are cut to nest, so that they can be priced", async () => {
  const count = fc.nat(300);
  const usage = fc.record({
    prompt_tokens: count,
    completion_tokens: count,
    prompt_tokens_details: fc.record({
      cached_tokens: count,
      cache_write_tokens: count,
      audio_tokens: count,
      image_tokens: count,
    }),
    completion_tokens_details: fc.record({ reasoning_tokens: count, audio_tokens: count }),
  });
  const property = fc.asyncProperty(
    usage,
    fc.constantFrom("gpt-4o", "gpt-realtime"),
    async (usage, model) => {
      const facts = factsOf((await replay(completion({ usage, model }))).record);
      expect(facts).toMatchObject({
        inputTokens: usage.prompt_tokens,
        outputTokens: usage.completion_tokens,
        pricingStatus: "applied",
      });
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 200 });
});

test("a model and id that cannot be stored are left out", async () => {
  const facts = await observed(completion({ model: "a\u0000b", id: "x".repeat(300), created: 1e99 }));
  expect(facts).toMatchObject({ providerResponseId: null, cost: "0.00075" });
});

test.each(["a\u0000b", "x".repeat(300), 7, {}])(
  "an invalid tier is never priced as standard (%#)",
  async (service_tier) => {
    expect(await observed(completion({ service_tier }))).toMatchObject({
      pricingStatus: "failed",
      cost: null,
    });
  },
);

test("any bytes reach the caller, in any framing", async () => {
  const framings = [
    SSE,
    AWS_EVENTS,
    { "content-type": "application/x-ndjson" },
    { "content-type": "application/json" },
  ];
  const urls = [CHAT, `${GEMINI}:streamGenerateContent`, `${BEDROCK_CLAUDE}/invoke-with-response-stream`];
  const bytes = fc.array(
    fc.constantFrom("\0", "\0\0\0\x14", "\n", "\r", "{", "}", '"', "data:", '"message"', "\xff"),
    { size: "medium" },
  );
  const property = fc.asyncProperty(
    fc.constantFrom(...urls),
    fc.constantFrom(...framings),
    bytes,
    async (url, headers, parts) => {
      const facts = await observed({ url, headers, body: Buffer.from(parts.join(""), "latin1") });
      expect(facts).toMatchObject({ usageStatus: "unavailable", cost: null });
    },
  );
  await fc.assert(property, { seed: 4, numRuns: 150 });
});

test("a value of the wrong type anywhere in a request or response breaks nothing", async () => {
  const cases = readLines(new URL("fault-cases.jsonl", import.meta.url)).filter(({ body }) =>
    body.startsWith("{"),
  );
  const junk = fc.constantFrom(null, -1, "x", true, [null], [[]], { toString: 1 });
  const spoiled = (value, position, replacement) => {
    let seen = 0;
    return JSON.stringify(value, (_, inner) => (seen++ === position ? replacement : inner));
  };
  const property = fc.asyncProperty(
    fc.constantFrom(...cases),
    fc.nat(12),
    fc.nat(40),
    junk,
    async (fault, inRequest, inBody, value) => {
      const exchange = {
        ...fault,
        request: spoiled(fault.request, inRequest, value),
        body: spoiled(JSON.parse(fault.body), inBody, value),
      };
      const { received } = await replay(exchange, { run: { usageLimits: { totalTokensLimit: 1e9 } } });
      expect(received[0].bytes).toEqual(bytesOf(exchange));
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 400 });
});
