"""Scores that come in files of their own: reading them, and bringing each to its trace."""
