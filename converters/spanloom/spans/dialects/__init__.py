"""One file for each family of producers. `docs/architecture.md` says how to add one."""

from spanloom.spans.dialects import adk, claude_code, genai, logfire, openinference, openllmetry, orq, plain

DIALECTS = (
    genai.DIALECT,
    orq.DIALECT,
    claude_code.DIALECT,
    openinference.DIALECT,
    openllmetry.DIALECT,
    logfire.DIALECT,
    adk.DIALECT,
    plain.DIALECT,
)
"""Where a span holds its messages twice, the attributes of the earlier dialect are read."""
