import { BUNDLED_PROVIDERS, BUNDLED_REVISION } from "./catalog.generated.ts";
import { Catalog, type PricingCatalog } from "./catalog.ts";
import type { ModelPricingEntry } from "./entry.ts";
import { checkPricingEntries } from "./entry-check.ts";
import { type Listing, type ProviderRules, ProviderTable } from "./provider-table.ts";
import { revisionOf } from "./revision.ts";

let bundled: Catalog | undefined;
let downloaded: Catalog | undefined;

export function bundledCatalog(): Catalog {
  return (bundled ??= new Catalog(
    BUNDLED_REVISION,
    new Map(
      BUNDLED_PROVIDERS.map(([rules, listings]) => [
        rules.id,
        new ProviderTable(rules, () => [JSON.parse(listings) as Listing[]]),
      ]),
    ),
  ));
}

export function currentCatalog(): Catalog {
  return downloaded ?? bundledCatalog();
}

export function adoptCatalog(catalog: Catalog): void {
  downloaded = catalog;
}

/** The prices that came with this release. */
export const getDefaultPricingCatalog: () => PricingCatalog = bundledCatalog;

/** The bundled prices under the last valid download. */
export const getCurrentPricingCatalog: () => PricingCatalog = currentCatalog;

export function catalogOf(tables: Iterable<ProviderTable>): Catalog {
  const byId = new Map(Array.from(tables, (table) => [table.rules.id, table]));
  return new Catalog(revisionOf([...byId.values()].flatMap((table) => table.all())), byId);
}

/** An export holds prices only, so aliases and dated names reach them by the bundled rules. */
function restoreCatalog(entries: readonly ModelPricingEntry[]): Catalog {
  const known = bundledCatalog().tables;
  const ids = new Set([...known.keys(), ...entries.map(({ provider }) => provider)]);
  return catalogOf(
    Array.from(ids, (id) => {
      const table = known.get(id);
      const rules: ProviderRules = table?.rules ?? {
        id,
        providerMatch: null,
        modelMatch: null,
        fallbacks: [],
      };
      const prices = entries.filter(({ provider }) => provider === id);
      return new ProviderTable(rules, () => [
        prices.map((entry) => ({ model: entry.model, match: null, entry })),
        (table?.layers.flat() ?? []).map((listing) => ({ ...listing, entry: null })),
      ]);
    }),
  );
}

const restored = new WeakMap<object, Catalog>();

/** A catalog, or its JSON, which is read once. */
export function checkCatalog(catalog: object): Catalog {
  if (catalog instanceof Catalog) return catalog;
  if (!restored.has(catalog)) restored.set(catalog, restoreCatalog(checkPricingEntries(catalog, "catalog")));
  return restored.get(catalog)!;
}
