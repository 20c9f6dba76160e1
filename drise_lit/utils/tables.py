"""Normalizing, parsing and validating the cells of a text table.

A column is a `pandas.Series` whose index holds line numbers, as `table_reader` returns it.
"""

import re
import unicodedata

import pandas as pd

from drise_lit.errors import InputError

MISSING_VALUE_TOKENS = [
    "",
    ".",
    "-",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "-1.#ind",
    "-1.#inf",
]
BOOLEAN_TOKENS = {"true": "1", "yes": "1", "valid": "1", "false": "0", "no": "0", "invalid": "0"}
_MAX_INSPECTED_NUMBER_COUNT = 10_000


def normalize_text(text: str) -> str:
    """Normalize text for comparison.

    Args:
        text: A cell or a name.

    Returns:
        The text in the Unicode normal form NFKC, without leading or trailing whitespace.
    """
    return unicodedata.normalize("NFKC", text).strip()


def split_column_name(name: str) -> list[str]:
    """Split a column name at spaces, punctuation and camel-case boundaries.

    Args:
        name: The name as it is written in the header.

    Returns:
        The words, in lower case and with `u` for the prefix micro.
    """
    name = re.sub(r"\(\d{4}[/-].*\)", "", name)  # Gazepoint writes TIME(2019/05/01 10:30:00.000)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize_text(name))
    return re.findall(r"[^\W_]+", name.casefold().replace("μ", "u"))


def normalize_column_name(name: str) -> str:
    """Normalize a column name for comparison.

    Args:
        name: The name as it is written in the header.

    Returns:
        The name in lower case, without spaces or punctuation.
    """
    return "".join(split_column_name(name))


def parse_numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Parse a column as numbers, accepting decimal commas and `BOOLEAN_TOKENS`.

    Args:
        cells: The column, as text or numbers.

    Returns:
        The values as floats, with NaN for missing and invalid cells; and the invalid cells, which
        are neither a number nor one of `MISSING_VALUE_TOKENS`.
    """
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float), cells.iloc[:0]
    tokens = cells.dropna().astype(str).str.strip().str.lower()
    tokens = tokens.replace(BOOLEAN_TOKENS)
    tokens = tokens.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    values = pd.to_numeric(tokens, errors="coerce").astype(float)
    is_invalid = values.isna() & ~tokens.isin(MISSING_VALUE_TOKENS)
    invalid_cells = cells[tokens.index[is_invalid]]
    return values.reindex(cells.index), invalid_cells


def reject_thousands_separators(cells: pd.Series, upper_bound: int = 10_000) -> None:
    """Reject a column in which a comma or a point could be a thousands separator.

    The cells `1,300` and `1.300` are ambiguous, unless another cell of the column shows that the
    character is a decimal separator.

    Args:
        cells: The column, as text or numbers.
        upper_bound: A power of ten that no plausible value reaches. If it is 10,000, then
            `512.345` cannot mean 512,345 and is not ambiguous.

    Raises:
        InputError: If all cells that have a comma, or all that have a point, are ambiguous.
    """
    if pd.api.types.is_numeric_dtype(cells):
        non_integers = cells[cells % 1 > 0].head(_MAX_INSPECTED_NUMBER_COUNT)
        cells = non_integers.map("{:.3f}".format)
    tokens = cells.dropna().astype(str).str.strip()
    max_leading_digit_count = len(str(upper_bound // 1000)) - 1
    ambiguous_pattern = rf"-?(?!0)\d{{1,{max_leading_digit_count}}}[,.]\d{{3}}"
    for separator in ",.":
        candidates = tokens[tokens.str.contains(rf"\d[{separator}]\d")]
        if not candidates.empty and candidates.str.fullmatch(ambiguous_pattern).all():
            raise InputError(
                f"Line {candidates.index[0]}: {candidates.iloc[0]} in column {cells.name} may "
                "have a thousands separator. Save the numbers without one, or with a number of "
                "decimals other than three."
            )


def reject_invalid_rows(is_invalid: pd.Series, reason: str, cells: pd.Series | None = None) -> None:
    """Reject a table that has an invalid row.

    Args:
        is_invalid: For each row, whether it is invalid.
        reason: The requirement that is violated, in lower case and without a final full stop.
        cells: The checked column as text, if the message should quote the invalid cell.

    Raises:
        InputError: If any row is invalid. The message gives the line number of the first one.
    """
    if not is_invalid.any():
        return
    line_number = is_invalid.idxmax()
    if cells is not None:
        reason = f"{reason}; got {cells[line_number]!r}"
    raise InputError(f"Line {line_number}: {reason}.")
