import { AsyncLocalStorage } from "node:async_hooks";
import type { Attribution } from "../usage/records.ts";
import type { Call } from "./call.ts";
import type { Engine } from "./engine.ts";
import type { RunNode } from "./run-node.ts";

/** What an adapter above the fetch, such as the AI SDK middleware, tells the fetch of the call that it wraps. */
export interface Invocation {
  /** Its own admitted call, which the first request takes over. */
  call: Call | null;
  readonly countsToolCalls: boolean;
  /** The fetch adds each call that it meters, so that the adapter counts none of them again. */
  readonly metered: Call[];
}

export interface Context {
  readonly run: RunNode;
  readonly attribution: Attribution;
  readonly invocation: Invocation | null;
  /** The nearest context of another meter. */
  readonly outer: Context | undefined;
}

export const AGENT_WORK: Attribution = Object.freeze({ source: "agent", toolId: null, toolCallId: null });

const storage = new AsyncLocalStorage<Context>();

/** The innermost context of `engine`, or of any meter. */
export function currentContext(engine?: Engine): Context | undefined {
  let context = storage.getStore();
  if (engine !== undefined)
    while (context !== undefined && context.run.engine !== engine) context = context.outer;
  return context;
}

export function runInContext<Result>(
  run: RunNode,
  attribution: Attribution,
  invocation: Invocation | null,
  fn: () => Result,
): Result {
  const current = storage.getStore();
  const outer = current?.run.engine === run.engine ? current.outer : current;
  return storage.run({ run, attribution, invocation, outer }, fn);
}
