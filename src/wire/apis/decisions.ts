import type { Api } from "../api.ts";
import { inputOnly, PREAMBLE_TOKENS } from "../bounds.ts";
import { inspectBlocks } from "../content.ts";
import { CountReader } from "../counts.ts";
import { listOf, objectOf } from "../json.ts";
import { identify } from "../observation.ts";
import { openaiCounts, reportedCost } from "./openai-usage.ts";

/** Answers to closed questions about one input. Only input is billed. */
export const openaiDecisions: Api = {
  owner: "openai-decisions",
  accepts: ({ model, questions }) => typeof model === "string" && questions != null,
  read(body, seen, { host }) {
    identify(seen, body.model, body.id);
    const usage = objectOf(body.usage);
    const read = new CountReader();
    read.report(seen, openaiCounts(usage, host, read), true);
    seen.providerCost = reportedCost(usage, host);
  },
  bound(call, found) {
    const { input, images, questions } = call.request;
    const asked = Array.isArray(questions) ? questions : Object.values(objectOf(questions));
    inspectBlocks([input, asked.map((question) => objectOf(question).instructions)], found);
    return {
      ...inputOnly(call),
      // No host promises to read the input only once for all questions.
      inputTokens: (call.bytes + PREAMBLE_TOKENS) * Math.max(asked.length, 1),
      hiddenInput: listOf(images).length > 0,
    };
  },
};

export const typesafeDecisions: Api = { ...openaiDecisions, owner: "typesafe" };
