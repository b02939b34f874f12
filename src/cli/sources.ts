import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { Ledger } from "../ledger/index.ts";
import type { PricingCatalog } from "../pricing/catalog.ts";
import { currentCatalog } from "../pricing/catalogs.ts";
import type { ModelPricingEntry } from "../pricing/entry.ts";
import { checkPricingEntries } from "../pricing/entry-check.ts";
import { messageOf, RunmeterError } from "../usage/errors.ts";
import { textOf } from "../wire/json.ts";
import type { CommonOptions } from "./options.ts";

export const PRICE_ADVICE = "Give your own prices with --prices FILE, or in the console.";

const defaultLedger = () => process.env.RUNMETER_LEDGER || "./runmeter.db";

export async function withLedger<Result>(
  location: string | undefined,
  ifMissing: "create" | "fail",
  use: (ledger: Ledger) => Promise<Result>,
): Promise<Result> {
  const { openLedger } = await import("../ledger/index.ts");
  const ledger = await openLedger(location ?? defaultLedger(), { create: ifMissing === "create" });
  try {
    return await use(ledger);
  } finally {
    await ledger.close();
  }
}

/** Node's own message repeats the path and names the system call. */
export function unreadable(path: string, error: unknown): Error {
  return new Error(`Cannot read ${path}: ${messageOf(error).replace(/^E[A-Z]+: ([^,]+),.*/s, "$1")}`);
}

export async function readPrices(path: string | undefined): Promise<ModelPricingEntry[]> {
  if (path === undefined) return [];
  const bytes = await readFile(path).catch((error) => Promise.reject(unreadable(path, error)));
  try {
    return checkPricingEntries(JSON.parse(textOf(bytes)), "prices");
  } catch (error) {
    const fault = error instanceof SyntaxError ? " is not valid JSON in UTF-8" : "";
    throw new RunmeterError("invalid_argument", `${path}${fault}: ${messageOf(error).replace(/\s+/g, " ")}`);
  }
}

/** The bundled prices, under the ledger's saved ones, under `own`. */
export async function catalogWith(own: ModelPricingEntry[], ledger: Ledger | null): Promise<PricingCatalog> {
  const saved = (await ledger?.savedPrices()) ?? [];
  return currentCatalog().withEntries(saved).withEntries(own);
}

/** For the commands that need no ledger, but agree with the one that is there. */
export async function catalogOf({ ledger, prices }: CommonOptions): Promise<PricingCatalog> {
  const own = await readPrices(prices);
  const hasLedger = ledger !== undefined || defaultLedger().includes("://") || existsSync(defaultLedger());
  return hasLedger
    ? withLedger(ledger, "fail", (opened) => catalogWith(own, opened))
    : catalogWith(own, null);
}
