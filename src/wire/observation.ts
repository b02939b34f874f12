import type { Observation } from "./contract.ts";
import { labelOf } from "./json.ts";

export function blankObservation(): Observation {
  return {
    usage: null,
    final: false,
    passes: null,
    providerCost: null,
    model: null,
    responseId: null,
    createdAt: null,
    serviceTier: null,
    speed: null,
    region: null,
    toolCalls: 0,
    truncated: false,
    failed: false,
    suspended: false,
  };
}

const YEAR_2000 = 946_684_800_000;
const YEAR_3000 = 32_503_680_000_000;

/** `created` is in epoch seconds or ISO 8601. Hosts send 0 and "" for what they do not know. */
export function identify(seen: Observation, model: unknown, id: unknown, created?: unknown): void {
  seen.model = labelOf(model) ?? seen.model;
  seen.responseId ??= labelOf(id);
  const time =
    typeof created === "string" ? Date.parse(created) : typeof created === "number" ? created * 1000 : 0;
  if (time > YEAR_2000 && time < YEAR_3000) seen.createdAt ??= Math.round(time);
}

/** A tier, speed or region. One that cannot be stored must not pass for none, which is priced as standard. */
export function variantOf(value: unknown): string | null {
  return value == null || value === "" ? null : (labelOf(value) ?? "(invalid)");
}

export function noteTier(seen: Observation, value: unknown): void {
  const tier = variantOf(value);
  if (tier !== null && !/^(?:\w+_)?unspecified$/i.test(tier)) seen.serviceTier = tier;
}
