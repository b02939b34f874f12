import { providerOfUrl } from "../pricing/providers.ts";

/** How a host departs from the API that it serves. */
interface Habits {
  /** Whether a Chat stream may be sent `stream_options`. Some reject it, and some report usage unasked. */
  readonly acceptsStreamOptions?: boolean;
  /** The Chat cap to add to a request that has none. Absent, it follows from the model's name. */
  readonly capField?: "max_tokens" | "max_completion_tokens";
  readonly ignoresMaxCompletionTokens?: boolean;
  /** Reasoning is neither bounded by the output cap nor part of Chat's `completion_tokens`. */
  readonly reasonsApart?: boolean;
  /** Every call can run searches. */
  readonly alwaysSearches?: boolean;
  readonly stopsOnDisconnect?: boolean;
  /** Paths that are free here, though other hosts bill for them. */
  readonly freePaths?: RegExp;
  billsError?(status: number, body: string): boolean;
}

export interface Host extends Habits {
  readonly provider: string | null;
  /** The host is unknown, and `provider` is the API's owner. */
  readonly assumed: boolean;
  /** The region that its address selects, where that changes the price. */
  readonly region: string | null;
}

const COMPATIBLE: Habits = { acceptsStreamOptions: true, stopsOnDisconnect: true };
const MAX_TOKENS_ONLY: Habits = { capField: "max_tokens", ignoresMaxCompletionTokens: true };
const OPENAI_FREE_PATHS = /\/(?:moderations|conversations(?:\/[^/]+(?:\/items)?)?)$/;

const HABITS: Readonly<Record<string, Habits>> = {
  anthropic: COMPATIBLE,
  aws: { acceptsStreamOptions: true, capField: "max_completion_tokens" },
  azure: {
    ...COMPATIBLE,
    freePaths: OPENAI_FREE_PATHS,
    billsError: (status, body) =>
      status === 408 || (status === 400 && /content_filter|ResponsibleAIPolicyViolation/.test(body)),
  },
  baseten: COMPATIBLE,
  cerebras: { stopsOnDisconnect: true, capField: "max_completion_tokens" },
  cohere: { stopsOnDisconnect: true },
  databricks: { capField: "max_tokens" },
  deepseek: { ...COMPATIBLE, ...MAX_TOKENS_ONLY },
  fireworks: COMPATIBLE,
  google: { acceptsStreamOptions: true },
  groq: { capField: "max_completion_tokens" },
  huggingface: { acceptsStreamOptions: true },
  minimax: { acceptsStreamOptions: true },
  mistral: { capField: "max_tokens" },
  modal: { acceptsStreamOptions: true },
  moonshotai: { acceptsStreamOptions: true },
  novita: COMPATIBLE,
  ollama: { ...COMPATIBLE, ...MAX_TOKENS_ONLY },
  openai: { ...COMPATIBLE, capField: "max_completion_tokens", freePaths: OPENAI_FREE_PATHS },
  openrouter: { capField: "max_tokens" },
  ovhcloud: { acceptsStreamOptions: true },
  perplexity: { alwaysSearches: true },
  together: COMPATIBLE,
  "x-ai": {
    ...COMPATIBLE,
    capField: "max_completion_tokens",
    reasonsApart: true,
    billsError: (status, body) => status < 500 && /usage guidelines|SAFETY_CHECK/i.test(body),
  },
};

// These report a stream's usage unasked, or reject the option that asks for it.
const PLAIN_HOSTS = ["zai", "zhipuai", "github-copilot", "cloudflare"];

export function knownHost(provider: string | null, url?: URL): Host {
  const family = provider?.replace(/_.*/, "") ?? "";
  const usual = PLAIN_HOSTS.includes(family) ? {} : COMPATIBLE;
  const region = url?.hostname === "us.api.x.ai" ? "us" : null;
  return { ...(Object.hasOwn(HABITS, family) ? HABITS[family] : usual), provider, assumed: false, region };
}

export function assumedHost(owner: string): Host {
  const { stopsOnDisconnect } = knownHost(owner);
  return { acceptsStreamOptions: true, stopsOnDisconnect, provider: owner, assumed: true, region: null };
}

// Addresses that the price data lacks.
const OTHER_ADDRESSES: readonly (readonly [RegExp, string])[] = [
  [/^bedrock-(?:mantle|runtime)(?:-fips)?\.[\w-]+\.(?:api\.aws|amazonaws\.com)$/, "aws"],
  [/\.api\.x\.ai$/, "x-ai"],
  [/^ollama\.com$|:11434$/, "ollama"],
];
// The price data gives Google all of googleapis.com, with its storage and its sign-in.
const OTHER_GOOGLE_SERVICE = /^(?!.*(?:generativelanguage|aiplatform)).*googleapis\.com$/;

export function providerAt(url: URL): string | null {
  if (OTHER_GOOGLE_SERVICE.test(url.hostname)) return null;
  return OTHER_ADDRESSES.find(([address]) => address.test(url.host))?.[1] ?? providerOfUrl(url.href);
}
