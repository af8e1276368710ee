"""Pages from Jinja templates, which may include this package's style sheet and macros."""

import base64
import html
from pathlib import Path

import jinja2


def template(path: Path) -> jinja2.Template:
    """A template that escapes all that it is given.

    Args:
        path: Its file.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, Path(__file__).parent]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    return environment.get_template(path.name)


def as_frame(page: Path) -> str:
    """HTML that shows a page inside a notebook.

    Args:
        page: A file that needs no other.
    """
    source = html.escape(page.read_text("utf-8"))
    return f'<iframe srcdoc="{source}" style="width: 100%; height: 800px; border: 0"></iframe>'


def _data_url(content: str | bytes, kind: str) -> str:
    raw = content.encode() if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(raw).decode()}"
