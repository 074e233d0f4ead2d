from spanloom_beam.cli import run

run()
