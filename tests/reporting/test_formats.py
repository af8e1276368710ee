import csv

from markdown_it import MarkdownIt

from fusion.reporting.formats import Spread, Table, as_csv, as_latex, as_markdown

TABLE = Table(
    "scores",
    "Scores",
    ["variant", "a_b%"],
    [["=1+1", Spread(mean=0.51234, sd=0.01)], ["<b>|*x*\\", -0.25], ["[y]&", None]],
)


def test_csv_keeps_every_digit_and_runs_no_formula():
    assert list(csv.reader(as_csv(TABLE).splitlines())) == [
        ["variant", "a_b%", "a_b% sd"],
        ["'=1+1", "0.51234", "0.01"],
        ["<b>|*x*\\", "-0.25", ""],
        ["[y]&", "", ""],
    ]


def test_markdown_renders_names_as_typed():
    html = MarkdownIt().enable("table").render(as_markdown(TABLE))
    assert "<td>&lt;b&gt;|*x*\\</td>" in html
    assert "0.512 ± 0.010" in html and html.count("<td") == 6


def test_latex_escapes_names():
    assert as_latex(TABLE).splitlines()[2:7] == [
        r"variant & a\_b\% \\",
        r"\midrule",
        r"=1+1 & 0.512 $\pm$ 0.010 \\",
        r"\textless{}b\textgreater{}\textbar{}{*}x{*}\textbackslash{} & $-$0.250 \\",
        r"{[}y{]}\& & -- \\",
    ]
