"""Haystack's own tracing."""

import haystack_agent
import kit
from haystack import tracing
from haystack_integrations.tracing.opentelemetry import OpenTelemetryTracer
from opentelemetry import trace

kit.export()
tracing.enable_tracing(OpenTelemetryTracer(trace.get_tracer("haystack")))
kit.run(haystack_agent.converse)
