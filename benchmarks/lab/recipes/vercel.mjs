// Vercel's AI SDK 4 to 7. From 7 on, the argument names the integration in @ai-sdk/otel.
import * as ai from "ai";
import { actions, aiSdkModels, call, exportSpans, run, script, turns } from "./kit.mjs";

exportSpans();
if (process.argv[2]) ai.registerTelemetry(new (await import("@ai-sdk/otel"))[process.argv[2]]());

const models = await aiSdkModels();
const isVersion4 = !ai.stepCountIs; // It names things otherwise, and a tool that throws ends its run.
const toolOf = ({ description, parameters }, execute) =>
  ai.tool({ description, [isVersion4 ? "parameters" : "inputSchema"]: ai.jsonSchema(parameters), execute });
const actionOf = (name) => (isVersion4 && name === "reserve" ? (input) => call(name, input) : actions[name]);
const tools = Object.fromEntries(script.tools.map((each) => [each.name, toolOf(each, actionOf(each.name))]));
const limit = isVersion4 ? { maxSteps: 6 } : { stopWhen: ai.stepCountIs(6) };

await run(async ({ api, scenario }) => {
  const options = { model: models[api], ...limit, experimental_telemetry: { isEnabled: true } };
  if (scenario === "team") {
    const parameters = { type: "object", properties: { request: { type: "string" } }, required: ["request"] };
    const inner = { ...options, system: script.archivist.system, tools: { find_book: tools.find_book } };
    const ask = async ({ request }) => (await ai.generateText({ ...inner, prompt: request })).text;
    const archivist = toolOf({ description: "Ask the archivist.", parameters }, ask);
    return ai.generateText({ ...options, system: script.team.system, prompt: script.team.question, tools: { archivist } });
  }
  const request = { ...options, system: script.system, messages: turns, tools };
  return scenario === "stream" ? ai.streamText(request).consumeStream() : ai.generateText(request);
});
