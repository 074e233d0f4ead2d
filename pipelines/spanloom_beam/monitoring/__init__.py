"""What an operator sees of a running job: logs, progress bars and Beam counters."""
