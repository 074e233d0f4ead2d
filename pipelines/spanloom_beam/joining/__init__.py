"""The shuffles after conversion, which carry the posts of `spanloom.joining` from stage to stage."""
