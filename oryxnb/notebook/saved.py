"""The picture that is saved with the notebook, in the output before a widget, which hides it."""

from __future__ import annotations

import uuid
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle


def static(*names: str) -> str:
    return "\n".join(files("oryxnb.notebook").joinpath("static", name).read_text("utf-8") for name in names)


class WidgetWithPicture(anywidget.AnyWidget):
    """A page that has been reloaded ignores updates to older displays, so `shared.js` writes them too."""

    still = traitlets.Unicode().tag(sync=True)  # the picture's CSS class
    picture: Any = traitlets.Dict().tag(sync=True)  # its mime bundle

    def __init__(self, **traits: Any) -> None:
        super().__init__(still=f"oryx-{uuid.uuid4().hex[:12]}", **traits)
        self._handle, self._displayed = DisplayHandle(), None

    def display_picture(self) -> None:
        self._displayed = self.picture
        self._handle.display(self.picture, raw=True)

    def update_display(self) -> None:
        """For nbconvert and other front ends, which need only the picture at the end of a run."""
        if self._displayed not in (None, self.picture):
            self._displayed = self.picture
            self._handle.update(self.picture, raw=True)
