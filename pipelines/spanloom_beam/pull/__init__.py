"""`spanloom pull`: saving a day of traces from Orq's API as a dump that `convert` reads."""
