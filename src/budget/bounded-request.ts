import type { Exchange } from "../wire/contract.ts";

/** A model request, as any adapter describes it. */
export interface BoundedRequest
  extends Pick<Exchange, "provider" | "modelId" | "continuationOf" | "bound" | "conversation"> {
  /** Who serves it, such as a URL's host. */
  readonly host: string;
  /** The input tokens, or null where nobody can count them. Unless `exact`, an upper bound will do. */
  countInput(exact: boolean): Promise<number | null>;
  /** A cap of ours that an earlier attempt at this request was rejected for, and whether to blame the model. */
  rejected?: { readonly outputCap: number; readonly isAboveMaximum: boolean };
}

/** Stands in for a context window or an output maximum that no source gives. */
export const UNKNOWN_WINDOW = 1_048_576;

/** What experience is kept by: a model on a host. */
export function targetOf({ host, modelId }: BoundedRequest): string {
  return `${host} ${modelId}`;
}
