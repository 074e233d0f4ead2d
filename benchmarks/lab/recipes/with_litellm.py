"""LiteLLM's `otel` callback. Its calls are logged on the event loop, so they are made there."""

import asyncio
import time
from threading import Thread

import clients
import kit
import litellm
from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

loop = asyncio.new_event_loop()
Thread(target=loop.run_forever, daemon=True).start()


async def complete(**options):
    reply = await litellm.acompletion(**options)
    return [chunk async for chunk in reply] if options.get("stream") else reply


def create(**options):
    return asyncio.run_coroutine_threadsafe(complete(**options), loop).result()


def converse(api, scenario):
    clients.chat_loop(create, f"{api}/{kit.MODELS[api]}", scenario == "stream")
    # The callback runs after the call has returned.
    asyncio.run_coroutine_threadsafe(GLOBAL_LOGGING_WORKER.flush(), loop).result()
    time.sleep(1)


kit.export()
litellm.callbacks = ["otel"]
kit.run(converse)
