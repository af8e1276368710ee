"""The one exception that means "the input is wrong", as opposed to a fault in the program."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable


class FusionError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""


def unknown(kind: str, name: str, known: Iterable[str]) -> FusionError:
    """The error for a name that does not exist, with the nearest one that does.

    Args:
        kind: What sort of thing was named, such as "encoder".
        name: The name that was given.
        known: The names that exist.
    """
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return FusionError(
        f"No {kind} named {name!r}.{guess} There are: {', '.join(choices) or 'none'}."
    )


def blame(error: BaseException) -> str:
    """A fault in a plug-in in one line, pointing at the last line that is not in a library."""
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
