"""Claude's Agent SDK, with no tools but the lab's. An argument names an instrumentor to put around it."""

import asyncio
import sys
from pkgutil import resolve_name

import claude_agent_sdk as sdk
import clients
import kit


def tool_of(schema):
    @sdk.tool(schema["name"], schema["description"], schema["parameters"])
    async def tool(arguments):
        value, failed = clients.call(schema["name"], arguments)
        return {"content": [{"type": "text", "text": clients.as_text(value)}], "is_error": failed}

    return tool


async def converse(api, scenario):
    options = sdk.ClaudeAgentOptions(
        model=kit.MODELS[api],
        system_prompt=kit.SYSTEM,
        tools=[],
        setting_sources=[],
        mcp_servers={"library": sdk.create_sdk_mcp_server("library", tools=list(map(tool_of, clients.SCHEMAS)))},
        allowed_tools=[f"mcp__library__{schema['name']}" for schema in clients.SCHEMAS],
        max_turns=6,
    )
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query(kit.QUESTION)
        async for _ in client.receive_response():
            pass


kit.export()
for name in sys.argv[1:]:
    resolve_name(name)().instrument()
kit.run(lambda **run: asyncio.run(converse(**run)))
