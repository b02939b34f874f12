import type { Attribution } from "../usage/records.ts";
import { Call, type CallRequest } from "./call.ts";
import type { RunNode } from "./run-node.ts";

/** What an adapter above the fetch, such as the AI SDK middleware, tells the fetch of the call that it wraps. */
export interface Invocation {
  /** Its own admitted call, which the first request takes over. */
  call: Call | null;
  readonly countsToolCalls: boolean;
  /** The fetch adds each call that it meters, so that the adapter counts none of them again. */
  readonly metered: Call[];
}

/** Starts a call of `run`, or takes over the one that the adapter above has admitted for it. */
export function openCall(
  run: RunNode,
  request: CallRequest,
  attribution: Attribution,
  invocation: Invocation | null | undefined,
): { readonly call: Call; readonly admission: Promise<Error | null> } {
  const above = invocation?.call;
  const adopted = above?.run === run ? above : null;
  if (adopted === null) above?.withdraw();
  const countsToolCalls = invocation?.countsToolCalls ?? true;
  const call = adopted ?? new Call(run, request, attribution, countsToolCalls, invocation?.metered[0]);
  if (invocation) {
    invocation.call = null;
    invocation.metered.push(call);
  }
  return { call, admission: adopted ? call.readmit(request) : call.admit() };
}
