"""Claims' results as a table, a figure and JUnit XML."""

from xml.etree import ElementTree

import matplotlib.figure

from proofs_check.checking.claim import NOT_RUN, Result
from proofs_check.report.page import Figure, Section, Table, printable
from proofs_check.report.style import COLOURS, literal, panels


def _status(result: Result) -> str:
    if result.status == NOT_RUN:
        return f"{NOT_RUN}: {result.detail}"
    if result.expected == "violated":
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
    return result.status != "inconclusive" and not result.detail.startswith("passes:") and result.worst_ratio > 0


def tightness(results: list[Result]) -> matplotlib.figure.Figure:
    families = _families(results)
    figure, (axes,) = panels(1, 1, 0.26 * len(families) + 0.9)
    for row, family in enumerate(families.values()):
        for each in sorted(family, key=lambda each: each.worst_ratio):
            ratio, shade = min(each.worst_ratio, 1.15), COLOURS[0] if each.ok else COLOURS[3]
            axes.plot(ratio, row, ">" if ratio == 1.15 else "o", color=shade, markersize=5, clip_on=False)
        axes.barh(row, ratio, height=0.62, color=shade, alpha=0.2)
        if len(family) > 1:
            label = literal(each.name.partition("/")[2])
            axes.annotate(
                label, (ratio, row), (7, 0), textcoords="offset points", va="center", fontsize=8, color="#555555"
            )
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(families)), [literal(name) for name in families])
    axes.set(xlim=(0, 1.17), ylim=(len(families) - 0.4, -0.6), xlabel="worst ratio of measured to bound")
    return figure


def sections(results: list[Result], seed: int, effort: str) -> list[Section]:
    wrong = [each for each in results if not each.ok]
    held, known, absent = (
        sum(each.ok and each.status == status for each in results) for status in ("holds", "violated", NOT_RUN)
    )
    summary = (
        f"Of {len(results)} claims checked with seed {seed} at {effort} effort, {held} hold"
        + (f", {absent} were not run for want of a package" if absent else "")
        + (f", {known} are known errors that show their counterexample" if known else "")
        + (f", and {len(wrong)} did not give the expected result. " if wrong else ". ")
        + "Sampled evidence is not proof: it says that no counterexample was found, and how near one came."
    )
    caption = (
        "How tight each bound is, with a point for each loss or variant and the tightest one named. Orange is violated. "
        "Yes-or-no checks, audits that found nothing and known errors are in the table only."
    )
    drawn = [each for each in results if _measured(each) and each.expected == "holds"]
    stated = {(name, each.statement, each.source): 0 for name, family in _families(results).items() for each in family}
    blocks: list[str | Table | Figure] = [
        summary,
        *([Figure("tightness", tightness(drawn), caption)] if drawn else []),
        Table(["Claim", "Statement", "Source"], list(stated), "What is claimed."),
        table(results),
    ]
    failures = {
        f"{each.name}: {_status(each)}": f"{each.detail}\n\n{each.replay}"
        for each in wrong + [each for each in results if each.ok and each.status == "violated"]
    }
    return [
        Section("The bounds, checked", blocks),
        *([Section("Counterexamples and failures", [], failures)] * bool(failures)),
    ]


def junit(results: list[Result]) -> ElementTree.ElementTree[ElementTree.Element]:
    problems = [None if each.ok else "error" if each.status == "inconclusive" else "failure" for each in results]
    counts = {"tests": len(results), "failures": problems.count("failure"), "errors": problems.count("error")}
    counts["skipped"] = sum(each.status == NOT_RUN for each in results)
    suite = ElementTree.Element("testsuite", {key: str(count) for key, count in counts.items()}, name="unlearn verify")
    for each, problem in zip(results, problems, strict=True):
        case = ElementTree.SubElement(
            suite, "testcase", name=printable(each.name), classname="claims", time=f"{each.seconds:.3f}"
        )
        if each.status == NOT_RUN:
            ElementTree.SubElement(case, "skipped", message=each.detail)
        elif problem:
            text = "\n".join(map(printable, str(each).splitlines()))
            ElementTree.SubElement(case, problem, message=_status(each)).text = text
    return ElementTree.ElementTree(suite)
