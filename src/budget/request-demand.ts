import type { BillingRange, PriceCeiling, Pricer } from "../pricing/contract.ts";
import { PICOS_PER_DOLLAR } from "../usage/money.ts";
import type { Exchange, Observation, RequestBound } from "../wire/contract.ts";
import type { Demand, Fit, WorstCase } from "./demand.ts";
import { type Experience, fingerprintsOf } from "./experience.ts";

/** A model request, as any adapter describes it. */
export interface BoundedRequest
  extends Pick<Exchange, "provider" | "modelId" | "continuationOf" | "bound" | "conversation"> {
  /** Who serves it, such as a URL's origin. */
  readonly host: string;
  /** The input tokens, or null where nobody can count them. Unless `exact`, an upper bound will do. */
  countInput(exact: boolean): Promise<number | null>;
  /** A cap of ours that an earlier attempt at this request was rejected for, and whether to blame the model. */
  rejected?: { readonly outputCap: number; readonly isAboveMaximum: boolean };
}

export interface DemandSetting {
  readonly pricer: Pricer;
  readonly experience: Experience;
  /** The user's allowance for what no request bounds. */
  readonly allowancePicos: bigint | null;
}

type Range = Omit<BillingRange, "provider" | "at">;

/** An answer under this is not worth paying for the input. */
const LEAST_OUTPUT = 256;
/** Sharing a budget never squeezes an uncapped answer below this. */
const FAIR_OUTPUT = 16_384;
/** Stands in for a context window or an output maximum that no source gives. */
const UNKNOWN_WINDOW = 1_048_576;
/** The caps that we dare give a model whose maximum is unknown: a recent flagship's, and any other's. */
const GUESSED_CAP = { flagship: 16_384, other: 4_096 };
const FLAGSHIP_PROVIDERS = new Set(["openai", "azure", "anthropic", "google"]);
const FLAGSHIP_WINDOW = 200_000;
const CAP_FIELD = /max_?(completion_?|output_?)?tokens/i;
const ABOUT_THE_PROMPT = /context|input|prompt/i;
/** The default allowance. The dearest recorded web search added 403,187 input tokens, and cost $3.05. */
const UNBOUNDED = {
  inputTokens: 500_000,
  outputTokens: 128_000,
  feePicos: PICOS_PER_DOLLAR / 10n,
  mostPicos: (PICOS_PER_DOLLAR * 7n) / 2n,
};

/** The worst case of one model request, and the ways to make it smaller. */
export class RequestDemand implements Demand {
  readonly isRequest = true;
  readonly #request: BoundedRequest;
  readonly #setting: DemandSetting;
  /** Undefined until a cap asks. */
  #bound: RequestBound | null | undefined;
  #range: Range | null = null;
  #ceiling: PriceCeiling | string = "";
  #at: number;
  #inputTokens = 0;
  #counted: Promise<number | null> | undefined;
  /** How far the bound has been asked to go: to a count, or to what the host has shown as well. */
  #tightened: "not" | "by count" | "fully" = "not";
  #knowsHistory = false;
  #fingerprint: string | null | undefined;

  constructor(request: BoundedRequest, setting: DemandSetting, at: number) {
    this.#request = request;
    this.#setting = setting;
    this.#at = at;
  }

  /** A call that waited starts later, when other rates may be in force. */
  startAt(at: number): void {
    if (at === this.#at) return;
    this.#at = at;
    if (this.#range !== null) this.#ceiling = this.#ceilingOf(this.#range);
  }

  worstCase(): WorstCase {
    const bound = this.#read();
    if (bound === null) return { inputTokens: 0, outputTokens: 0, costPicos: 0n };
    const cap = this.#wholeCap(bound);
    return {
      inputTokens: this.#inputTokens + (bound.unboundedInput ? UNBOUNDED.inputTokens : 0),
      outputTokens: cap * bound.choices + (bound.unboundedOutput ? UNBOUNDED.outputTokens : 0),
      costPicos: this.#picos(bound, cap),
    };
  }

  fit(alonePicos: bigint, freePicos: bigint): Fit {
    const bound = this.#read();
    if (bound === null || typeof this.#ceiling === "string") {
      return { status: "unpriced", reason: this.#ceiling as string };
    }
    const wholeCap = this.#wholeCap(bound);
    let wholePicos = this.#picos(bound, wholeCap);
    // Hashing a prompt costs time, so it starts only once the input is a large part of what is free.
    if (wholePicos * 4n > freePicos && this.#picos(bound, 0) * 6n > freePicos) {
      this.#useEarlierSize();
      wholePicos = this.#picos(bound, wholeCap);
    }
    // A whole context window would keep other calls waiting, and be assumed if this one is cut off.
    const holdsWindow = this.#inputTokens > bound.inputTokens && !this.#knowsHistory;
    if (
      this.#tightened === "not" &&
      holdsWindow &&
      alonePicos > 0n &&
      this.#picos(bound, 0) * 8n > freePicos
    ) {
      this.#tightened = "by count";
      return { status: "loose" };
    }
    const fits = (cap: number): Fit & { status: "fits" } =>
      cap >= wholeCap
        ? { status: "fits", picos: wholePicos, outputCap: null, wholePicos }
        : { status: "fits", picos: this.#picos(bound, cap), outputCap: cap, wholePicos };

    // A lowest cap that is this high is a thinking budget, and the answer comes on top of it.
    const lowestCap = bound.lowestCap ?? Infinity;
    const leastCap = Math.min(wholeCap, lowestCap > LEAST_OUTPUT ? lowestCap + LEAST_OUTPUT : LEAST_OUTPUT);
    const mostCap = Math.max(leastCap, this.#highestValidCap(bound, wholeCap));
    let wanted = wholeCap;
    if (bound.outputCap === null && leastCap < wholeCap && wholePicos * 2n > freePicos) {
      const fairCap = Math.min(mostCap, Math.max(FAIR_OUTPUT, leastCap));
      wanted = this.#capWithin(bound, freePicos / 3n, fairCap, mostCap);
    }
    const fit = fits(wanted);
    // Few answers come near a cap that we chose, so here the tier that the host has shown is safe to go by.
    if (wanted < wholeCap && fit.picos > freePicos && this.#useShownBilling(bound))
      return this.fit(alonePicos, freePicos);
    if (fit.picos <= alonePicos) return fit;
    if (this.#tightened !== "fully" && alonePicos > 0n) {
      this.#tightened = "fully";
      return { status: "loose" };
    }
    const leastPicos = this.#picos(bound, leastCap);
    if (leastPicos > alonePicos) return { status: "short", picos: leastPicos, advice: this.#advice(bound) };
    return fits(this.#capWithin(bound, alonePicos, leastCap, Math.min(wanted, mostCap)));
  }

  /** Uses what the host has shown of its tier, and then its count of the input. */
  async tighten(): Promise<void> {
    const bound = this.#read();
    if (bound === null) return;
    if (this.#tightened === "fully") this.#useShownBilling(bound);
    // Without a count, the looser bound still holds.
    await this.count(false).catch(() => null);
  }

  /** Counts the input once, however often it is asked. */
  count(exact: boolean): Promise<number | null> {
    return (this.#counted ??= this.#request.countInput(exact).then((counted) => {
      // Providers call their counts estimates.
      if (counted !== null && this.#read() !== null) {
        this.#inputTokens = Math.min(this.#inputTokens, Math.ceil(counted * 1.01) + 32);
      }
      return counted;
    }));
  }

  /** The most that these counts can cost. Null input is the request's bound. */
  picosFor(inputTokens: number | null, outputTokens: number): bigint | null {
    const ceiling = this.#ceiling;
    return typeof ceiling === "string" ? null : ceiling.picos(inputTokens ?? this.#inputTokens, outputTokens);
  }

  get choices(): number {
    return this.#bound?.choices ?? 1;
  }

  learnFrom({ usage, final, serviceTier, region, responseId }: Observation): void {
    if (!this.#bound || !usage?.inputTokens || !final) return;
    const { experience } = this.#setting;
    const { inputTokens, outputTokens = 0 } = usage;
    const { rejected } = this.#request;
    const target = this.#target;
    if (this.#bound.serviceTiers === null) experience.noteBilling(target, serviceTier, region ?? "global");
    if (this.#fingerprint) experience.noteSize(this.#fingerprint, inputTokens);
    if (responseId !== null) experience.noteResponse(target, responseId, inputTokens + outputTokens);
    if (rejected?.isAboveMaximum) experience.noteRejectedCap(target, rejected.outputCap);
  }

  /** Whether an error's text rejects a cap that we had to guess, and a lower one is worth another attempt. */
  retriesBelow(outputCap: number, errorText: string): boolean {
    const bound = this.#bound;
    if (!bound || !this.#guessesCap(bound) || !CAP_FIELD.test(errorText)) return false;
    if (outputCap < LEAST_OUTPUT * 4 || outputCap <= (bound.lowestCap ?? 0) + LEAST_OUTPUT) return false;
    this.#request.rejected = { outputCap, isAboveMaximum: !ABOUT_THE_PROMPT.test(errorText) };
    return true;
  }

  get #target(): string {
    return `${this.#request.host} ${this.#request.modelId}`;
  }

  get #limits(): Omit<PriceCeiling, "picos"> {
    return typeof this.#ceiling === "string" ? { contextWindow: null, maxOutputTokens: null } : this.#ceiling;
  }

  #read(): RequestBound | null {
    if (this.#bound !== undefined) return this.#bound;
    const bound = (this.#bound = this.#request.bound());
    if (bound === null) {
      this.#ceiling = `Nothing bounds the cost of this request to ${this.#request.host}. Send it outside the budget, or with a plain fetch under run.hold and a receipt.`;
      return null;
    }
    this.#range = bound;
    this.#ceiling = this.#ceilingOf(bound);
    const { continuationOf } = this.#request;
    const history =
      bound.hidesOnlyHistory && continuationOf !== null
        ? this.#setting.experience.tokensOfResponse(this.#target, continuationOf)
        : undefined;
    const window = bound.hiddenInput ? (this.#limits.contextWindow ?? UNKNOWN_WINDOW) : 0;
    this.#knowsHistory = history !== undefined;
    this.#inputTokens =
      history === undefined ? Math.max(bound.inputTokens, window) : history + bound.inputTokens;
    return bound;
  }

  #ceilingOf(range: Range): PriceCeiling | string {
    return this.#setting.pricer.ceiling({
      provider: this.#request.provider,
      at: this.#at,
      models: range.models,
      serviceTiers: range.serviceTiers,
      speed: range.speed,
      region: range.region,
      cacheWrite: range.cacheWrite,
      mediaInput: range.mediaInput,
      mediaOutput: range.mediaOutput,
      details: range.details,
    });
  }

  /** Narrows the tier and region, once, to those that the host has served. Whether it did. */
  #useShownBilling(bound: RequestBound): boolean {
    const shown = this.#range === bound ? this.#setting.experience.billingOf(this.#target) : undefined;
    if (shown === undefined) return false;
    const range = {
      ...bound,
      serviceTiers: bound.serviceTiers ?? shown.serviceTiers,
      region: bound.region ?? shown.region,
    };
    const ceiling = this.#ceilingOf(range);
    if (typeof ceiling === "string") return false;
    this.#range = range;
    this.#ceiling = ceiling;
    return true;
  }

  #useEarlierSize(): void {
    if (this.#fingerprint !== undefined) return;
    this.#fingerprint = null;
    const conversation = this.#request.conversation();
    if (conversation === null) return;
    const fingerprints = fingerprintsOf(this.#target, conversation);
    this.#fingerprint = fingerprints.at(-1) ?? null;
    const extended = this.#setting.experience.extensionBound(conversation, fingerprints);
    if (extended !== null) this.#inputTokens = Math.min(this.#inputTokens, extended);
  }

  /** The most output of one choice if the request goes unchanged. */
  #wholeCap({ outputCap }: RequestBound): number {
    const { maxOutputTokens, contextWindow } = this.#limits;
    return outputCap ?? maxOutputTokens ?? contextWindow ?? UNKNOWN_WINDOW;
  }

  #guessesCap({ outputCap }: RequestBound): boolean {
    return outputCap === null && this.#limits.maxOutputTokens === null;
  }

  /** A cap above the model's maximum would make the request invalid. */
  #highestValidCap(bound: RequestBound, wholeCap: number): number {
    if (!this.#guessesCap(bound)) return wholeCap;
    const isFlagship =
      FLAGSHIP_PROVIDERS.has(this.#request.provider ?? "") &&
      (this.#limits.contextWindow ?? FLAGSHIP_WINDOW) >= FLAGSHIP_WINDOW;
    const rejected =
      this.#request.rejected?.outputCap ?? this.#setting.experience.rejectedCapOf(this.#target) ?? Infinity;
    return Math.min(wholeCap, GUESSED_CAP[isFlagship ? "flagship" : "other"], Math.floor(rejected / 2));
  }

  #picos(bound: RequestBound, cap: number): bigint {
    const ceiling = this.#ceiling;
    if (typeof ceiling === "string") return 0n;
    const output = cap * bound.choices;
    const bounded = ceiling.picos(this.#inputTokens, output);
    if (!bound.unboundedInput && !bound.unboundedOutput) return bounded;
    if (this.#setting.allowancePicos !== null) return bounded + this.#setting.allowancePicos;
    const input = this.#inputTokens + (bound.unboundedInput ? UNBOUNDED.inputTokens : 0);
    const tokens = ceiling.picos(input, output + (bound.unboundedOutput ? UNBOUNDED.outputTokens : 0));
    const generous = tokens + (bound.unboundedInput ? UNBOUNDED.feePicos : 0n);
    return generous < bounded + UNBOUNDED.mostPicos ? generous : bounded + UNBOUNDED.mostPicos;
  }

  /** The highest cap from `low` to `high` that costs at most `picos`, else `low`. */
  #capWithin(bound: RequestBound, picos: bigint, low: number, high: number): number {
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#picos(bound, middle) <= picos) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  #advice(bound: RequestBound): string {
    if (bound.unboundedInput || bound.unboundedOutput) {
      return ". That includes an allowance for work that the request does not bound; set it with the meter's unboundedAllowance";
    }
    if (bound.hiddenInput && this.#inputTokens > bound.inputTokens) {
      return ". The request has input that its size does not bound; the meter's countTokens can count it";
    }
    return bound.lowestCap === null && bound.outputCap !== 0
      ? ". This request cannot be edited, so give it a lower output cap of its own"
      : "";
  }
}
