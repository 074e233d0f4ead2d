"""One file for each family of producers. `docs/architecture.md` says how to add one."""

from spanloom.spans.dialects import (
    adk,
    anthropic,
    claude_code,
    evaluations,
    genai,
    langfuse,
    langsmith,
    litellm,
    logfire,
    mastra,
    mlflow,
    openinference,
    openllmetry,
    orq,
    orq_evaluations,
    plain,
    strands,
    vercel,
)

DIALECTS = (
    genai.DIALECT,
    orq.DIALECT,
    claude_code.DIALECT,
    litellm.DIALECT,
    openinference.DIALECT,
    openllmetry.DIALECT,
    langsmith.DIALECT,
    langfuse.DIALECT,
    mlflow.DIALECT,
    logfire.DIALECT,
    vercel.DIALECT,
    mastra.DIALECT,
    adk.DIALECT,
    strands.DIALECT,
    anthropic.DIALECT,
    plain.DIALECT,
    evaluations.DIALECT,
    orq_evaluations.DIALECT,
)
"""Where a span holds its messages twice, the attributes of the earlier dialect are read."""
