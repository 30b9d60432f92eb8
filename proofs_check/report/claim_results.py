"""Claims' results as a table, a figure and JUnit XML."""

from collections import Counter
from xml.etree import ElementTree

import matplotlib.figure

from proofs_check.checking.claim import HOLDS, INCONCLUSIVE, NOT_RUN, VIOLATED, Result
from proofs_check.report.page import Figure, Section, Table, printable
from proofs_check.report.style import COLOURS, literal, panels

LARGEST_RATIO = 1.15  # larger ones are drawn here, as arrows


def _status(result: Result) -> str:
    if result.status == NOT_RUN:
        return f"{NOT_RUN}: {result.detail}"
    if result.expected == VIOLATED:
        return "violated, as expected" if result.ok else f"{result.status.upper()}, but should be violated"
    return result.status if result.ok else result.status.upper()


def _families(results: list[Result]) -> dict[str, list[Result]]:
    families: dict[str, list[Result]] = {}
    for each in results:
        families.setdefault(each.name.split("/")[0], []).append(each)
    return families


def table(results: list[Result]) -> Table:
    rows = [
        [
            each.name,
            _status(each),
            f"{each.worst_ratio:.4g}" if _measured(each) else "–",
            f"{each.cases:,}",
            each.evidence,
        ]
        for each in results
    ]
    caption = "The worst ratio is measured/bound, less the measurement's error. Near 1, the bound is tight."
    return Table(["Claim", "Result", "Worst ratio", "Cases", "Evidence"], rows, caption)


def _measured(result: Result) -> bool:
    """Whether it has a ratio that says how tight it is. Yes-or-no checks have none."""
    return result.status != INCONCLUSIVE and not result.detail.startswith("passes:") and result.worst_ratio > 0


def _drawn_ratio(result: Result) -> float:
    return min(result.worst_ratio, LARGEST_RATIO)


def _colour(result: Result) -> str:
    return COLOURS[0] if result.ok else COLOURS[3]


def tightness(results: list[Result]) -> matplotlib.figure.Figure:
    """A bar for each family's worst ratio, with a point for each of its claims."""
    families = _families(results)
    figure, (axes,) = panels(1, 1, 0.26 * len(families) + 0.9)
    for row, family in enumerate(families.values()):
        ordered = sorted(family, key=lambda result: result.worst_ratio)
        for result in ordered:
            marker = "o" if result.worst_ratio < LARGEST_RATIO else ">"
            axes.plot(_drawn_ratio(result), row, marker, color=_colour(result), markersize=5, clip_on=False)
        tightest = ordered[-1]
        axes.barh(row, _drawn_ratio(tightest), height=0.62, color=_colour(tightest), alpha=0.2)
        if len(family) > 1:
            label = literal(tightest.name.partition("/")[2])
            place = (_drawn_ratio(tightest), row)
            axes.annotate(label, place, (7, 0), textcoords="offset points", va="center", fontsize=8, color="#555555")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(families)), [literal(name) for name in families])
    axes.set(xlim=(0, 1.17), ylim=(len(families) - 0.4, -0.6), xlabel="worst ratio of measured to bound")
    return figure


def _overview(results: list[Result], seed: int, effort: str) -> str:
    as_expected = Counter(result.status for result in results if result.ok)
    text = f"Of {len(results)} claims checked with seed {seed} at {effort} effort, {as_expected[HOLDS]} hold"
    if as_expected[NOT_RUN]:
        text += f", {as_expected[NOT_RUN]} were not run for want of a package"
    if as_expected[VIOLATED]:
        text += f", {as_expected[VIOLATED]} are known errors that show their counterexample"
    if wrong := len(results) - as_expected.total():
        text += f", and {wrong} did not give the expected result"
    return f"{text}. Sampled evidence is not proof: it says that no counterexample was found, and how near one came."


def _statements(results: list[Result]) -> Table:
    rows = ((name, each.statement, each.source) for name, family in _families(results).items() for each in family)
    return Table(["Claim", "Statement", "Source"], list(dict.fromkeys(rows)), "What is claimed.")


def sections(results: list[Result], seed: int, effort: str) -> list[Section]:
    blocks: list[str | Table | Figure] = [_overview(results, seed, effort)]
    drawn = [result for result in results if _measured(result) and result.expected == HOLDS]
    if drawn:
        caption = (
            "How tight each bound is, with a point for each loss or variant and the tightest one named. Orange is "
            "violated. Yes-or-no checks, audits that found nothing and known errors are in the table only."
        )
        blocks.append(Figure("tightness", tightness(drawn), caption))
    found = [Section("The bounds, checked", [*blocks, _statements(results), table(results)])]

    wrong = [result for result in results if not result.ok]
    known_errors = [result for result in results if result.ok and result.status == VIOLATED]
    listings = {f"{each.name}: {_status(each)}": f"{each.detail}\n\n{each.replay}" for each in wrong + known_errors}
    if listings:
        found.append(Section("Counterexamples and failures", [], listings))
    return found


def _junit_tag(result: Result) -> str | None:
    if result.status == NOT_RUN:
        return "skipped"
    if result.ok:
        return None
    return "error" if result.status == INCONCLUSIVE else "failure"


def junit(results: list[Result]) -> ElementTree.ElementTree[ElementTree.Element]:
    tags = [_junit_tag(result) for result in results]
    suite = ElementTree.Element(
        "testsuite",
        tests=str(len(results)),
        failures=str(tags.count("failure")),
        errors=str(tags.count("error")),
        skipped=str(tags.count("skipped")),
        name="unlearn verify",
    )
    for result, tag in zip(results, tags, strict=True):
        seconds = f"{result.seconds:.3f}"
        case = ElementTree.SubElement(suite, "testcase", name=printable(result.name), classname="claims", time=seconds)
        if tag == "skipped":
            ElementTree.SubElement(case, tag, message=result.detail)
        elif tag is not None:
            problem = ElementTree.SubElement(case, tag, message=_status(result))
            problem.text = "\n".join(map(printable, str(result).splitlines()))
    return ElementTree.ElementTree(suite)
