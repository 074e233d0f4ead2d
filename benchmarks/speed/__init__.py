"""Speed and memory beside evaluatorq. `docs/performance.md` has the method and the figures."""
