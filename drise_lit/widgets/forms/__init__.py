"""Widgets that collect answers from the participants in a class, and save them in a kit."""
