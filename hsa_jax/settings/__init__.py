"""Loading, reading and checking a config."""
