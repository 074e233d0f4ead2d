"""From a span tree to the conversations it records. `docs/reconstruction.md` describes the stages."""
