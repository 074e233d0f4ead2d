// What the JavaScript recipes share: the tools, an exporter, and the loop over the runs that the lab asks for.
import { readFileSync } from "node:fs";
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

export const url = process.env.LAB_URL;
export const script = JSON.parse(readFileSync(process.env.LAB_CONVERSATION));
export const turns = [...script.earlier, { role: "user", content: script.question }];
export const names = {
  chat: "gpt-4.1-mini",
  responses: "gpt-5-mini",
  anthropic: "claude-sonnet-4-5",
  gemini: "gemini-2.5-flash",
  bedrock: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
};
export const actions = {
  find_book: async ({ title }) => script.books[title],
  reserve: () => Promise.reject(new Error(script.failure)),
  leave_note: async () => script.noted,
};
export const processor = new BatchSpanProcessor(new OTLPTraceExporter());

export function exportSpans() {
  new NodeTracerProvider({ spanProcessors: [processor] }).register();
}

// A tool's result or failure, as text.
export async function call(name, input) {
  const value = await actions[name](input).catch((error) => `Error: ${error.message}`);
  return typeof value === "string" ? value : JSON.stringify(value);
}

export const inRequestSpan = (converse) => (run) =>
  trace.getTracer("front-desk").startActiveSpan("POST /ask", (span) => converse(run).finally(() => span.end()));

// The AI SDK's model for each API.
export async function aiSdkModels() {
  const { createAmazonBedrock } = await import("@ai-sdk/amazon-bedrock");
  const { createAnthropic } = await import("@ai-sdk/anthropic");
  const { createGoogleGenerativeAI } = await import("@ai-sdk/google");
  const { createOpenAI } = await import("@ai-sdk/openai");
  const openai = createOpenAI({ baseURL: `${url}/v1`, compatibility: "strict" });
  return {
    chat: openai.chat(names.chat),
    responses: openai.responses(names.responses),
    anthropic: createAnthropic({ baseURL: `${url}/v1` })(names.anthropic),
    gemini: createGoogleGenerativeAI({ baseURL: `${url}/v1beta`, apiKey: "dummy" })(names.gemini),
    bedrock: createAmazonBedrock({ baseURL: url })(names.bedrock),
  };
}

export async function run(converse, flush = () => processor.forceFlush()) {
  for (const each of JSON.parse(process.env.LAB_RUNS)) {
    await fetch(`${url}/begin`, { method: "POST", body: JSON.stringify(each) });
    await converse(each).catch((error) => console.error(each, error));
    await new Promise((resolve) => setTimeout(resolve, 100)); // A stream's spans end just after its last part.
    await flush();
  }
  process.exit();
}
