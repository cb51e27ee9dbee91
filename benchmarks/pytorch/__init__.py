"""The baseline: the same arithmetic, written the way that is fastest in PyTorch."""
