"""Lund2013: recordings of participants viewing photographs, labelled per sample by two coders."""

import numpy as np
import pandas as pd
from scipy.io import loadmat

from drise_lit import assets
from drise_lit.gaze.recording import Recording
from drise_lit.gaze.screen import Screen

SCREEN = Screen(px=(1024, 768), cm=(38, 30), distance_cm=67)
CODERS = ("MN", "RA")
LABELS_BY_CODE = {
    1: "fixation",
    2: "saccade",
    3: "wobble",
    4: "pursuit",
    5: "blink",
    6: "undefined",
}

_ASSET_PREFIX = "gaze/lund2013/original/"
_FIRST_CODER_SUFFIX = f"_labelled_{CODERS[0]}.mat"
_PARTICIPANT_ID_LENGTH = 4  # a trial's name starts with its participant, as in UH21_img_Rome

TRIAL_NAMES = [
    asset_name.removeprefix(_ASSET_PREFIX).removesuffix(_FIRST_CODER_SUFFIX)
    for asset_name in assets.FILES
    if asset_name.endswith(_FIRST_CODER_SUFFIX)
]
PARTICIPANTS = sorted({name[:_PARTICIPANT_ID_LENGTH] for name in TRIAL_NAMES})
# Every second participant, in alphabetical order, is held out from tuning the settings of I-VT.
TUNING_TRIALS = [name for name in TRIAL_NAMES if name[:_PARTICIPANT_ID_LENGTH] in PARTICIPANTS[::2]]
HELD_OUT = [name for name in TRIAL_NAMES if name not in TUNING_TRIALS]


def load_lund(trial: str) -> tuple[Recording, pd.DataFrame]:
    """Load one trial and its labels, downloading them if necessary.

    Args:
        trial: A name from `TUNING_TRIALS` or `HELD_OUT`.

    Returns:
        The recording, and a table with one row for each sample and the coders `MN` and `RA` as
        its columns. The label `wobble` means a post-saccadic oscillation.

    Raises:
        UnavailableError: If the files are not cached and cannot be downloaded.
    """
    labels_by_coder = {}
    for coder in CODERS:
        path = assets.fetch(f"{_ASSET_PREFIX}{trial}_labelled_{coder}.mat")
        samples = loadmat(path, simplify_cells=True)["ETdata"]["pos"]
        samples = samples[samples[:, 0] > 0]  # one file is padded with rows of zeros
        time_us, _, _, x, y, label_codes = samples.T
        labels_by_coder[coder] = pd.Series(label_codes).map(LABELS_BY_CODE)
    is_lost = (x == 0) & (y == 0)
    x, y = np.where(is_lost, np.nan, [x, y])
    return Recording(time_us / 1000, x, y, SCREEN.px), pd.DataFrame(labels_by_coder)
