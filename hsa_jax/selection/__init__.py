"""Choosing sentences from their scores."""
