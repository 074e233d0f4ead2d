"""Replace secrets in text, in JSON and in rows. Only a run that redacts imports this."""

from spanloom.redaction.rows import redact_conversation, redact_rejection
from spanloom.redaction.text import Redactor

__all__ = ["Redactor", "redact_conversation", "redact_rejection"]
