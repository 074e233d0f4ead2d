"""The names of the free-form slots that carry what a format has no typed home for.

The `evaluatorq.*` and `atif_*` names match evaluatorq's, which lets either tool read the other's output.
"""

# AtifTrajectory.extra
TRACE_ID = "trace_id"
KIND = "kind"  # On an embedded trajectory: "subagent" or "side".

# AtifStep.extra
ANCESTRY = "ancestry"  # {function_id, function_name, parent_id, parent_name}: the span behind the step.
INVOCATION = "invocation"  # {status, start_timestamp, end_timestamp}, in seconds since the epoch.
FINISH_REASONS = "finish_reasons"
ERROR_TYPE = "error_type"
ERROR = "error"  # {code, message}
STATUS = "status"  # A Response's status, when it is not "completed". On a result: its tool span's status.
INCOMPLETE_DETAILS = "incomplete_details"
RETRIED = "retried"  # On a failed step: whether a later call took its place.
RESPONSE_ID = "response_id"
REQUESTED_MODEL = "requested_model"
SETTINGS = "settings"  # Request settings, and the caller's `metadata`, under the names of `Response` fields.
ORIGINAL_ROLE = "original_role"
REFUSAL = "refusal"  # True when the step's message is a refusal.
EMPTY_MESSAGE = "empty_message"  # True when the model answered with an empty message, rather than with nothing.
NON_TEXT_PARTS = "non_text_parts"  # OTel parts that ATIF has no part for.
ENCRYPTED_REASONING = "encrypted_reasoning"
FC_ITEM_IDS = "fc_item_ids"  # Call id to the `fc_` id of its item.
CONTEXT_MANAGEMENT = "context_management"
COMPACTION = "evaluatorq.compaction"
RESPONSES_TOOLS = "evaluatorq.responses_tools"
OUTPUT_ITEMS = "evaluatorq.responses_output_items"  # Custom, MCP and built-in calls.
LEADING_ITEMS = "leading_output_items"  # How many of those came before the step's text and function calls.
RESULT_ITEMS = "evaluatorq.responses_result_items"  # Their results.
RESULT_ORDER = "evaluatorq.responses_result_order"  # [{type: "function" | "custom", index}]

# AtifToolCall.extra
RAW_ARGUMENTS = "evaluatorq.raw_arguments"  # The model's own text, where `arguments` would not give it back.

# AtifObservationResult.extra
ORPHAN_CALL_ID = "orphan_call_id"  # Present, if only as null, on a tool result whose call is absent.
START_TIMESTAMP = "start_timestamp"
END_TIMESTAMP = "end_timestamp"

# AtifMetrics.extra
REASONING_TOKENS = "reasoning_tokens"
TOTAL_TOKENS = "total_tokens"
CACHE_WRITE_TOKENS = "cache_write_tokens"

# Response.metadata
UNSET_USAGE = "atif_unset_usage"  # Comma-separated ATIF names of the counts that were written as 0.
UNSET_SETTINGS = "atif_unset_settings"  # Comma-separated names of the fields that hold placeholders.
META_ERROR_TYPE = "atif_error_type"  # Empty when the failed call had none.
META_FINISH_REASONS = "atif_finish_reasons"  # A JSON list.
META_RETRIED = "atif_retried"  # "true" or "false".

# Span attributes. The values of the first six are JSON text.
STEP_EXTRA = "evaluatorq.atif.step.extra"
TRAJECTORY_EXTRA = "evaluatorq.atif.trajectory.extra"
FINAL_METRICS = "evaluatorq.atif.final_metrics"
TOOL_CALL_EXTRA = "evaluatorq.atif.tool_call.extra"
RESULT_EXTRA = "evaluatorq.atif.result.extra"
ADDITIONAL_RESULTS = "evaluatorq.atif.additional_results"
SUBAGENT_RESULT_OFFSET = "evaluatorq.atif.subagent_result_offset"
SUBAGENT_TRAJECTORY_ID = "evaluatorq.atif.subagent_source_trajectory_id"
CALL_ORDINAL = "spanloom.call_ordinal"  # A chat span's place among its agent's, which times cannot always give.
# On a tool span, that of the chat span that made the call.
INPUT_LOSSES = "spanloom.input_losses"  # In OTLP, what was lost when the span was first read: [{code, count}].
OUTPUT_LOSSES = "spanloom.output_losses"
ORIGINAL_TRACE_ID = "spanloom.trace_id"  # In OTLP, ids that it cannot hold and that were hashed.
ORIGINAL_SPAN_ID = "spanloom.span_id"
ORIGINAL_PARENT_ID = "spanloom.parent_span_id"

SPAN_ATTRIBUTES = (
    *(STEP_EXTRA, TRAJECTORY_EXTRA, FINAL_METRICS, TOOL_CALL_EXTRA, RESULT_EXTRA, ADDITIONAL_RESULTS),
    *(SUBAGENT_RESULT_OFFSET, SUBAGENT_TRAJECTORY_ID, CALL_ORDINAL, INPUT_LOSSES, OUTPUT_LOSSES),
)
"""The span attributes that conversion reads back."""
