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
    ([, signal]) => signal !== null,
    () => false,
  );

  constructor() {
    this.#cat.stdin.on("error", () => {});
  }

  /** Asking ends it. */
  wasSignalled(): Promise<boolean> {
    this.#cat.stdin.end();
    return this.#end;
  }
}

/** Runs a program on our own stdio, and gives its exit code as a shell would. Rejects if it cannot start. */
export async function runChild(file: string, args: string[], env: NodeJS.ProcessEnv): Promise<number> {
  // On Windows the console tells both of Ctrl-C, and any signal that we sent on would kill at once.
  let witness = process.platform === "win32" ? null : new Witness();
  async function passOn(signal: NodeJS.Signals): Promise<void> {
    const asked = witness;
    witness &&= new Witness();
    // A second Ctrl-C means "quit at once" to many programs.
    if (asked !== null && !(await asked.wasSignalled())) child.kill(signal);
  }
  const listener = (signal: NodeJS.Signals) => void passOn(signal);
  for (const signal of SIGNALS) process.on(signal, listener);
  let child: ChildProcess;
  try {
    child = spawn(file, args, { env, stdio: "inherit" });
    const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    return code ?? 128 + constants.signals[signal];
  } finally {
    for (const signal of SIGNALS) process.off(signal, listener);
    void witness?.wasSignalled();
  }
}
