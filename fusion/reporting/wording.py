"""The study's question and its answer, in plain words."""

from collections.abc import Iterable, Sequence

from fusion.reporting.comparisons import Comparison

LABELS_QUESTION = "Do fewer labels cost accuracy?"
RELATIONS = {
    "better": "better than",
    "worse": "worse than",
    "not distinguishable": "not distinguishable from",
}


def question(comparisons: Sequence[Comparison]) -> str:
    """What a study asks.

    Args:
        comparisons: Its comparisons.
    """
    variants = list(dict.fromkeys(c.variant for c in comparisons))
    baselines = list(dict.fromkeys(c.baseline for c in comparisons))
    if not comparisons:
        return "How do the variants score?"
    if len(variants) == 1:
        return f"Does {variants[0]} beat {listed(baselines)}?"
    return f"Does any variant beat {baselines[0] if len(baselines) == 1 else 'its baseline'}?"


def answer(comparisons: Sequence[Comparison]) -> str:
    """One of "Yes", "No", "Not shown" or "No verdict", and then why.

    Args:
        comparisons: A study's comparisons.
    """
    if not comparisons:
        return "No verdict. There is no second variant to compare with."
    judged = [c for c in comparisons if c.verdict != "no verdict"]
    reasons = " ".join(list(dict.fromkeys(c.reason for c in comparisons if c.reason))[:3])
    if not judged:
        return f"No verdict. {reasons}"

    one_variant = len({c.variant for c in comparisons}) == 1
    text = _of_one(judged, len(comparisons)) if one_variant else _of_many(judged)
    if missing := len(comparisons) - len(judged):
        text += f" No verdict on {missing} of {len(comparisons)} comparisons. {reasons}"
    return text


def advice(comparisons: Sequence[Comparison], scored: str) -> list[str]:
    """What would best decide the open comparisons.

    Args:
        comparisons: A study's comparisons.
        scored: What to call the samples, such as "test regions".
    """
    undecided = [c for c in comparisons if c.verdict == "not distinguishable" and any(c.by_seed)]
    limits = [c.limited_by for c in undecided]
    if not limits:
        return []
    if limits.count("seeds") > len(limits) / 2:
        return ["Seeds make most of the uncertainty. Add more: the finished runs are reused."]
    return [f"The {scored} make most of the uncertainty. Label more, or score all with folds=5."]


def answer_on_labels(comparisons: Sequence[Comparison]) -> str:
    """The answer to `LABELS_QUESTION`.

    Args:
        comparisons: Each of a variant with fewer labels than its baseline.
    """
    worse = [c.variant for c in comparisons if c.verdict == "worse"]
    if worse:
        return f"Yes. The score is worse with {listed(worse)}."
    if any(c.verdict != "no verdict" for c in comparisons):
        return "Not shown. No smaller share is clearly worse."
    return answer(comparisons)


def listed(names: Iterable[str]) -> str:
    """Names as a phrase: "a, b and c".

    Args:
        names: At least one.
    """
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def _of_one(judged: Sequence[Comparison], planned: int) -> str:
    verdicts = [c.verdict for c in judged]
    word = "Yes" if verdicts.count("better") == planned else "Not shown"
    clauses = [
        f"{relation} {listed(c.baseline for c in judged if c.verdict == verdict)}"
        for verdict, relation in RELATIONS.items()
        if verdict in verdicts
    ]
    word = "No" if "worse" in verdicts else word
    return f"{word}. {judged[0].variant} is {', and '.join(clauses)}."


def _of_many(judged: Sequence[Comparison]) -> str:
    one_baseline = len({c.baseline for c in judged}) == 1

    def names(verdict: str) -> list[str]:
        own = [c for c in judged if c.verdict == verdict]
        return [c.variant if one_baseline else f"{c.variant} than {c.baseline}" for c in own]

    if not (names("better") or names("worse")):
        baseline = judged[0].baseline if one_baseline else "its baseline"
        return f"Not shown. No variant is distinguishable from {baseline}."
    word = "Yes" if names("better") else "No" if len(names("worse")) == len(judged) else "Not shown"
    sentences = [f"{word}."]
    sentences += [f"{v.capitalize()}: {listed(names(v))}." for v in ("better", "worse") if names(v)]
    if unclear := len(names("not distinguishable")):
        sentences.append(f"Not distinguishable: {unclear} of {len(judged)} comparisons.")
    return " ".join(sentences)
