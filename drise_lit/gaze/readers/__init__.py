"""Readers for eye trackers' file formats. The entry point is `exports.read_gaze`."""
