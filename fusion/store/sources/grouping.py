"""The one rule that tells which samples show the same thing, and so share a part of a split."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fusion.io.console import note
from fusion.store.dataset import Dataset, some
from registry import FusionError

GROUP = "{group}"
INDEPENDENT = "none"
LEAST_GROUPS = 3

_GAP = "[-_ ./]"
_COPY = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.\w+$", re.IGNORECASE)
_SIDES = "(top|bottom|bot|front|back|rear)([-_ ]?side)?|side[-_ ]?[ab12]"
_AGAIN = "re[-_]?scan(ned)?|retake|repeat|redo|copy"
_COUNTED = "scan|take|rep|shot|crop|tile|patch|aug|rot"
_END = f"(?={_GAP}|$)"
_WORDS = re.compile(
    rf"{_GAP}+({_SIDES}|({_AGAIN})[-_ ]?\d*)(?=\d*({_GAP}|$))|^({_SIDES}){_GAP}+", re.IGNORECASE
)
_NUMBERED = re.compile(
    rf"{_GAP}+(({_SIDES})[-_ ]?\d+$|({_SIDES})\d+{_END}|({_COUNTED})([-_ ]?\d+)+{_END})",
    re.IGNORECASE,
)


def uncopied(name: str) -> str:
    """A picture's `name` without the ending that Roboflow gives each copy."""
    return _COPY.sub("", name)


def by_name(names: Sequence[str]) -> list[str]:
    """Each of the `names` without its words for a side, a rescan or a crop.

    The number in `a17_scan2` counts rescans, but the one in `pcb_scan2` may count boards. It is
    dropped only if enough groups remain.
    """
    plain = [uncopied(name) for name in names]
    unnumbered = [_WORDS.sub("", _NUMBERED.sub("", name)) for name in plain]
    if len(set(unnumbered)) >= LEAST_GROUPS:
        return unnumbered
    return [_WORDS.sub("", name) for name in plain]


def grouped(dataset: Dataset, group_by: str | None, given: Mapping[str, str]) -> Dataset:
    """The dataset with each sample in its group.

    Args:
        dataset: Its samples' `group` is the name to go by, as a rule their id.
        group_by: The user's pattern such as `{group}_*`, or `none`. None goes by `by_name`.
        given: The groups that the user has listed, by id. Other samples of a group's name join it.
    """
    names = [board.group for board in dataset.boards]
    if group_by is None:
        names = by_name(names)
        for name, count in Counter(names).most_common(1):
            if count > 1:
                note(f"By name, the samples are {len(set(names))} groups. {name} has {count}.")
    else:
        ids = [board.id for board in dataset.boards]
        names = ids if group_by.lower() == INDEPENDENT else _by_pattern(ids, group_by)

    pairs = list(zip(dataset.boards, names, strict=True))
    joined = {name: given[board.id] for board, name in pairs if board.id in given}
    boards = (replace(b, group=given.get(b.id) or joined.get(name, name)) for b, name in pairs)
    return replace(dataset, boards=tuple(boards))


def _by_pattern(ids: Sequence[str], pattern: str) -> list[str]:
    if pattern.count(GROUP) != 1 or pattern.count("*") > 4:
        raise FusionError(
            f"The pattern to group by is {pattern!r}. Give one with {GROUP} once and at most four "
            f"*, such as '{GROUP}_*' for a17_3.png, or `{INDEPENDENT}` for independent samples."
        )
    text = re.escape(pattern).replace(r"\*", ".*?").replace(re.escape(GROUP), "(.+?)")
    expression = re.compile(text)
    matches = {one: expression.fullmatch(one.rpartition("/")[2]) for one in ids}
    if strays := [one for one, match in matches.items() if not match]:
        raise FusionError(
            f"The pattern {pattern!r} does not match {some(strays)}. "
            "It has to match each whole name, without the suffix."
        )
    return [match[1] for match in matches.values() if match]
