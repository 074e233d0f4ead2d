// A tracer around the providers' own SDKs, or around LangChain.js: `clients.mjs TRACER [langchain]`.
import * as anthropic from "@anthropic-ai/sdk";
import * as callbacks from "@langchain/core/callbacks/manager";
import OpenAI from "openai";
import { call, exportSpans, inRequestSpan, names, processor, run, script, turns, url } from "./kit.mjs";

const [tracer, framework] = process.argv.slice(2);
let [openai, claude, config] = [() => new OpenAI(), () => new anthropic.Anthropic(), {}];

if (tracer === "sentry") {
  const Sentry = await import("@sentry/node");
  const dsn = `${url.replace("//", "//dummy@")}/1`;
  Sentry.init({ dsn, tracesSampleRate: 1, defaultIntegrations: false, openTelemetrySpanProcessors: [processor] });
  const content = { recordInputs: true, recordOutputs: true };
  openai = () => Sentry.instrumentOpenAiClient(new OpenAI(), content);
  claude = () => Sentry.instrumentAnthropicAiClient(new anthropic.Anthropic(), content);
} else {
  exportSpans();
}
if (tracer === "langfuse") {
  const { observeOpenAI } = await import("@langfuse/openai");
  openai = () => observeOpenAI(new OpenAI());
  config = { callbacks: [new (await import("@langfuse/langchain")).CallbackHandler()] };
} else if (tracer.startsWith("@") && framework) {
  new (await import(`${tracer}-langchain`)).LangChainInstrumentation().manuallyInstrument(
    tracer.startsWith("@traceloop") ? { callbackManagerModule: callbacks } : callbacks,
  );
} else if (tracer.startsWith("@")) {
  new (await import(`${tracer}-openai`)).OpenAIInstrumentation().manuallyInstrument(OpenAI);
  new (await import(`${tracer}-anthropic`)).AnthropicInstrumentation().manuallyInstrument(anthropic);
}

async function chat(stream) {
  const messages = [{ role: "system", content: script.system }, ...turns];
  const tools = script.tools.map((each) => ({ type: "function", function: each }));
  for (const completions = openai().chat.completions; ; ) {
    const request = { model: names.chat, messages: [...messages], tools };
    const reply = stream
      ? await joined(await completions.create({ ...request, stream, stream_options: { include_usage: true } }))
      : (await completions.create(request)).choices[0].message;
    if (!reply.tool_calls?.length) return;
    messages.push(reply);
    for (const { id, function: used } of reply.tool_calls) {
      messages.push({ role: "tool", tool_call_id: id, content: await call(used.name, JSON.parse(used.arguments)) });
    }
  }
}

async function joined(chunks) {
  const reply = { role: "assistant", content: "", tool_calls: [] };
  for await (const { choices } of chunks) {
    reply.content += choices[0]?.delta.content ?? "";
    for (const { index, id, function: used } of choices[0]?.delta.tool_calls ?? []) {
      reply.tool_calls[index] ??= { id, type: "function", function: { name: used.name, arguments: "" } };
      reply.tool_calls[index].function.arguments += used.arguments;
    }
  }
  return reply;
}

async function responses(stream) {
  const [input, tools] = [[...turns], script.tools.map((each) => ({ type: "function", ...each }))];
  for (const client = openai(); ; ) {
    const request = { model: names.responses, instructions: script.system, input: [...input], tools, stream };
    let reply = await client.responses.create(request);
    if (stream) for await (const event of reply) reply = event.response;
    const calls = reply.output.filter((item) => item.type === "function_call");
    if (!calls.length) return;
    input.push(...reply.output);
    for (const { call_id, name, arguments: text } of calls) {
      input.push({ type: "function_call_output", call_id, output: await call(name, JSON.parse(text)) });
    }
  }
}

async function messages(stream) {
  const history = [...turns];
  const tools = script.tools.map(({ parameters, ...rest }) => ({ ...rest, input_schema: parameters }));
  for (const client = claude(); ; ) {
    const request = { model: names.anthropic, max_tokens: 2048, system: script.system, messages: [...history], tools };
    const { content } = await (stream ? client.messages.stream(request).finalMessage() : client.messages.create(request));
    const results = [];
    for (const { id, name, input } of content.filter((block) => block.type === "tool_use")) {
      results.push({ type: "tool_result", tool_use_id: id, content: await call(name, input) });
    }
    if (!results.length) return;
    history.push({ role: "assistant", content }, { role: "user", content: results });
  }
}

async function langchain(api, stream) {
  const { createAgent, tool } = await import("langchain");
  const tools = script.tools.map(({ name, description, parameters }) =>
    tool((input) => call(name, input), { name, description, schema: parameters }),
  );
  const model =
    api === "anthropic"
      ? new (await import("@langchain/anthropic")).ChatAnthropic({ model: names[api] })
      : new (await import("@langchain/openai")).ChatOpenAI({ model: names[api], useResponsesApi: api === "responses" });
  const agent = createAgent({ model, tools, systemPrompt: script.system });
  const options = { ...config, streamMode: stream ? "messages" : "values" };
  for await (const _ of await agent.stream({ messages: turns }, options));
}

await run(
  inRequestSpan(({ api, scenario }) => {
    const stream = scenario === "stream";
    return framework ? langchain(api, stream) : { chat, responses, anthropic: messages }[api](stream);
  }),
);
