import unicodedata

import pytest

from drise_lit.utils.responses import validate_participant_name


@pytest.mark.parametrize("name", ["प्रिया", "O’Neil", "José", "李"])
def test_participant_name_in_any_script_is_accepted_and_normalized(name):
    decomposed_name = unicodedata.normalize("NFD", name)
    assert validate_participant_name(f" {decomposed_name} ") == name
