"""One module per model API. Each has `read(body)`, `whole(reply, body)` and `stream(reply, body)`."""

from benchmarks.lab.apis import anthropic, bedrock, chat, gemini, responses

APIS = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini, "bedrock": bedrock}
