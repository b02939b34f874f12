import { checkLabel, invalidArgument, isObject } from "../usage/arguments.ts";
import { messageOf } from "../usage/errors.ts";
import type { Catalog } from "./catalog.ts";
import { currentCatalog } from "./catalogs.ts";
import type { Pricer, PricingPolicy } from "./contract.ts";
import { keyOf, type ModelPricingEntry } from "./entry.ts";
import { checkPricingEntry } from "./entry-check.ts";
import { EntryPricer } from "./entry-pricer.ts";
import { builtInPricer, CATALOG_ADVICE } from "./policies.ts";
import { QuotePricer } from "./quote-pricer.ts";

function readSavedPrice(saved: unknown): ModelPricingEntry[] {
  try {
    return [checkPricingEntry(keyOf(saved as ModelPricingEntry), saved)];
  } catch (error) {
    process.emitWarning(`A saved price was ignored: ${messageOf(error)}`, "CostCalculationFailedWarning");
    return [];
  }
}

/** The default policy, which alone gives way to a ledger's saved prices. */
class DefaultPricer extends EntryPricer {
  readonly catalog: Catalog;
  readonly #withSaved = new WeakMap<readonly unknown[], Pricer>();

  constructor(catalog: Catalog) {
    super(catalog, CATALOG_ADVICE);
    this.catalog = catalog;
  }

  override withSavedPrices(entries: readonly unknown[]): Pricer {
    if (entries.length === 0) return this;
    if (!this.#withSaved.has(entries)) {
      this.#withSaved.set(
        entries,
        new DefaultPricer(this.catalog.withEntries(entries.flatMap(readSavedPrice))),
      );
    }
    return this.#withSaved.get(entries)!;
  }
}

let defaultPricer: DefaultPricer | undefined;
const quotePricers = new WeakMap<PricingPolicy, Pricer>();

/** Freezes a policy's prices. It returns the same pricer, with its warm caches, until they change. */
export function pricerFor(policy: PricingPolicy | undefined): Pricer {
  if (policy === undefined) {
    const catalog = currentCatalog();
    return defaultPricer?.catalog === catalog ? defaultPricer : (defaultPricer = new DefaultPricer(catalog));
  }
  const builtIn = builtInPricer(policy);
  if (builtIn) return builtIn;
  if (!isObject(policy) || typeof policy.quote !== "function") {
    throw invalidArgument("pricing", "one policy, such as catalogPricing() or { revision, quote }", policy);
  }
  const revision = checkLabel(policy.revision, "pricing.revision");
  if (quotePricers.get(policy)?.revision !== revision) quotePricers.set(policy, new QuotePricer(policy));
  return quotePricers.get(policy)!;
}
