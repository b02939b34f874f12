import type { Api } from "../api.ts";
import { inputOnly } from "../bounds.ts";
import { CountReader } from "../counts.ts";
import { objectOf, objectsOf, valueAt } from "../json.ts";
import { inspectContents } from "./gemini-request.ts";
import { googleCounts } from "./gemini-usage.ts";

export const geminiEmbeddings: Api = {
  owner: "google",
  read(body, seen) {
    const read = new CountReader();
    const usage = objectOf(body.usageMetadata);
    const predicted = objectsOf(body.predictions).map((prediction) =>
      read.required(valueAt(prediction, ["embeddings", "statistics", "token_count"])),
    );
    const prompt =
      predicted.length > 0 ? predicted.reduce((sum, count) => sum + count) : usage.promptTokenCount;
    const promptModalities = usage.promptTokensDetails ?? usage.promptTokenDetails;
    read.report(seen, googleCounts({ prompt, promptModalities }, read), true);
  },
  bound(call, found) {
    const { request } = call;
    for (const { content } of [request, ...objectsOf(request.requests)]) inspectContents(content, found);
    const hiddenInput = objectsOf(request.instances).some(({ image, video }) => image ?? video);
    return { ...inputOnly(call), hiddenInput };
  },
};
