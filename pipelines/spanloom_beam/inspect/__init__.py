"""Looking at traces and finished runs: `show`, `report`, `calibrate` and `dataset_args`."""
