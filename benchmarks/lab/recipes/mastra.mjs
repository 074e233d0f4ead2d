// Mastra's agents, with its OpenTelemetry exporter.
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { Observability } from "@mastra/observability";
import { OtelExporter } from "@mastra/otel-exporter";
import { z } from "zod";
import { actions, aiSdkModels, run, script, turns, url } from "./kit.mjs";

const models = await aiSdkModels();
const toolOf = ({ name, description, parameters }, execute) =>
  createTool({ id: name, description, inputSchema: z.fromJSONSchema(parameters), execute });
const tools = Object.fromEntries(script.tools.map((each) => [each.name, toolOf(each, actions[each.name])]));
let exporter;

async function converse({ api, scenario }) {
  const agentOf = (id, instructions, tools) => new Agent({ id, name: id, instructions, tools, model: models[api] });
  const inner = agentOf("archivist", script.archivist.system, { find_book: tools.find_book });
  const parameters = { type: "object", properties: { request: { type: "string" } }, required: ["request"] };
  const ask = async ({ request }, { tracingContext }) => (await inner.generate(request, { tracingContext })).text;
  const archivist = toolOf({ name: "archivist", description: "Ask the archivist.", parameters }, ask);
  const isTeam = scenario === "team";
  const desk = isTeam ? agentOf("desk", script.team.system, { archivist }) : agentOf("desk", script.system, tools);
  exporter = new OtelExporter({ provider: { custom: { endpoint: `${url}/v1/traces`, protocol: "http/json" } } });
  const observability = new Observability({ configs: { lab: { serviceName: "front-desk", exporters: [exporter] } } });
  const agent = new Mastra({ agents: { desk, inner }, observability }).getAgent("desk");
  if (scenario === "stream") return (await agent.stream(turns)).consumeStream();
  return agent.generate(isTeam ? script.team.question : turns);
}

await run(converse, () => exporter.shutdown());
