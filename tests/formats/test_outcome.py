"""A finish reason means the same in every spelling."""

import pytest

from spanloom.formats.outcome import asks_for_tools, incomplete_reason

FOR_TOOLS = ["toolUse", "tool-calls", "ToolCalls", "<Reason.TOOL_CALLS: 3>", "tool_callsstop", "stoptool_calls"]
WHOLE = ["endTurn", "endturn", "stopSequence", "END_OF_TURN", "FINISH", "<FinishReason.STOP: 1>", "stopstop", ""]
WHOLE += ["STOPSTOPSTOP", "endTurnendTurn", "Candidate.FinishReason.STOP", "FINISH_REASON_STOP", "None", "['stop']"]
CUT = ["maxTokens", "<FinishReason.MAX_TOKENS: 2>", "lengthlength", "max_tokensmax_tokens", "MaxOutputTokens"]
UNKNOWN = ["pauseTurn", "<FinishReason.OTHER: 5>", "stoplength", "lengthstop", "stopped", "unfinished", "2"]
UNKNOWN += ["Stopped at the limit.", "MALFORMED_FUNCTION_CALL", "FINISH_REASON_UNSPECIFIED", "<Reason.OTHER: 'a.stop'>"]
UNKNOWN += ["['stop', 'length']", "[<Reason.LENGTH: 2>, <Reason.STOP: 1>]"]


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        (WHOLE + FOR_TOOLS, None),
        (CUT, "max_output_tokens"),
        (["contentFilter"], "content_filter"),
        (UNKNOWN, "unknown"),
    ],
)
def test_only_a_known_normal_end_is_whole(reasons, expected):
    assert [reason for reason in reasons if incomplete_reason({"finish_reasons": [reason]}) != expected] == []


def test_a_request_for_tools_is_known_in_every_spelling():
    assert list(filter(asks_for_tools, FOR_TOOLS + WHOLE + CUT + UNKNOWN)) == FOR_TOOLS
