"""Logfire's instrumentation of the providers' SDKs."""

import clients
import kit
import logfire

logfire.configure(send_to_logfire=False, console=False)
logfire.instrument_openai()
logfire.instrument_anthropic()
kit.run(clients.converse, root=logfire.span, flush=logfire.force_flush)
