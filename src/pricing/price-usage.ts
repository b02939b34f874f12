import { checkOptionNames, invalidArgument, isObject } from "../usage/arguments.ts";
import type { Money } from "../usage/money.ts";
import { TOKEN_COUNTERS, type UsageCounts } from "../usage/usage.ts";
import { Bill, type PriceLine, type Service } from "./bill.ts";
import type { PricingCatalog } from "./catalog.ts";
import { checkCatalog, currentCatalog } from "./catalogs.ts";
import type { PricingCatalogJson } from "./entry.ts";
import { noModelReason } from "./names.ts";

export interface PriceOptions extends Service {
  /** A name, an alias, a dated name or `provider:model`. */
  readonly model: string;
  /** By default, the model's maker. */
  readonly provider?: string | null;
  /** When the request started. By default, now. */
  readonly at?: Date | number | string;
  /** By default, the current catalog. */
  readonly catalog?: PricingCatalog | PricingCatalogJson;
}

export interface UsagePrice {
  /** Null is unknown, never zero. */
  readonly cost: Money | null;
  readonly status: "applied" | "declined" | "failed";
  /** Why there is no cost. Beside a cost, what is missing from it. */
  readonly reason: string | null;
  /** Those of the entry that matched. */
  readonly provider: string | null;
  readonly model: string | null;
  readonly source: "custom" | "catalog" | null;
  readonly ruleId: string | null;
  readonly revision: string;
}

const OPTIONS = ["model", "provider", "serviceTier", "at", "catalog", "speed", "region"];

function checkText(value: unknown, field: string): void {
  if (value != null && typeof value !== "string") throw invalidArgument(field, "a string", value);
}

function checkArguments(usage: UsageCounts, options: PriceOptions): void {
  if (!isObject(usage)) throw invalidArgument("usage", "an object of counts", usage);
  // A provider's own usage object would otherwise be priced as no tokens.
  if (usage.inputTokens === undefined) checkOptionNames(usage, [...TOKEN_COUNTERS, "details"], "usage");
  checkOptionNames(options, OPTIONS, "options");
  if (typeof options.model !== "string") throw invalidArgument("model", "a model's name", options.model);
  checkText(options.provider, "provider");
  checkText(options.serviceTier, "serviceTier");
  checkText(options.speed, "speed");
  checkText(options.region, "region");
}

function checkInstant(at: Date | number | string): number {
  const time = typeof at === "string" ? Date.parse(at) : at instanceof Date ? at.getTime() : at;
  if (!Number.isFinite(time))
    throw invalidArgument("at", "a Date, epoch milliseconds or an ISO date", String(at));
  return time;
}

function price(usage: UsageCounts, options: PriceOptions, lines?: PriceLine[]): UsagePrice {
  checkArguments(usage, options);
  const { model, provider = null, at } = options;
  const catalog = options.catalog == null ? currentCatalog() : checkCatalog(options.catalog);
  const bill = new Bill(options, at == null ? undefined : checkInstant(at), lines);
  const schedule = catalog.scheduleFor(provider, model);
  if (schedule === null) bill.omit(noModelReason(provider, model));
  else bill.charge(schedule, usage, "all");
  const { cost } = bill;
  return {
    cost,
    status: bill.status,
    reason: bill.reason,
    provider: schedule === null ? null : schedule.entry.provider,
    model: schedule === null ? null : schedule.entry.model,
    source: schedule === null ? null : schedule.source,
    ruleId: cost === null ? null : bill.ruleId,
    revision: catalog.revision,
  };
}

/** What one request's usage costs. Input includes cached tokens, and output includes reasoning. */
export function priceUsage(usage: UsageCounts, options: PriceOptions): UsagePrice {
  return price(usage, options);
}

/** `priceUsage`, with its arithmetic. */
export function explainPrice(
  usage: UsageCounts,
  options: PriceOptions,
): UsagePrice & { readonly lines: readonly PriceLine[] } {
  const lines: PriceLine[] = [];
  const result = price(usage, options, lines);
  return { ...result, lines: result.status === "failed" ? [] : lines };
}
