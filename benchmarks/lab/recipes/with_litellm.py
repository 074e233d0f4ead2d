"""LiteLLM's `otel` callback. Its calls are logged on the event loop, so they are made there."""

import asyncio
import time
from threading import Thread

import clients
import kit
import litellm

loop = asyncio.new_event_loop()
Thread(target=loop.run_forever, daemon=True).start()


async def complete(**options):
    reply = await litellm.acompletion(**options)
    return [chunk async for chunk in reply] if options.get("stream") else reply


def create(**options):
    return asyncio.run_coroutine_threadsafe(complete(**options), loop).result()


def converse(api, scenario):
    clients.chat_loop(create, f"{api}/{kit.MODELS[api]}", scenario == "stream")
    time.sleep(1)  # The callback runs after the call has returned.


kit.export()
litellm.callbacks = ["otel"]
kit.run(converse)
