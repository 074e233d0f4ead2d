"""The Beam job, the `spanloom` command, and PTransforms for pipelines of your own."""
