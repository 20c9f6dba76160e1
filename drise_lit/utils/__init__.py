"""General utilities that are unrelated to saliency. They can be skipped on a first reading."""
