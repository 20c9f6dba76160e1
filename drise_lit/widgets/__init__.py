"""Widgets for JupyterLab. They need the `book` extra."""

from drise_lit.errors import UnavailableError

try:
    from drise_lit.widgets.explorer.api import explore
    from drise_lit.widgets.explorer.widget import Explorer
    from drise_lit.widgets.forms.reveal import Revealer
    from drise_lit.widgets.forms.trust import TrustRater
    from drise_lit.widgets.marker import MarkerMover
    from drise_lit.widgets.picker import Picker
    from drise_lit.widgets.playground import Playground
except ModuleNotFoundError as error:
    raise UnavailableError(
        f'The widgets need {error.name}. Run pip install ".[book]" in the project.'
    ) from None

__all__ = ["Explorer", "MarkerMover", "Picker", "Playground", "Revealer", "TrustRater", "explore"]
