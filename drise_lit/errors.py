"""Exceptions for problems that the user can fix. Each message is one line that names the cause."""


class InputError(ValueError):
    """A file, a box, a label or a setting is invalid."""


class UnavailableError(OSError):
    """An external resource, such as a model file, is not on this computer and cannot be fetched."""
