"""Write docs/api.md from the docstrings of every public name.

python scripts/api_reference.py
"""

import inspect
import re
from importlib import import_module
from itertools import groupby
from pathlib import Path

PACKAGES = ("fusion", "registry", "registry.testing")
PAGE = Path(__file__).parents[1] / "docs/api.md"
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Yields):\n((?:(?: {4}.*)?(?:\n|$))+)", re.M)
ENTRY = re.compile(r"^ {4}(\S[^:\n]*): (.*(?:\n {8}.*)*)", re.M)


def public():
    """Each public class and function, under the name that users import it by."""
    for package in map(import_module, PACKAGES):
        for name in sorted(dir(package), key=str.lower):
            if not name.startswith("_") and callable(found := getattr(package, name)):
                yield f"{package.__name__}.{name}", found


def members(owner):
    """A class's own documented methods and properties."""
    for name, member in vars(owner).items() if inspect.isclass(owner) else ():
        member = getattr(member, "fget", None) or getattr(member, "func", member)
        if inspect.isfunction(member) and member.__doc__ and not name.startswith("_"):
            yield name, member, inspect.isfunction(vars(owner)[name])


def signature_of(function):
    """Without annotations, whose spelling differs between versions of Python and libraries."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return inspect.Signature()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return inspect.Signature(plain)


def markdown(docstring):
    def section(match):
        entries = [(name, " ".join(text.split())) for name, text in ENTRY.findall(match[2])]
        if match[1] in ("Returns", "Yields") or not entries:
            return f"**{match[1]}:** {' '.join(match[2].split())}\n\n"
        lines = [f"- `{name}`: {text}" for name, text in entries]
        return "\n".join([f"**{match[1]}:**", "", *lines, "", ""])

    return SECTION.sub(section, inspect.cleandoc(docstring or "")).strip()


def page():
    parts = ["# Python API", "`python scripts/api_reference.py` writes this from the docstrings."]
    # The decorators share one docstring, and so one entry.
    for docstring, alike in groupby(public(), lambda pair: pair[1].__doc__):
        named = dict(alike)
        first, found = next(iter(named.items()))
        parts.append(f"## {first if len(named) == 1 else first.split('_')[0] + '_*'}")
        parts += [
            ", ".join(f"`{name}{signature_of(found)}`" for name in named),
            markdown(docstring),
        ]
        for own, member, is_method in members(found):
            called = signature_of(member) if is_method else ""
            parts += [f"### `{own}{called}`", markdown(member.__doc__)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
