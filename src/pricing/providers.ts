import { BoundedMap } from "../usage/bounded-map.ts";
import { HOSTS, PROVIDER_NAMES } from "./providers.generated.ts";

interface Route {
  readonly provider: string;
  readonly host: RegExp;
  readonly path: RegExp | null;
}

let routes: readonly Route[] | undefined;
const routesByHost = new BoundedMap<string, readonly Route[]>(256);

function routesOf(hostname: string): readonly Route[] {
  routes ??= HOSTS.map(({ provider, host, path }) => ({
    provider,
    host: new RegExp(`^(?:${host})\\.?$`),
    path: path === undefined ? null : new RegExp(`^${path}(?:/|$)`),
  }));
  return routes.filter(({ host }) => host.test(hostname));
}

/** The provider that serves `url`, or null for a host that the price data does not know. */
export function providerOfUrl(url: string): string | null {
  const parsed = URL.parse(url);
  if (parsed === null) return null;
  const { hostname, pathname } = parsed;
  const candidates = routesByHost.get(hostname) ?? routesByHost.set(hostname, routesOf(hostname));
  return candidates.find(({ path }) => path === null || path.test(pathname))?.provider ?? null;
}

function knownProvider(name: string): string | undefined {
  const spelling = name.replaceAll("_", "-");
  return Object.hasOwn(PROVIDER_NAMES, spelling) ? PROVIDER_NAMES[spelling] : undefined;
}

/** The catalog's name for a provider. Any other name is only lower-cased: users may price their own. */
export function canonicalProvider(name: string): string {
  const lower = name.trim().toLowerCase();
  return knownProvider(lower) ?? lower;
}
