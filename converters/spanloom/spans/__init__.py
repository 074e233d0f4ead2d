"""From the bytes of a dump to normalised spans."""
