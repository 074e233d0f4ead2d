// Vercel's AI SDK 5, 6 or 7. From 7 on, the argument names the integration in @ai-sdk/otel.
import { readFileSync } from "node:fs";
import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import * as ai from "ai";

const url = process.env.LAB_URL;
const script = JSON.parse(readFileSync(process.env.LAB_CONVERSATION));
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
if (process.argv[2]) ai.registerTelemetry(new (await import("@ai-sdk/otel"))[process.argv[2]]());

const models = {
  chat: createOpenAI().chat("gpt-4.1-mini"),
  responses: createOpenAI().responses("gpt-5-mini"),
  anthropic: createAnthropic({ baseURL: `${url}/v1` })("claude-sonnet-4-5"),
  gemini: createGoogleGenerativeAI({ baseURL: `${url}/v1beta`, apiKey: "dummy" })("gemini-2.5-flash"),
  bedrock: createAmazonBedrock({ baseURL: url })("us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
};
const actions = {
  find_book: ({ title }) => script.books[title],
  reserve: () => Promise.reject(new Error(script.failure)),
  leave_note: () => script.noted,
};
const toolOf = ({ description, parameters }, execute) =>
  ai.tool({ description, inputSchema: ai.jsonSchema(parameters), execute });
const tools = Object.fromEntries(script.tools.map((each) => [each.name, toolOf(each, actions[each.name])]));

async function converse({ api, scenario }) {
  const options = { model: models[api], stopWhen: ai.stepCountIs(6), experimental_telemetry: { isEnabled: true } };
  if (scenario === "team") {
    const parameters = { type: "object", properties: { request: { type: "string" } }, required: ["request"] };
    const inner = { ...options, system: script.archivist.system, tools: { find_book: tools.find_book } };
    const ask = async ({ request }) => (await ai.generateText({ ...inner, prompt: request })).text;
    const archivist = toolOf({ description: "Ask the archivist.", parameters }, ask);
    return ai.generateText({ ...options, system: script.team.system, prompt: script.team.question, tools: { archivist } });
  }
  const messages = [...script.earlier, { role: "user", content: script.question }];
  const request = { ...options, system: script.system, messages, tools };
  return scenario === "stream" ? ai.streamText(request).consumeStream() : ai.generateText(request);
}

for (const run of JSON.parse(process.env.LAB_RUNS)) {
  await fetch(`${url}/begin`, { method: "POST", body: JSON.stringify(run) });
  await converse(run).catch((error) => console.error(run, error));
  await new Promise((resolve) => setTimeout(resolve, 50)); // A stream's spans end just after its last part.
  await provider.forceFlush();
}
