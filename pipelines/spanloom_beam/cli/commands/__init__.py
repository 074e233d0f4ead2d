"""One module per subcommand, with `add_arguments` and `run`. Heavy imports wait until `run`."""
