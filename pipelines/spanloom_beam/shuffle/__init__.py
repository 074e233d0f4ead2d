"""The second stage: bring the records of each trace together."""
