"""The names of the free-form slots that carry what a format has no typed home for.

The `evaluatorq.*` and `atif_*` names match evaluatorq's, which lets either tool read the other's output.
"""

from typing import Final

# AtifTrajectory.extra
TRACE_ID: Final = "trace_id"
KIND: Final = "kind"  # On an embedded trajectory: "subagent" or "side".

# AtifStep.extra
ANCESTRY: Final = "ancestry"  # {function_id, function_name, parent_id, parent_name}: the span behind the step.
INVOCATION: Final = "invocation"  # {status, start_timestamp, end_timestamp}, in seconds since the epoch.
FINISH_REASONS: Final = "finish_reasons"
ERROR_TYPE: Final = "error_type"
ERROR: Final = "error"  # {code, message}
STATUS: Final = "status"  # A Response's status, when it is not "completed". On a result: its tool span's status.
INCOMPLETE_DETAILS: Final = "incomplete_details"
RETRIED: Final = "retried"  # On a failed step: whether a later call took its place.
RESPONSE_ID: Final = "response_id"
REQUESTED_MODEL: Final = "requested_model"
SETTINGS: Final = "settings"  # Request settings, and the caller's `metadata`, under the names of `Response` fields.
PREVIOUS_RESPONSE_ID: Final = "previous_response_id"  # Among the settings.
ORIGINAL_ROLE: Final = "original_role"
REFUSAL: Final = "refusal"  # True when the step's message is a refusal.
EMPTY_MESSAGE: Final = "empty_message"  # True when the model answered with an empty message, rather than with nothing.
NON_TEXT_PARTS: Final = "non_text_parts"  # OTel parts that ATIF has no part for.
ENCRYPTED_REASONING: Final = "encrypted_reasoning"
FC_ITEM_IDS: Final = "fc_item_ids"  # Call id to the `fc_` id of its item.
CONTEXT_MANAGEMENT: Final = "context_management"
COMPACTION: Final = "evaluatorq.compaction"
RESPONSES_TOOLS: Final = "evaluatorq.responses_tools"
OUTPUT_ITEMS: Final = "evaluatorq.responses_output_items"  # Custom, MCP and built-in calls.
LEADING_ITEMS: Final = "leading_output_items"  # How many of those came before the step's text and function calls.
RESULT_ITEMS: Final = "evaluatorq.responses_result_items"  # Their results.
RESULT_ORDER: Final = "evaluatorq.responses_result_order"  # [{type: "function" | "custom", index}]

# AtifToolCall.extra
RAW_ARGUMENTS: Final = "evaluatorq.raw_arguments"  # The model's own text, where `arguments` would not give it back.

# AtifObservationResult.extra
ORPHAN_CALL_ID: Final = "orphan_call_id"  # Present, if only as null, on a tool result whose call is absent.
START_TIMESTAMP: Final = "start_timestamp"
END_TIMESTAMP: Final = "end_timestamp"

# AtifMetrics.extra
REASONING_TOKENS: Final = "reasoning_tokens"
TOTAL_TOKENS: Final = "total_tokens"
CACHE_WRITE_TOKENS: Final = "cache_write_tokens"

# Response.metadata
UNSET_USAGE: Final = "atif_unset_usage"  # Comma-separated ATIF names of the counts that were written as 0.
UNSET_SETTINGS: Final = "atif_unset_settings"  # Comma-separated names of the fields that hold placeholders.
META_ERROR_TYPE: Final = "atif_error_type"  # Empty when the failed call had none.
META_FINISH_REASONS: Final = "atif_finish_reasons"  # A JSON list.
META_RETRIED: Final = "atif_retried"  # "true" or "false".

# Span attributes. The values of the first six are JSON text.
STEP_EXTRA: Final = "evaluatorq.atif.step.extra"
TRAJECTORY_EXTRA: Final = "evaluatorq.atif.trajectory.extra"
FINAL_METRICS: Final = "evaluatorq.atif.final_metrics"
TOOL_CALL_EXTRA: Final = "evaluatorq.atif.tool_call.extra"
RESULT_EXTRA: Final = "evaluatorq.atif.result.extra"
ADDITIONAL_RESULTS: Final = "evaluatorq.atif.additional_results"
SUBAGENT_RESULT_OFFSET: Final = "evaluatorq.atif.subagent_result_offset"
SUBAGENT_TRAJECTORY_ID: Final = "evaluatorq.atif.subagent_source_trajectory_id"
CALL_ORDINAL: Final = "spanloom.call_ordinal"  # A chat span's place among its agent's, which times cannot always give.
# On a tool span, that of the chat span that made the call.
INPUT_LOSSES: Final = "spanloom.input_losses"  # In OTLP, what was lost when the span was first read: [{code, count}].
OUTPUT_LOSSES: Final = "spanloom.output_losses"
ORIGINAL_TRACE_ID: Final = "spanloom.trace_id"  # In OTLP, ids that it cannot hold and that were hashed.
ORIGINAL_SPAN_ID: Final = "spanloom.span_id"
ORIGINAL_PARENT_ID: Final = "spanloom.parent_span_id"

SPAN_ATTRIBUTES: Final = (
    *(STEP_EXTRA, TRAJECTORY_EXTRA, FINAL_METRICS, TOOL_CALL_EXTRA, RESULT_EXTRA, ADDITIONAL_RESULTS),
    *(SUBAGENT_RESULT_OFFSET, SUBAGENT_TRAJECTORY_ID, CALL_ORDINAL, INPUT_LOSSES, OUTPUT_LOSSES),
)
"""The span attributes that conversion reads back."""
