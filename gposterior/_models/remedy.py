"""A change to a model that would mend a fault. Field names are keys of saved files."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from gposterior._files.registry import stored


@stored("remedy")
@dataclass(frozen=True, kw_only=True)
class Remedy:
    words: str
    """What to do, for any model. The other fields say it to a model that has a formula."""
    terms: str = ""
    """To be added to the formula of the mean."""
    scale_terms: str = ""
    """A formula for the logarithm of the errors' scale."""
    family: str = ""
    """Bambi's name of another one."""
    scale: float = 1.0
    """The errors' sd, which sets the priors of new parameters that have its units."""
    are_words_needed: bool = False
    """Whether the words say more than the code does."""


@runtime_checkable
class HasFormula(Protocol):
    def description(self) -> str:
        """Its formula and family."""

    def code_for(self, remedy: Remedy) -> str | None:
        """What a user types to get the model with that remedy. None if there is no such model."""

    def remedied(self, remedy: Remedy) -> Any:
        """That model, with this one's priors, outcome and rows."""


def quoted(column: str) -> str:
    """As a formula must have it."""
    return column if column.isidentifier() else f"`{column}`"
