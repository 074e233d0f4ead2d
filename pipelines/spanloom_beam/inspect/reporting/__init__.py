"""`spanloom report`: a run added up in one pass, and set out as one HTML page."""
