"""What a row needs other traces for: joining conversations, removing duplicates and choosing a split.

The work is five stages. Each is a plain function from posts that share a key to posts for later stages, so a caller
only has to group by key: the job does it with Beam, and `run_in_memory` with dicts.

    LINK      by a reply's content or response id   which reply does each history continue, and which are one call?
    GROUP     all links together                    which traces belong together?
    ROUTE     by trace                              send each trace to its group
    ASSEMBLE  by group                              build the tree of turns, and write its rows
    DEDUP     by a row's content                    keep one of each

The first two see only short fingerprints. A trace's content travels as a post's `bulk`, which is read in ASSEMBLE.
"""
