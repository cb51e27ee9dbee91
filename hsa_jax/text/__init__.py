"""Sentences and vocabularies."""
