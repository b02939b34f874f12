import type { Api } from "../api.ts";
import { CountReader, type Details } from "../counts.ts";
import { type Json, listOf, objectOf } from "../json.ts";
import { identify } from "../observation.ts";

/** Annotated pages have a higher rate. */
function pagesOf(count: number, request: Json, body?: Json): Details {
  const annotations =
    request.document_annotation_format ?? request.bbox_annotation_format ?? body?.document_annotation;
  return { input_document_pages: count, input_annotated_document_pages: annotations ? count : 0 };
}

export const mistralOcr: Api = {
  owner: "mistral",
  accepts: ({ model, document }) => typeof model === "string" && document != null,
  read(body, seen, { request }) {
    identify(seen, body.model, null);
    const read = new CountReader();
    const pages = read.required(objectOf(body.usage_info).pages_processed);
    read.report(seen, { details: pagesOf(pages, request, body) }, true);
  },
  bound({ request }) {
    const { length } = listOf(request.pages);
    return length > 0 ? { inputTokens: 0, outputCap: 0, details: pagesOf(length, request) } : null;
  },
};
