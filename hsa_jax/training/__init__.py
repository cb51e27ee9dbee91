"""The trainer and what it stores."""
