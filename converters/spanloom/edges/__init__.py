"""Conversions between neighbouring formats, one module per direction."""
