export { type Agent, createAgent } from "./agent.ts";
export type { AgentStream, AgentStreamPart } from "./agent-stream.ts";
export { type MeterMiddlewareOptions, meterMiddleware } from "./middleware.ts";
export type { AgentPrompt, Approvals } from "./opening.ts";
export type { AgentOptions, AgentRunOptions, AsToolOptions } from "./options.ts";
export type { AgentResult, PendingToolCall } from "./result.ts";
