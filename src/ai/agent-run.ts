import {
  type Experimental_Steering,
  experimental_createSteering,
  generateText,
  isLoopFinished,
  type LanguageModel,
  type ModelMessage,
  NoOutputGeneratedError,
  type PrepareStepFunction,
  type StepResult,
  streamText,
  type TextStreamPart,
  type ToolSet,
} from "ai";
import { AGENT_WORK } from "../meter/context.ts";
import type { Engine } from "../meter/engine.ts";
import { accountingOf, executeRun, startRun } from "../meter/lifecycle.ts";
import type { RunNode } from "../meter/run-node.ts";
import { invalidArgument, isObject } from "../usage/arguments.ts";
import { AnswerCheck, RETRY_ID_PREFIX } from "./answer-check.ts";
import type { Definition } from "./definition.ts";
import { meteredGenerate, meteredStream } from "./model-call.ts";
import { type AgentPrompt, type Opening, openingOf } from "./opening.ts";
import type { AgentRunOptions } from "./options.ts";
import { type AgentResult, pendingCallsOf, resultOf } from "./result.ts";
import {
  type CallParams,
  clientCallId,
  type Finish,
  type Model,
  mapParts,
  replaying,
  resolveModel,
} from "./sdk.ts";
import { ToolRunner } from "./tool-runner.ts";
import { withTranscript } from "./transcript.ts";
import { WindDown } from "./wind-down.ts";

/** One run of an agent: the hooks by which the AI SDK's own loop keeps to the run's limits. */
export class AgentRun {
  readonly node: RunNode;
  readonly #definition: Definition;
  readonly #options: AgentRunOptions;
  readonly #opening: Opening;
  readonly #tools: ToolRunner;
  readonly #windDown: WindDown | null;
  readonly #steering: Experimental_Steering | undefined;
  readonly #answers: AnswerCheck | undefined;
  readonly #steps: StepResult<ToolSet>[] = [];
  #messages: readonly ModelMessage[] = [];
  #deferredToolCalls: readonly string[] = [];
  /** The SDK swallows what a callback throws, so this waits for the next request or the loop's end. */
  #failure: { readonly error: unknown } | null = null;
  #forgivesStep = false;

  constructor(definition: Definition, engine: Engine, prompt: AgentPrompt, options: AgentRunOptions) {
    if (!isObject(options as unknown)) throw invalidArgument("The run's options", "an object", options);
    const {
      approvals,
      steering,
      onCheckpoint,
      toolsContext: _tools,
      runtimeContext: _runtime,
      ...own
    } = options;
    if (onCheckpoint !== undefined && typeof onCheckpoint !== "function") {
      throw invalidArgument("onCheckpoint", "a function", onCheckpoint);
    }
    const { name = definition.name, usageLimits = definition.usageLimits, budget = definition.budget } = own;
    const { pricer, retries, output, settings } = definition;
    const node = startRun(engine, { ...own, name, usageLimits, budget }, { lifetime: "bounded", pricer });
    const signsApprovals = settings.experimental_toolApprovalSecret !== undefined;
    this.#opening = openingOf(prompt, own.previousState, approvals, signsApprovals);
    this.node = node;
    this.#definition = definition;
    this.#options = options;
    this.#tools = new ToolRunner(node, definition.tools ?? {}, retries.tools);
    this.#windDown = definition.windDown ? new WindDown(node) : null;
    this.#steering = steering ?? (output && experimental_createSteering());
    this.#answers = output && new AnswerCheck(output, retries.output, this.#steering!);
    this.#remember([...this.#opening.messages, ...this.#opening.later]);
  }

  generate(): Promise<AgentResult<ToolSet, unknown>> {
    return this.#execute(() => generateText(this.#settings()));
  }

  /** `emit` gets every part but errors, which end the run. */
  stream(emit: (part: TextStreamPart<ToolSet>) => void): Promise<AgentResult<ToolSet, unknown>> {
    return this.#execute(async () => {
      const result = streamText({ ...this.#settings(), onError() {} });
      for await (const part of result.stream) {
        if (part.type === "error") this.#failure ??= { error: part.error };
        // The SDK's own promises have the reason, which may be one of its timeouts.
        else if (part.type === "abort") await result.steps;
        else if (part.type !== "steering-message" || !part.id.startsWith(RETRY_ID_PREFIX)) emit(part);
      }
    });
  }

  async #execute(loop: () => Promise<unknown>): Promise<AgentResult<ToolSet, unknown>> {
    const run = await executeRun(this.node, async () => {
      try {
        this.#admitTools(this.#opening.approvedCalls);
        this.#throwIfFailed();
        await loop();
      } finally {
        this.#tools.endBatch();
        this.#windDown?.release();
      }
      return this.#conclude();
    });
    return resultOf(run);
  }

  #conclude() {
    if (this.#failure !== null) throw this.#failure.error;
    const step = this.#steps.at(-1)!;
    const { text, finishReason } = step;
    const pendingToolCalls = pendingCallsOf(step);
    if (pendingToolCalls.length === 0 && this.#answers?.fault) throw this.#answers.fault.cause;
    return {
      status: pendingToolCalls.length > 0 ? ("paused" as const) : ("completed" as const),
      output: this.#answers ? this.#answers.value : text,
      text,
      finishReason,
      woundDown: this.#windDown?.hasBegun ?? false,
      pendingToolCalls,
      messages: this.#messages,
      steps: this.#steps,
    };
  }

  #settings() {
    const { model, tools, settings } = this.#definition;
    const { toolsContext, runtimeContext = settings.runtimeContext } = this.#options;
    return {
      ...settings,
      model,
      messages: this.#opening.messages,
      tools: tools && this.#tools.tools,
      toolsContext: toolsContext as never,
      runtimeContext,
      output: this.#answers?.output,
      abortSignal: this.node.signal,
      experimental_steering: this.#steering,
      stopWhen: isLoopFinished(),
      prepareStep: this.#prepareStep,
      onStepEnd: this.#onStepEnd,
    };
  }

  readonly #prepareStep: PrepareStepFunction<ToolSet> = async (step) => {
    const { later, answer } = this.#opening;
    if (step.stepNumber === 0 && answer !== undefined)
      return { model: replaying(resolveModel(step.model), answer) };
    const messages = step.stepNumber === 0 && later.length > 0 ? [...step.messages, ...later] : step.messages;
    this.#tools.endBatch();
    this.#remember(messages);
    this.#throwIfFailed();
    const { prepareStep } = this.#definition.settings;
    const { onCheckpoint } = this.#options;
    const prepared = prepareStep && (await prepareStep({ ...step, messages }));
    if (prepared?.messages) this.#remember(prepared.messages);
    if (onCheckpoint) await onCheckpoint(accountingOf(this.node, undefined).state);
    const changed = prepared?.messages ?? (messages === step.messages ? undefined : messages);
    return { ...prepared, messages: changed, model: this.#metered(prepared?.model ?? step.model) };
  };

  readonly #onStepEnd = async (step: StepResult<ToolSet>): Promise<void> => {
    this.#steps.push(step);
    this.#tools.endBatch();
    // A step that broke off is left out, so that a later run makes it again.
    if (this.#deferredToolCalls.length === 0 && !isWhole(step)) {
      const message = `The model's answer ended before it was complete (${step.rawFinishReason ?? step.finishReason})`;
      this.#failure ??= { error: new NoOutputGeneratedError({ message }) };
      return;
    }
    this.#remember([...this.#messages, ...step.response.messages]);
    const isAnswer = step.toolCalls.every((call) => call.providerExecuted);
    const error = isAnswer
      ? await this.#answers?.review(step)
      : !this.#forgivesStep && this.#tools.review(step.content);
    if (error) this.#failure ??= { error };
    await this.#definition.settings.onStepEnd?.(step);
  };

  #remember(messages: readonly ModelMessage[]): void {
    this.#messages = messages;
    const transcript = { messages, deferredToolCalls: this.#deferredToolCalls };
    this.node.baseState = withTranscript(this.#options.previousState, transcript);
  }

  #throwIfFailed(): void {
    const stop = this.node.stopped();
    if (stop !== null) throw stop;
    if (this.#failure !== null) throw this.#failure.error;
  }

  /** Whether the SDK may go on to execute the batch. */
  #admitTools(count: number): boolean {
    const windDown = this.#windDown;
    const tools = this.#tools;
    const refusal = tools.admit(count);
    this.#forgivesStep = refusal !== null && windDown?.hasBegun === false;
    if (windDown === null) {
      if (refusal !== null) this.node.refuse(refusal);
    } else {
      windDown.hasBegun ||= refusal !== null;
      windDown.beforeTools();
      if (windDown.hasBegun)
        tools.barrier = new Error("Not run: no more tools can be called. Give your final answer.");
    }
    return count === 0 || this.node.stopped() === null;
  }

  /** With any other finish reason the SDK runs no tool, but keeps the step and its messages. */
  #gate<Ending extends Finish>(ending: Ending, toolCallIds: readonly string[]): Ending {
    const { unified, raw } = ending.finishReason;
    if ((unified !== "stop" && unified !== "tool-calls") || this.#admitTools(toolCallIds.length))
      return ending;
    this.#deferredToolCalls = toolCallIds;
    this.#failure ??= { error: this.node.stopped() };
    return { ...ending, finishReason: { unified: "other", raw } };
  }

  #metered(given: LanguageModel): Model {
    const model = resolveModel(given);
    const caller = { run: this.node, attribution: AGENT_WORK, countsToolCalls: false };
    const send = <Result>(
      params: CallParams,
      call: (by: typeof caller, to: Model, params: CallParams) => Promise<Result>,
    ) =>
      this.#windDown?.send(model, params, (planned) => call(caller, model, planned)) ??
      call(caller, model, params);
    return {
      specificationVersion: "v4",
      provider: model.provider,
      modelId: model.modelId,
      supportedUrls: model.supportedUrls,
      doGenerate: async (params) => {
        const result = await send(params, meteredGenerate);
        if (this.#answers) this.#answers.structuredText = result.structuredOutputText;
        return this.#gate(
          result,
          result.content.flatMap((part) => clientCallId(part) ?? []),
        );
      },
      doStream: async (params) => {
        const result = await send(params, meteredStream);
        const toolCallIds: string[] = [];
        const stream = mapParts(result.stream, (part) => {
          const id = clientCallId(part);
          if (id !== undefined) toolCallIds.push(id);
          return part.type === "finish" ? this.#gate(part, toolCallIds) : part;
        });
        return { ...result, stream };
      },
    };
  }
}

/** Whether the step ended as the model meant it to, or at least with no tool call left hanging. */
function isWhole({ finishReason, toolCalls }: StepResult<ToolSet>): boolean {
  if (finishReason === "error" || finishReason === "interrupted") return false;
  return (
    finishReason === "stop" ||
    finishReason === "tool-calls" ||
    toolCalls.every((call) => call.providerExecuted || call.invalid)
  );
}
