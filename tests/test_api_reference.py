import inspect
import re

import pytest

from scripts import api_reference

PUBLIC = dict(api_reference.public())


def test_the_page_is_what_the_docstrings_give():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page()


@pytest.mark.parametrize("name", [n for n, found in PUBLIC.items() if inspect.isfunction(found)])
def test_a_public_function_explains_each_argument(name):
    explained = re.findall(r"^- `\**(\w+)`", api_reference.markdown(PUBLIC[name].__doc__), re.M)
    assert set(explained) == set(api_reference.signature_of(PUBLIC[name]).parameters)
