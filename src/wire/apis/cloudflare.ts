import type { Api } from "../api.ts";
import { objectOf } from "../json.ts";
import { openaiDecisions } from "./decisions.ts";
import { openaiChat } from "./openai-chat.ts";

const textGeneration: Api = { ...openaiChat, capFields: () => [["max_tokens"]] };

/** Workers AI's own route: Chat's counts inside an envelope, billed by the model in the URL. */
export const cloudflareRun: Api = {
  owner: "cloudflare",
  dialect({ request }) {
    if (request.questions != null) return openaiDecisions;
    return (request.messages ?? request.prompt) == null ? cloudflareRun : textGeneration;
  },
  read(body, seen, source) {
    openaiChat.read(objectOf(body.result ?? body), seen, source);
    seen.model = source.modelId ?? seen.model;
  },
  stream(seen, source) {
    const chat = openaiChat.stream!(seen, source, false);
    return {
      markers: chat.markers,
      read(event) {
        const verdict = chat.read(event);
        seen.model = source.modelId;
        // Any chunk can have counts, and nothing but the end shows which were the last.
        seen.final = false;
        return verdict;
      },
      done: () => chat.done?.(),
    };
  },
  bound: () => null,
};
