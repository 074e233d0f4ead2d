"""`spanloom show`: find one trace in a dump or a run, and lay it out for a terminal."""
