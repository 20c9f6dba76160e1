"""Darknet's text files: `.cfg` for the layers and `.names` for the classes."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from drise_lit.errors import InputError
from drise_lit.utils.class_names import deduplicate_names
from drise_lit.utils.files import PathLike
from drise_lit.utils.text import add_error_context, read_text

COMMENT_OR_WHITESPACE_PATTERN = re.compile(r"[#;].*|\s")


@dataclass
class Section:
    """One section of a `.cfg` file.

    Attributes:
        kind: The name in its `[kind]` header.
        location: Its file and line, for error messages.
        options: Its `key=value` lines.
    """

    kind: str
    location: str
    options: dict[str, str] = field(default_factory=dict)

    def get_numbers(self, key: str, default: float | None = None) -> list[float]:
        """Parse an option that holds comma-separated numbers.

        Args:
            key: The option's name.
            default: The single value to use if the option is absent. None makes it required.

        Returns:
            The numbers.

        Raises:
            InputError: If a required option is absent, or a value is not a number.
        """
        if key not in self.options:
            if default is None:
                raise self.create_error(f"needs {key}=")
            return [default]
        try:
            return [float(value) for value in self.options[key].rstrip(",").split(",")]
        except ValueError:
            raise self.create_error(
                f"has {key}={self.options[key]}, which is not a number"
            ) from None

    def get_number(self, key: str, default: float | None = None) -> float:
        """Parse an option that holds one number.

        Args:
            key: The option's name.
            default: The value to use if the option is absent. None makes it required.

        Returns:
            The number.

        Raises:
            InputError: If a required option is absent, or the value is not a single number.
        """
        numbers = self.get_numbers(key, default)
        if len(numbers) > 1:
            raise self.create_error(f"has {key}={self.options[key]}, where one number is expected")
        return numbers[0]

    def get_integer(self, key: str, default: int | None = None, minimum: int = 0) -> int:
        """Parse an option that holds one integer.

        Args:
            key: The option's name.
            default: The value to use if the option is absent. None makes it required.
            minimum: The smallest valid value.

        Returns:
            The integer.

        Raises:
            InputError: If a required option is absent, or the value is not a valid integer.
        """
        value = float(self.get_number(key, default))
        if not value.is_integer() or value < minimum:
            raise self.create_error(
                f"has {key}={value:g}; it must be an integer of at least {minimum}"
            )
        return int(value)

    def create_error(self, problem: str) -> InputError:
        """Create an error that names this section and its location.

        Args:
            problem: The predicate of a sentence whose subject is the section: `needs width=`.

        Returns:
            The error, for the caller to raise.
        """
        return InputError(f"{self.location}: [{self.kind}] {problem}.")


def read_cfg(path: PathLike) -> list[Section]:
    """Parse a `.cfg` file.

    Args:
        path: The file's path.

    Returns:
        Its sections, in lower case. The first is `[net]`, and each of the others is a layer.

    Raises:
        InputError: If the file cannot be read or parsed.
    """
    sections: list[Section] = []
    for line_number, line in enumerate(_read_lines(path), start=1):
        location = f"{path}, line {line_number}"
        text = COMMENT_OR_WHITESPACE_PATTERN.sub("", line).lower()
        if text.startswith("[") and text.endswith("]"):
            sections.append(Section(text[1:-1], location))
        elif "=" in text and sections:
            key, value = text.split("=", 1)
            sections[-1].options.setdefault(key, value)  # Darknet uses the first of repeated keys
        elif text:
            raise InputError(f"{location}: expected [section] or key=value; got {line!r}.")
    if not sections or sections[0].kind not in ("net", "network"):
        raise InputError(f"{path} is not a Darknet .cfg: it does not start with [net].")
    return sections


def read_class_names(path: PathLike) -> list[str]:
    """Read a `.names` file, which has one class name on each line.

    Args:
        path: The file's path.

    Returns:
        The names, without blank lines. A repeated name gets a number.

    Raises:
        InputError: If the file cannot be read.
    """
    names = [line.strip() for line in _read_lines(path)]
    return deduplicate_names(name for name in names if name)


def _read_lines(path: PathLike) -> list[str]:
    with add_error_context(Path(path)):
        return read_text(Path(path)).splitlines()
