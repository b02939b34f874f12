import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;

/**
 * Tells a signal that was sent to our whole process group, as Ctrl-C is, from one sent to us alone. Node does
 * not say who sent it, so an idle `cat` shares the group: if it lives to see its input end, the signal passed it by.
 */
class Witness {
  readonly #cat = spawn("cat", { stdio: ["pipe", "pipe", "ignore"] });
  readonly #end = once(this.#cat, "close").then(
    ([, signal]) => signal as NodeJS.Signals | null,
    () => null,
  );

  constructor() {
    this.#cat.stdin.on("error", () => {});
  }

  /** The signal that reached it, if one did. Asking ends it. */
  ask(): Promise<NodeJS.Signals | null> {
    this.#cat.stdin.end();
    return this.#end;
  }
}

/** Runs a program on our own stdio, and gives its exit code as a shell would. Rejects if it cannot start. */
export async function runChild(file: string, args: string[], env: NodeJS.ProcessEnv): Promise<number> {
  // On Windows the console tells both of Ctrl-C, and any signal that we sent on would kill at once.
  let witness = process.platform === "win32" ? null : new Witness();
  // Two signals that come together reach us in any order, so a witness may tell of the other one.
  const sentToGroup = new Set<NodeJS.Signals | null>();
  let turn = Promise.resolve();
  function listener(signal: NodeJS.Signals): void {
    if (witness === null) return;
    const answer = witness.ask();
    witness = new Witness();
    turn = turn.then(async () => {
      sentToGroup.add(await answer);
      // A second Ctrl-C means "quit at once" to many programs.
      if (!sentToGroup.delete(signal)) child.kill(signal);
    });
  }
  for (const signal of SIGNALS) process.on(signal, listener);
  let child: ChildProcess;
  try {
    child = spawn(file, args, { env, stdio: "inherit" });
    const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    return code ?? 128 + constants.signals[signal];
  } finally {
    for (const signal of SIGNALS) process.off(signal, listener);
    void witness?.ask();
  }
}
