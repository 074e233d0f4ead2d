"""The rows of a dataset: what is known of each conversation, and how each format writes it."""
