#!/usr/bin/env node
import { CommanderError } from "commander";
import { messageOf, RunmeterError } from "../usage/errors.ts";
import { EXIT, tell } from "./output.ts";
import { createProgram } from "./program.ts";

process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  // A reader such as `head` has all that it wants.
  if (error.code !== "EPIPE") fail(error);
  process.exit();
});
// With nobody left to tell, the work still goes on.
process.stderr.on("error", () => {});

function fail(error: unknown): void {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
    return;
  }
  tell(messageOf(error));
  const isUsage = error instanceof RunmeterError && error.code === "invalid_argument";
  process.exitCode = isUsage ? EXIT.usage : EXIT.failure;
}

await createProgram().parseAsync().catch(fail);
