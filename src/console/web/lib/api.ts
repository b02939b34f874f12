import useSWR, { mutate } from "swr";
import type { Money } from "../../../usage/money.ts";
import type { RunUsageSummary } from "../../../usage/summary.ts";
import type { LedgerFacts } from "../../overview.ts";
import { href, type Search } from "./router.tsx";

/** A value after its trip through JSON. */
export type Json<Value> = Value extends Money | Date
  ? string
  : Value extends object
    ? { readonly [Key in keyof Value]: Json<Value[Key]> }
    : Value;

export type Usage = Json<RunUsageSummary>;

const REFRESH_MS = 15_000;

class ApiError extends Error {
  /** 0 when there was no answer. */
  readonly status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

/** Moves the token from the address bar to local storage, which no other port can read. */
export function adoptToken(): void {
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  if (token === null) return;
  localStorage.setItem("token", token);
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
}

async function request<Body>(method: string, path: string, body?: unknown): Promise<Json<Body>> {
  const headers = {
    Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("token") ?? "")}`,
    "Content-Type": "application/json",
  };
  const response = await fetch(`/api${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new ApiError("The console does not answer. Is it still running?", 0);
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new ApiError(answer.error, response.status);
  return answer;
}

/** Makes a change, and resolves once the page shows it. */
export async function change(method: "POST" | "PUT" | "DELETE", path: string, body?: unknown): Promise<void> {
  await request(method, path, body);
  await mutate(() => true);
}

export interface Resource<Data> {
  readonly data: Data | undefined;
  readonly error: ApiError | undefined;
  /** `data` answers the query before this one. */
  readonly isStale: boolean;
  readonly retry: () => void;
}

export function useApi<Body>(
  path: string,
  search: Search = {},
  refreshInterval = REFRESH_MS,
): Resource<Json<Body>> {
  const wanted = href(path, search);
  const load = async (key: string) => ({ key, body: await request<Body>("GET", key) });
  const { data, error } = useSWR<Awaited<ReturnType<typeof load>>, ApiError>(wanted, load, {
    keepPreviousData: true,
    refreshInterval,
    dedupingInterval: 0,
    shouldRetryOnError: ({ status }) => status === 0 || status >= 500,
  });
  const isStale = data !== undefined && data.key !== wanted;
  return {
    data: isStale && error ? undefined : data?.body,
    error,
    isStale,
    retry: () => void mutate(() => true),
  };
}

export function useLedger(): Resource<LedgerFacts> {
  return useApi<LedgerFacts>("/ledger");
}
