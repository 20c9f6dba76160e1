"""Synthetic street scenes in which the cause of each label is known."""
