"""The check that prevents a resumed study or training run from mixing incompatible results.

An output directory's manifest lists every input that its results depend on. A run can only be
resumed with the same inputs.
"""

from collections.abc import Mapping

from drise_lit.errors import InputError


def check_manifest_matches(
    description: str,
    stored_manifest: Mapping[str, object],
    current_manifest: Mapping[str, object],
    alternative: str,
) -> None:
    """Check that each entry of the current manifest equals the stored entry.

    A key that is missing from `stored_manifest` is skipped, because older releases wrote fewer.

    Args:
        description: The start of the error message, such as `results holds a study`.
        stored_manifest: The manifest in the output directory.
        current_manifest: The manifest of the run that is about to start.
        alternative: What the user can change instead of the settings, such as `directory`.

    Raises:
        InputError: If any entry differs. The message gives the stored and the current value.
    """
    differences = []
    for key, current_value in current_manifest.items():
        stored_value = stored_manifest.get(key, current_value)
        if stored_value != current_value:
            differences.append(f"{key}={stored_value}, not {current_value}")
    if differences:
        raise InputError(
            f"{description} with {'; '.join(differences)}. "
            f"Use the same settings, or another {alternative}."
        )
