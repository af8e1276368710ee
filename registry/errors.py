"""The one exception that means "the input is wrong", as opposed to a fault in the program."""

import difflib
from collections.abc import Iterable


class FusionError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""


def unknown(kind: str, name: str, known: Iterable[str]) -> FusionError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return FusionError(
        f"No {kind} named {name!r}.{guess} There are: {', '.join(choices) or 'none'}."
    )
