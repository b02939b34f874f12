import { AsyncLocalStorage } from "node:async_hooks";
import type { Attribution } from "../usage/records.ts";
import type { Engine } from "./engine.ts";
import type { Invocation } from "./invocation.ts";
import type { RunNode } from "./run-node.ts";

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
