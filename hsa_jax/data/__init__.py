"""From files to batches of arrays."""
