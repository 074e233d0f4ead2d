"""Check each finished conversation against everything else in its trace, so that `ok` is something a row earns.

The audit must catch the producers that no dialect knows. So it goes by the shape of texts and by the words in
attribute names, and asks no dialect.
"""

from spanloom.audit.calls import CallAudit
from spanloom.audit.leftovers import audit_leftovers, explain_refusal
from spanloom.audit.lost_calls import audit_lost_calls
from spanloom.audit.texts import audit_texts

__all__ = ["CallAudit", "audit_leftovers", "audit_lost_calls", "audit_texts", "explain_refusal"]
