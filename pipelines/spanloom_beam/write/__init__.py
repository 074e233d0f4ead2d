"""The last stage: lines into shards, and shards into a published run."""
