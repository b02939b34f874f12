import { isObject } from "../../usage/arguments.ts";
import type { Api } from "../api.ts";
import { inputOnly } from "../bounds.ts";
import { CountReader } from "../counts.ts";
import { listOf } from "../json.ts";
import { identify } from "../observation.ts";
import { reportedCost } from "./openai-usage.ts";

export const openaiEmbeddings: Api = {
  owner: "openai",
  answersWithVectors: true,
  read({ model, id, usage }, seen, { host }) {
    identify(seen, model, id);
    if (!isObject(usage)) return;
    const read = new CountReader();
    // Voyage gives only the total.
    read.report(seen, { inputTokens: read.required(usage.prompt_tokens ?? usage.total_tokens) }, true);
    seen.providerCost = reportedCost(usage, host);
  },
  bound: (call) => ({
    ...inputOnly(call),
    hiddenInput: listOf(call.request.input ?? call.request.inputs).some(isObject),
  }),
};
