import type { Api } from "./api.ts";
import { anthropicMessages } from "./apis/anthropic.ts";
import { bedrockConverse } from "./apis/bedrock-converse.ts";
import { bedrockInvoke } from "./apis/bedrock-invoke.ts";
import { cloudflareRun } from "./apis/cloudflare.ts";
import { cohereChat, cohereEmbed, cohereRerank } from "./apis/cohere.ts";
import { openaiDecisions, typesafeDecisions } from "./apis/decisions.ts";
import { geminiGenerate } from "./apis/gemini.ts";
import { geminiEmbeddings } from "./apis/gemini-embeddings.ts";
import { geminiInteractions } from "./apis/gemini-interactions.ts";
import { mistralOcr } from "./apis/mistral-ocr.ts";
import { ollamaEmbed, ollamaGenerate } from "./apis/ollama.ts";
import { openaiSpeech, openaiTranscription } from "./apis/openai-audio.ts";
import { openaiChat, openaiCompletions } from "./apis/openai-chat.ts";
import { openaiEmbeddings } from "./apis/openai-embeddings.ts";
import { openaiImages } from "./apis/openai-images.ts";
import { openaiCompact, openaiResponses } from "./apis/openai-responses.ts";
import { labelOf } from "./json.ts";

interface Match {
  readonly api: Api;
  readonly model: string | null;
  readonly polls: string | null;
}

// The first match wins. A group captures the model.
const CALLS: readonly (readonly [RegExp, Api])[] = [
  [/\/chat\/completions$|\/serving-endpoints\/([^/]+)\/invocations$/, openaiChat],
  [/(?<!\/agents)\/completions$/, openaiCompletions],
  [/\/responses$/, openaiResponses],
  [/\/responses\/compact$/, openaiCompact],
  [/\/api\/(?:chat|generate)$/, ollamaGenerate],
  [/\/api\/embed(?:dings)?$/, ollamaEmbed],
  [/\/(?:multimodal|contextualized)?embeddings$/, openaiEmbeddings],
  [/\/images\/(?:generations|edits|variations)$/, openaiImages],
  [/\/audio\/(?:transcriptions|translations)$/, openaiTranscription],
  [/\/audio\/speech$/, openaiSpeech],
  [/\/v1\/messages$|\/anthropic\/models\/([^/]+):(?:rawPredict|streamRawPredict)$/, anthropicMessages],
  [/\/mistralai\/models\/([^/]+):(?:rawPredict|streamRawPredict)$/, openaiChat],
  [/\/([^/]+):(?:generateContent|streamGenerateContent)$/, geminiGenerate],
  [
    /\/([^/]+):(?:embedContent|batchEmbedContents)$|\/models\/([^/]*embedding[^/]*):predict$/,
    geminiEmbeddings,
  ],
  [/\/v1\w*\/(?:projects\/.+\/)?interactions$/, geminiInteractions],
  [/\/model\/(.+)\/converse(?:-stream)?$/, bedrockConverse],
  [/\/model\/(.+)\/invoke(?:-with-response-stream)?$/, bedrockInvoke],
  [/\/v[12]\/chat$/, cohereChat],
  [/\/v[12]\/embed$/, cohereEmbed],
  [/\/v[12]\/rerank$/, cohereRerank],
  [/\/decisions$/, openaiDecisions],
  [/\/v1\/systemone$/, typesafeDecisions],
  [/\/v1\/ocr$/, mistralOcr],
  [/\/ai\/run\/((?:@|%40).+)$/, cloudflareRun],
];

function decoded(segment: string | undefined): string | null {
  try {
    return labelOf(segment && decodeURIComponent(segment));
  } catch {
    return labelOf(segment);
  }
}

export function callAt(path: string): Match | null {
  for (const [pattern, api] of CALLS) {
    const match = pattern.exec(path);
    if (match === null) continue;
    const model = match[1] ?? match[2] ?? /\/openai\/deployments\/([^/]+)\//.exec(path)?.[1];
    return { api, model: decoded(model), polls: null };
  }
  return null;
}

const POLL = /\/(?:responses|v1\w*\/(?:projects\/.+\/)?(interactions))\/([^/:]+)([/:]cancel)?$/;

export function pollAt(method: "POST" | "GET", path: string, hostIsKnown: boolean): Match | null {
  const [, interactions, id, cancel] = POLL.exec(path) ?? [];
  const polls = decoded(id);
  if (polls === null || (method === "POST") !== (cancel !== undefined)) return null;
  if (interactions !== undefined) return { api: geminiInteractions, model: null, polls };
  return hostIsKnown || polls.startsWith("resp") ? { api: openaiResponses, model: null, polls } : null;
}

const FREE_PATHS = [
  /[/:](?:count[_-]?tokens(?::rawPredict)?|computeTokens|input_tokens|(?:de)?tokenize(?:-text)?)$/i,
  /\/v\d\w*\/(?:files|uploads|organizations?|skills|vaults|webhook_endpoints|assistants|oauth)(?:[/:]|$)/,
  /\/openai\/(?:files|uploads|assistants)(?:\/|$)|^\/upload\//,
  /\/(?:vector_stores|threads)(?!.*\/(?:search|runs)(?:\/|$))(?:\/|$)/,
  /\/(?:batches|jobs|batchPredictionJobs|operations)\/[^/]+[/:]cancel$|:fetchPredictOperation$/,
  /\/chat\/completions\/[^/]+$|\/containers\/[^/]+\/files$/,
  /^\/api\/(?:show|pull|push|create|copy|blobs\/.+)$/,
];

/** Whether a POST only counts, stores or manages something. */
export function isFree(path: string): boolean {
  return FREE_PATHS.some((pattern) => pattern.test(path));
}
