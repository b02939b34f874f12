import { canonicalProvider } from "../pricing/providers.ts";
import { checkLabel, invalidArgument, isObject } from "../usage/arguments.ts";
import { BoundedMap } from "../usage/bounded-map.ts";
import type { Route, Router } from "./contract.ts";
import { HttpExchange, type Target } from "./exchange.ts";
import { assumedHost, knownHost, providerAt } from "./hosts.ts";
import { callAt, isFree, pollAt } from "./paths.ts";

const REMEMBERED_URLS = 1024;
const MAX_REMEMBERED_LENGTH = 2048;

type Bases = readonly (readonly [base: string, provider: string])[];

/** `providers` maps base URLs to providers, for hosts that the price data does not know. */
export function createRouter(providers: Readonly<Record<string, string>> = {}): Router {
  const bases = checkBases(providers);
  const routes = { POST: remembered("POST", bases), GET: remembered("GET", bases) };
  return (method, url) => {
    const verb = method.toUpperCase();
    return verb === "POST" || verb === "GET" ? routes[verb](url) : null;
  };
}

function remembered(method: "POST" | "GET", bases: Bases): (url: string) => Route | null {
  const routes = new BoundedMap<string, Route | null>(REMEMBERED_URLS);
  return (url) => {
    const known = routes.get(url);
    if (known !== undefined) return known;
    const target = URL.canParse(url) ? targetOf(method, new URL(url), bases) : null;
    const route = target && routeTo(target);
    return url.length > MAX_REMEMBERED_LENGTH ? route : routes.set(url, route);
  };
}

/** With a final slash, so that a base matches whole segments only. */
function baseOf({ origin, pathname }: URL): string {
  return pathname.endsWith("/") ? origin + pathname : `${origin}${pathname}/`;
}

/** Longest first. */
function checkBases(providers: unknown): Bases {
  if (!isObject(providers) || providers instanceof Map) {
    throw invalidArgument("providers", "an object that maps base URLs to providers", providers);
  }
  const bases = Object.entries(providers).map(([base, provider]) => {
    if (!/^https?:\/\//i.test(base) || !URL.canParse(base)) {
      throw invalidArgument("Each key of providers", 'a base URL such as "https://llm.example.com/v1"', base);
    }
    const prefix = baseOf(new URL(base));
    return [prefix, canonicalProvider(checkLabel(provider, `The provider of ${prefix}`))] as const;
  });
  return bases.sort(([a], [b]) => b.length - a.length);
}

function targetOf(method: "POST" | "GET", url: URL, bases: Bases): Target | null {
  const address = baseOf(url);
  const provider = bases.find(([base]) => address.startsWith(base))?.[1] ?? providerAt(url);
  const host = provider === null ? null : knownHost(provider, url);
  const path = url.pathname.replace(/\/$/, "");
  if (method === "POST" && (isFree(path) || host?.freePaths?.test(path))) return null;
  const match =
    pollAt(method, path, host !== null) ??
    (method === "POST" ? callAt(host?.pathAliases?.[path] ?? path) : null);
  // The price data lists OpenAI's decisions as a provider of their own.
  if (provider === "openai" && match?.api.owner === "openai-decisions") {
    return { ...match, url, host: knownHost(match.api.owner) };
  }
  if (match !== null) return { ...match, url, host: host ?? assumedHost(match.api.owner) };
  return host !== null && method === "POST" ? { api: null, url, host, model: null, polls: null } : null;
}

function routeTo(target: Target): Route {
  const { api, host, polls } = target;
  const readsBody = api !== null && polls === null;
  return {
    readsBody,
    open(body, headers) {
      const exchange = new HttpExchange(target, readsBody ? body : null, headers);
      if (!readsBody || !host.assumed) return exchange;
      return (api.accepts?.(exchange.request) ?? exchange.modelId !== null) ? exchange : null;
    },
  };
}
