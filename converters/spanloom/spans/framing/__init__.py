"""Cut a stream of bytes into records, in bounded memory. Damage costs only the record that it is in."""
