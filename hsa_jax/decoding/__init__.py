"""Search over any `Decoder`."""
