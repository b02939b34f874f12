import { answerTo } from "../../test/support/answers.js";

export const CHAT = "https://api.openai.com/v1/chat/completions";

/** A fetch that answers at once, with the least that a response can be, so that the meter is all that is timed. */
export function instantProvider() {
  const answers = new Map();
  const headers = new Headers({ "content-type": "application/json" });
  let count = 0;
  return async (_url, { body }) => {
    const model = /"model":"([^"]+)"/.exec(body)[1];
    if (!answers.has(model)) {
      answers.set(
        model,
        JSON.stringify(answerTo(CHAT, { model }, { id: "ID", input: 1200, cached: 400 }).body).split("ID"),
      );
    }
    const chunks = [Buffer.from(answers.get(model).join(`chatcmpl-${count++}`))];
    const read = async () => ({ done: chunks.length === 0, value: chunks.pop() });
    return { ok: true, status: 200, statusText: "OK", headers, body: { getReader: () => ({ read }) } };
  };
}

export function callOf(model = "gpt-4o") {
  const init = {
    method: "POST",
    body: JSON.stringify({ model, max_tokens: 500, messages: [{ role: "user", content: "Hello" }] }),
  };
  return async (fetch) => {
    const response = await fetch(CHAT, init);
    if (!response.ok) throw new Error(await response.text());
  };
}
