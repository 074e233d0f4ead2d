"""The models of the four formats, one module each."""
