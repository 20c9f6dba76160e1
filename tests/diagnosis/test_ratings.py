import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import drise_lit as dl
from drise_lit.diagnosis import analyse_ratings, read_ratings

HEADER = "format_version,kit,rater,pair,left,answer\n"
ROWS = "1,kit-1,Zoë,pair-001,A,2\n1,kit-1,Zoë,pair-002,A,-1\n1,kit-1,Zoë,pair-003,B,1\n"


@pytest.fixture
def key_path(tmp_path):
    pairs = {
        "pair-001": {"stronger": "A"},
        "pair-002": {"stronger": "B"},
        "pair-003": {"stronger": "A"},
    }
    path = tmp_path / "key.json"
    path.write_text(json.dumps({"format_version": 1, "kit": "kit-1", "pairs": pairs}))
    return path


@pytest.mark.parametrize(
    "csv_text",
    [
        pytest.param(HEADER + ROWS, id="unmodified"),
        pytest.param(
            "\ufeff" + (HEADER + ROWS).replace(",", ";").replace("\n", "\r\n"), id="semicolons"
        ),
        pytest.param(
            "Class of Monday;;\n\n"
            + (HEADER.upper() + ROWS).replace(",", ";").replace(";2\n", ";2,00\n")
            + ";;;;;\n",
            id="title row",
        ),
        pytest.param((HEADER + ROWS.lower() + HEADER + ROWS).replace(",", "\t"), id="pasted twice"),
        pytest.param(
            '"' + (HEADER + ROWS).replace(",", '","').replace("\n", '"\n"')[:-1], id="quoted"
        ),
    ],
)
def test_read_ratings_unblinds_every_csv_dialect(tmp_path, key_path, csv_text):
    for file_name in ("a.csv", "copy of a.CSV"):
        (tmp_path / file_name).write_bytes(csv_text.encode())
    ratings = read_ratings(tmp_path, key_path)
    assert ratings["preference"].tolist() == [2, 1, -1]
    assert set(ratings["rater"]) == {"zoë"}


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("1,kit-1,Zoë,pair-001,A,3\n", "Line 2: the answer"),
        ("1,kit-1,Zoë,pair-001,A,\n", "Line 2: the answer"),
        ("1,kit-2,Zoë,pair-001,A,1\n", "kit-2"),
        ("1,kit-1,Zoë,pair-009,A,1\n", "pair-009"),
        ("2,kit-1,Zoë,pair-001,A,1\n", "format_version"),
        (ROWS + "1,kit-1,simulated 3,pair-001,A,1\n", "both simulated and real raters"),
        (ROWS + "1,kit-1,Zoë,pair-001,A,1\n", "two answers for pair-001"),
        ("", "no answers"),
    ],
)
def test_read_ratings_rejects_invalid_answers(tmp_path, key_path, rows, expected_message):
    (tmp_path / "a.csv").write_text(HEADER + rows, encoding="utf-8")
    with pytest.raises(dl.InputError, match=expected_message):
        read_ratings([tmp_path / "a.csv"], key_path)


def test_read_ratings_rejects_workbook_in_directory(tmp_path, key_path):
    (tmp_path / "a.csv").write_text(HEADER + ROWS, encoding="utf-8")
    (tmp_path / "b.xlsx").write_bytes(b"PK\x03\x04\x14\x00\xff")
    with pytest.raises(dl.InputError, match="b.xlsx.*Save a workbook as CSV"):
        read_ratings(tmp_path, key_path)


@pytest.mark.parametrize("cluster_column", ["rater", "pair"])
def test_repeated_answers_do_not_narrow_interval(cluster_column):
    """If each of ten raters, or pairs, always has the same answer, there are ten observations."""
    signs = np.array([1] * 6 + [-1] * 4)
    ratings = pd.DataFrame(product(range(10), range(10)), columns=["rater", "pair"])
    ratings["preference"] = 2 * signs[ratings[cluster_column]]
    actual = analyse_ratings(ratings)
    expected_interval = stats.ttest_1samp(signs, 0).confidence_interval()
    assert actual["share"].tolist() == pytest.approx([0.6, 0, 0.4, 0.2])
    assert actual.loc["lead", ["low", "high"]].tolist() == pytest.approx(list(expected_interval))


def test_single_rater_gives_fractions_without_interval():
    actual = analyse_ratings(pd.DataFrame({"rater": "a", "pair": [1, 2], "preference": [1, 0]}))
    assert actual.loc["stronger", "share"] == 0.5
    assert actual["low"].isna().all()
