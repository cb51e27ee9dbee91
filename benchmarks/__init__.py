"""Speed, measured beside a tuned PyTorch version of the same arithmetic."""
