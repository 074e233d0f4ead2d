"""The first stage: from the inputs that a user names to records, each with its trace id."""
