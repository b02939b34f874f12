// Invented answers in each provider's format. A reply is { input, output, cached, text, tools, cut, tier, id }:
// `tools` is a list of { name, args }, and `cut` says that the answer ended at its output cap.

const event = (data, named = false) =>
  `${named ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
const words = (text) => text.split(/(?<= )/).filter(Boolean);

function chat({ input, output, cached, text, tools, cut, tier, id, model }, request) {
  const head = { id, created: 1, model, service_tier: tier ?? "default" };
  const usage = {
    prompt_tokens: input,
    completion_tokens: output,
    total_tokens: input + output,
    prompt_tokens_details: { cached_tokens: cached },
  };
  const calls = tools.map(({ name, args = {} }, index) => ({
    index,
    id: `${id}_${index}`,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  const finish_reason = cut ? "length" : calls.length > 0 ? "tool_calls" : "stop";
  const message = { role: "assistant", content: text, ...(calls.length > 0 && { tool_calls: calls }) };
  const chunk = (fields) => event({ ...head, object: "chat.completion.chunk", usage: null, ...fields });
  const delta = (fields, reason = null) =>
    chunk({ choices: [{ index: 0, delta: fields, finish_reason: reason }] });
  return {
    body: { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage },
    events: () => [
      delta({ role: "assistant", content: "" }),
      ...words(text).map((content) => delta({ content })),
      ...calls.map((call) => delta({ tool_calls: [call] })),
      delta({}, finish_reason),
      ...(request.stream_options?.include_usage ? [chunk({ choices: [], usage })] : []),
      "data: [DONE]\n\n",
    ],
  };
}

function responses({ input, output, cached, text, tools, cut, tier, id, model, status }) {
  const part = { type: "output_text", text, annotations: [] };
  const message = {
    type: "message",
    id: `msg_${id}`,
    role: "assistant",
    status: "completed",
    content: [part],
  };
  const calls = tools.map(({ name, args = {} }, index) => ({
    type: "function_call",
    id: `fc_${id}_${index}`,
    call_id: `${id}_${index}`,
    name,
    arguments: JSON.stringify(args),
    status: "completed",
  }));
  const body = {
    id,
    object: "response",
    created_at: 1,
    model,
    status: status ?? (cut ? "incomplete" : "completed"),
    ...(status && { background: true }),
    incomplete_details: cut ? { reason: "max_output_tokens" } : null,
    service_tier: tier ?? "default",
    output: [message, ...calls],
    usage:
      input === null
        ? null
        : {
            input_tokens: input,
            input_tokens_details: { cached_tokens: cached },
            output_tokens: output,
            output_tokens_details: { reasoning_tokens: 0 },
            total_tokens: input + output,
          },
  };
  const place = { item_id: message.id, output_index: 0, content_index: 0 };
  const events = () => [
    { type: "response.created", response: { ...body, status: "in_progress", output: [], usage: null } },
    { type: "response.output_item.added", output_index: 0, item: { ...message, content: [] } },
    { type: "response.content_part.added", ...place, part: { ...part, text: "" } },
    ...words(text).map((delta) => ({ type: "response.output_text.delta", ...place, delta })),
    { type: "response.output_item.done", output_index: 0, item: message },
    ...calls.flatMap((item, index) => [
      { type: "response.output_item.added", output_index: index + 1, item: { ...item, arguments: "" } },
      { type: "response.output_item.done", output_index: index + 1, item },
    ]),
    { type: cut ? "response.incomplete" : "response.completed", response: body },
  ];
  return { body, events: () => events().map((data, n) => event({ ...data, sequence_number: n }, true)) };
}

function anthropic({ input, output, cached, written = 0, text, tools, cut, tier, region, id, model }) {
  const usage = {
    input_tokens: input - cached - written,
    cache_read_input_tokens: cached,
    cache_creation_input_tokens: written,
    output_tokens: output,
    service_tier: tier ?? "standard",
    ...(region && { inference_geo: region }),
  };
  const calls = tools.map(({ name, args = {} }, index) => ({
    type: "tool_use",
    id: `${id}_${index}`,
    name,
    input: args,
  }));
  const stop_reason = cut ? "max_tokens" : calls.length > 0 ? "tool_use" : "end_turn";
  const content = [{ type: "text", text }, ...calls];
  const body = {
    id,
    type: "message",
    role: "assistant",
    model,
    content,
    stop_reason,
    stop_sequence: null,
    usage,
  };
  const block = (index, content_block, deltas) => [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
  const events = () => [
    {
      type: "message_start",
      message: { ...body, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } },
    },
    ...block(
      0,
      { type: "text", text: "" },
      words(text).map((word) => ({ type: "text_delta", text: word })),
    ),
    ...calls.flatMap((call, index) =>
      block(index + 1, { ...call, input: {} }, [
        { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
      ]),
    ),
    { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: output } },
    { type: "message_stop" },
  ];
  return { body, events: () => events().map((data) => event(data, true)) };
}

function gemini({ input, output, cached, text, tools, cut, id, model }) {
  const answer = (parts, candidatesTokenCount, finishReason) => ({
    candidates: [{ content: { role: "model", parts }, finishReason, index: 0 }],
    usageMetadata: {
      promptTokenCount: input,
      candidatesTokenCount,
      totalTokenCount: input + candidatesTokenCount,
      ...(cached > 0 && { cachedContentTokenCount: cached }),
    },
    modelVersion: model,
    responseId: id,
  });
  const calls = tools.map(({ name, args = {} }) => ({ functionCall: { name, args } }));
  const reason = cut ? "MAX_TOKENS" : "STOP";
  return {
    body: answer([{ text }, ...calls], output, reason),
    events: () => [
      ...words(text).map((word, index) => event(answer([{ text: word }], Math.min(output, index + 1)))),
      event(answer([{ text: "" }, ...calls], output, reason)),
    ],
  };
}

let answered = 0;

/** `{ body, events() }` for a request to `url`. */
export function answerTo(url, request, reply = {}) {
  const path = new URL(url).pathname;
  const model = /models\/([^:]+):/.exec(path)?.[1] ?? request.model;
  const defaults = { input: 100, output: 50, cached: 0, text: "Here is the answer.", tools: [], model };
  const format = path.includes("/chat/")
    ? chat
    : path.includes("/responses")
      ? responses
      : path.endsWith("/messages")
        ? anthropic
        : gemini;
  return format({ ...defaults, id: `resp_${process.pid}_${++answered}`, ...reply }, request);
}
