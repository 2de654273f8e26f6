"""What every public result is: a face on a record, which prints and saves."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from gposterior._core.display import Display
from gposterior._core.process import settings_kept
from gposterior._files import archive

Data = TypeVar("Data")


class Result(Generic[Data]):
    _display: ClassVar[Callable[[Any], Display]]

    def __init_subclass__(cls, display: Callable[[Any], Display] | None = None) -> None:
        if display:
            cls._display = staticmethod(display)

    def __init__(self, data: Data) -> None:
        self._data = data

    @settings_kept()
    def save(self, path: archive.FilePath) -> None:
        """Write the result to a file that `load` opens. An older file is replaced atomically.

        The file holds no model and no code. Figures that had not been asked for are computed now.
        """
        # The class's name is the kind of the file, so renaming it changes the format.
        archive.write(path, type(self).__name__, self._data)

    def __repr__(self) -> str:
        return type(self)._display(self._data).text()

    def _repr_html_(self) -> str:
        return type(self)._display(self._data).html()


def data_of(result: Result[Data]) -> Data:
    return result._data
