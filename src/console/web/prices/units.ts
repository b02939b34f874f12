import { compact } from "../lib/format.ts";

/** `cache_write_1h_mtok` is "Cache write 1h". */
export function priceName(priceKey: string): string {
  const words = priceKey.replace(/_(mtok|kcount)$/, "").replaceAll("_", " ");
  return words[0]!.toUpperCase() + words.slice(1);
}

/** What a rate is for, such as `/ 1M`. */
export function perUnits(per: number): string {
  return `/ ${compact(per)}`;
}
