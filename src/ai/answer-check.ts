import type { Experimental_Steering, OutputInterface, StepResult, ToolSet } from "ai";
import { messageOf, type RunmeterError } from "../usage/errors.ts";
import { retriesExhausted } from "./tool-runner.ts";

/** Marks the steering messages that are ours, and not the user's. */
export const RETRY_ID_PREFIX = "runmeter-retry-";

/** Checks a run's answers against its output, and steers the SDK's loop into another attempt after a bad one. */
export class AnswerCheck {
  /** For the SDK, which would otherwise parse the last answer a second time. */
  readonly output: OutputInterface;
  value: unknown;
  /** Why the last answer was bad, if it was. */
  fault: { readonly cause: unknown } | null = null;
  readonly #spec: OutputInterface;
  readonly #retries: number;
  readonly #steering: Experimental_Steering;
  #failures = 0;

  constructor(spec: OutputInterface, retries: number, steering: Experimental_Steering) {
    this.#spec = spec;
    this.#retries = retries;
    this.#steering = steering;
    this.output = {
      name: spec.name,
      responseFormat: spec.responseFormat,
      parseCompleteOutput: () => Promise.resolve(this.value),
      // Partial outputs are parsed only for a reader who asks for them.
      parsePartialOutput: ({ text }) => Promise.resolve({ partial: text }),
      createElementStreamTransform: () => undefined,
    };
  }

  /** Resolves with the run's failure once the retries are spent. */
  async review(step: StepResult<ToolSet>, text = step.text): Promise<RunmeterError | null> {
    try {
      const { response, usage, finishReason } = step;
      this.value = await this.#spec.parseCompleteOutput({ text }, { response, usage, finishReason });
      this.fault = null;
      return null;
    } catch (cause) {
      this.fault = { cause };
      if (++this.#failures > this.#retries) return retriesExhausted("The output", this.#retries, cause);
      const reason = messageOf((cause as Partial<Error> | null)?.cause ?? cause);
      const message = `That answer is not valid: ${reason}\nCorrect it, and answer again in the required format.`;
      void this.#steering.steer(message, { id: `${RETRY_ID_PREFIX}${this.#failures}` });
      return null;
    }
  }
}
