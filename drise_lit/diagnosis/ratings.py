"""The answers of a trust study: one CSV file for each rater, and their analysis."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from drise_lit.diagnosis.trust import MAP_LETTERS, read_kit
from drise_lit.errors import InputError
from drise_lit.utils.files import PathLike
from drise_lit.utils.responses import ResponseFormat
from drise_lit.utils.tables import parse_numbers, reject_invalid_rows

RATING_SCALE = {
    2: "left much better",
    1: "left better",
    0: "about equal",
    -1: "right better",
    -2: "right much better",
}
MIN_VALID_VARIANCE = 1e-20  # a lower estimate is zero or negative, and gives no interval


class RatingFormat(ResponseFormat):
    """A rater's file: for each pair, the letter of the map on the left, and the answer."""

    version = 1
    directory_name = "answers"
    columns = ["pair", "left", "answer"]

    def parse_cells(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Parse and validate the text of the columns `pair`, `left` and `answer`."""
        answers = parse_numbers(cells["answer"])[0]
        reject_invalid_rows(
            ~answers.isin(RATING_SCALE), "the answer must be an integer from -2 to 2"
        )
        left_letters = cells["left"].str.upper()
        reject_invalid_rows(~left_letters.isin(MAP_LETTERS), "left must be A or B")
        pair_names = cells["pair"].str.lower()
        return cells.assign(pair=pair_names, left=left_letters, answer=answers.astype(int))


def read_ratings(files: PathLike | Iterable[PathLike], key: PathLike) -> pd.DataFrame:
    """Merge the raters' files, and unblind the answers with the kit's key.

    Args:
        files: A file or a directory of answers, or several of them. Duplicate answers, as in a
            second copy of a file, count once.
        key: The path of the kit's `key.json`.

    Returns:
        A row for each answer, with `rater`, `pair` and `preference`. The preference ranges from 2,
        if the stronger detector's map is much better, to -2.

    Raises:
        InputError: If `key` is not a kit's key, a file is invalid or belongs to another kit,
            there are no answers, or simulated raters are mixed with real ones.
    """
    kit = read_kit(key)
    if not isinstance(kit.get("pairs"), dict):
        raise InputError(
            f"key must be a kit's key.json, which is next to its class directory; got {key}."
        )
    rating_format = RatingFormat(kit["kit"])
    table = rating_format.merge_files(_list_answer_files(files, rating_format))
    if table.empty:
        raise InputError(f"There are no answers in {files}.")

    unknown_pair_rows = table[~table["pair"].isin(kit["pairs"])]
    if not unknown_pair_rows.empty:
        row = unknown_pair_rows.iloc[0]
        raise InputError(f"Rater {row['rater']!r} answered {row['pair']!r}, which is not in {key}.")
    is_simulated = table["rater"].str.match(r"simulated\b")
    if is_simulated.any() and not is_simulated.all():
        raise InputError(
            f"{files} contains both simulated and real raters. "
            "Move the files of the simulated raters to another directory."
        )

    stronger_letters = table["pair"].map(lambda pair_name: kit["pairs"][pair_name]["stronger"])
    signs = np.where(table["left"] == stronger_letters, 1, -1)
    preferences = table["answer"].astype(int) * signs
    return table.assign(preference=preferences)[["rater", "pair", "preference"]]


def analyse_ratings(ratings: pd.DataFrame) -> pd.DataFrame:
    """Estimate how often raters prefer each detector, with 95% confidence intervals.

    Answers from one rater are correlated, and so are answers about one pair, so the standard
    errors are clustered by both.

    Args:
        ratings: The columns `rater`, `pair` and `preference`, as from `read_ratings`.

    Returns:
        The columns `share`, `low` and `high`. The rows `stronger`, `equal` and `weaker` are
        fractions of the answers, and `lead` is `stronger` minus `weaker`. With fewer than two
        raters or two pairs, `low` and `high` are NaN.
    """
    signs = np.sign(ratings["preference"].to_numpy())
    outcomes_by_name = {
        "stronger": signs > 0,
        "equal": signs == 0,
        "weaker": signs < 0,
        "lead": signs,
    }
    rater_indices, _ = pd.factorize(ratings["rater"])
    pair_indices, _ = pd.factorize(ratings["pair"])
    rows = {}
    for name, outcomes in outcomes_by_name.items():
        low, high = _compute_clustered_interval(outcomes, rater_indices, pair_indices)
        min_value = -1 if name == "lead" else 0
        rows[name] = outcomes.mean(), max(low, min_value), min(high, 1)  # NaN bounds stay NaN
    return pd.DataFrame.from_dict(rows, orient="index", columns=["share", "low", "high"])


def _list_answer_files(
    files: PathLike | Iterable[PathLike], rating_format: RatingFormat
) -> list[Path]:
    """Expand the directories among `files` to the files of answers that they contain."""
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else map(Path, files)
    file_paths = []
    for path in paths:
        # A missing directory contains no answers, but a missing file must raise an error when it
        # is read. A missing path counts as a file if it has a suffix.
        if path.is_file() or (path.suffix and not path.is_dir()):
            file_paths.append(path)
        else:
            file_paths += rating_format.find_files(path)
    return file_paths


def _compute_clustered_interval(
    outcomes: np.ndarray, rater_indices: np.ndarray, pair_indices: np.ndarray
) -> tuple[float, float]:
    """Return the 95% confidence interval of the mean of `outcomes`, or NaN if it is undefined.

    With few clusters, the two-way variance can be lower than a one-way variance, or negative.
    So this returns the widest of the intervals clustered by both, by rater and by pair.
    """
    from statsmodels.regression.linear_model import OLS  # slow to import, and needed only here

    if rater_indices.max() == 0 or pair_indices.max() == 0:
        return np.nan, np.nan
    model = OLS(outcomes.astype(float), np.ones(len(outcomes)))
    clusterings = np.column_stack([rater_indices, pair_indices]), rater_indices, pair_indices
    intervals = []
    for groups in clusterings:
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
        if fit.cov_params()[0, 0] > MIN_VALID_VARIANCE:
            intervals.append(fit.conf_int()[0])
    if not intervals:
        return np.nan, np.nan
    return np.min(intervals), np.max(intervals)
