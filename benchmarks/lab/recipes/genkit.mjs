// Genkit, whose every action is a span.
import { openAI } from "@genkit-ai/compat-oai/openai";
import { googleAI } from "@genkit-ai/google-genai";
import { genkit } from "genkit";
import { disableGenkitOTelInitialization } from "genkit/tracing";
import { actions, call, exportSpans, names, run, script, url } from "./kit.mjs";

disableGenkitOTelInitialization();
exportSpans();
const ai = genkit({ plugins: [openAI(), googleAI({ baseUrl: url })] });
const models = { chat: openAI.model(names.chat), gemini: googleAI.model(names.gemini) };
// A tool that throws would end the run.
const actionOf = (name) => (name === "reserve" ? (input) => call(name, input) : actions[name]);
const tools = script.tools.map(({ name, description, parameters }) =>
  ai.defineTool({ name, description, inputJsonSchema: parameters }, actionOf(name)),
);
const messages = script.earlier.map(({ role, content }) => ({
  role: role === "user" ? role : "model",
  content: [{ text: content }],
}));

await run(({ api, scenario }) => {
  const request = { model: models[api], system: script.system, messages, prompt: script.question, tools };
  return scenario === "stream" ? ai.generateStream(request).response : ai.generate(request);
});
