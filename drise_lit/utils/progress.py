"""A progress bar for terminals and notebooks."""

import io
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

_DISPLAY_DELAY_SECONDS = 0.5


class _NotebookProgressBar(tqdm):
    """A plain-text bar that clears its output. In a saved notebook, a widget shows an error."""

    _display_handle: DisplayHandle | None = None

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        """Show `msg`, or else the bar. An empty `msg` clears the output."""
        from IPython.display import display

        text = str(self) if msg is None else msg
        mime_bundle = {"text/plain": text} if text else {}
        if self._display_handle:
            self._display_handle.update(mime_bundle, raw=True)
        elif text:
            self._display_handle = display(mime_bundle, raw=True, display_id=True)
        return True


def create_progress_bar(items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """Create a progress bar that appears after half a second and is cleared when it closes.

    The bar is hidden in logs and pipes, and if the environment variable `TQDM_DISABLE` is set.

    Args:
        items: The items to iterate over. If None, call the bar's `update` method.
        **options: Keyword arguments for `tqdm`, such as `desc` and `total`.

    Returns:
        The progress bar.
    """
    options = {"leave": False, "delay": _DISPLAY_DELAY_SECONDS, **options}
    if os.environ.get("TQDM_DISABLE"):
        return tqdm(items, disable=True, **options)
    is_notebook = type(sys.stdout).__module__ == "ipykernel.iostream"
    if is_notebook:
        return _NotebookProgressBar(items, file=io.StringIO(), ascii=False, **options)
    return tqdm(items, disable=None, **options)  # None disables it unless stderr is a terminal
