"""Adapters that put the models of other frameworks behind the detector protocol."""
