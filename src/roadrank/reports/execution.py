"""An execution's report as text, Markdown and JUnit XML. Ids stay text in each."""

from xml.etree import ElementTree

from roadrank.execution.report import Report, TestReport
from roadrank.execution.statuses import RUN_ELSEWHERE, STATUSES
from roadrank.results.conditions import SetUp
from roadrank.text.escaping import counted, markdown_text, printable
from roadrank.text.times import format_duration

_LISTED_STATUSES = ("new_failures", "fixed", "still_failing", "flaky", "errors")
_MOST_IDS_ON_A_TERMINAL = 20  # for each status: about a screenful


def as_text(report: Report) -> str:
    lines = [printable(_headline(report))]
    for status in _counted_statuses(report):
        tests = report.with_status(status)
        lines.append(f"{_title(status):<15}{len(tests):>6,}")
        if status in _LISTED_STATUSES:
            shown = tests[:_MOST_IDS_ON_A_TERMINAL]
            lines += [f"  {printable(_id_and_detail(test))}" for test in shown]
            if len(tests) > len(shown):
                lines.append(f"  and {len(tests) - len(shown):,} more")
    lines += _estimate_lines(report)
    return "\n".join(lines)


def as_markdown(report: Report) -> str:
    lines = ["# Road tests", "", markdown_text(_headline(report)), ""]
    lines += ["| Tests | Count |", "|---|---:|"]
    for status in _counted_statuses(report):
        lines.append(f"| {_title(status)} | {len(report.ids(status)):,} |")
    lines += ["", *_estimate_lines(report)]
    for status in _LISTED_STATUSES:
        tests = report.with_status(status)
        if tests:
            lines += ["", f"## {_title(status)}", ""]
            lines += [f"- {markdown_text(_id_and_detail(test))}" for test in tests]
    return "\n".join(lines) + "\n"


def as_junit(report: Report, fault: str = "") -> bytes:
    """`fault` is what cut the execution short, such as a full disk. It shows as an error.

    Tests that other workers ran are left to their reports, so that a CI page counts each once.
    """
    root = ElementTree.Element("testsuites")
    name = "roadrank (simulated)" if report.simulated else "roadrank"
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    suite.extend([_junit_case(test) for test in report.tests if test.status != RUN_ELSEWHERE])
    if fault:
        case = ElementTree.SubElement(suite, "testcase", name="execute", classname="roadrank")
        ElementTree.SubElement(case, "error", message=printable(fault)).text = printable(fault)
    suite.set("tests", str(len(suite)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    suite.set("time", f"{report.took_s:.3f}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _junit_case(test: TestReport) -> ElementTree.Element:
    """A flaky test counts by its last result."""
    case = ElementTree.Element(
        "testcase", name=printable(test.id), classname="roadrank", time=f"{test.duration_s:.3f}"
    )
    message = printable(f"{_title(test.status)}: {test.detail}".removesuffix(": "))
    # GitLab shows an element's text, and not its message.
    text = "\n".join([message, *map(_printable_line, test.output.splitlines())])
    results = [outcome for outcome in test.outcomes if outcome != "ERROR"]
    if test.status == "not_run":
        ElementTree.SubElement(case, "skipped", message=message)
    elif test.status == "errors":
        ElementTree.SubElement(case, "error", message=message).text = text
    elif results[-1] == "FAIL":
        ElementTree.SubElement(case, "failure", message=message).text = text
    elif test.status != "passed":
        ElementTree.SubElement(case, "system-out").text = text
    return case


def _printable_line(line: str) -> str:
    return printable(line.expandtabs())


def _counted_statuses(report: Report) -> list[str]:
    return [status for status in STATUSES if status != RUN_ELSEWHERE or report.ids(status)]


def _headline(report: Report) -> str:
    words = [counted(report.runs, "simulated run" if report.simulated else "run")]
    if report.software:
        words.append(f"of {report.software}")
    if report.branch:
        words.append(f"on {report.branch}")
    words.append(f"in {format_duration(report.took_s)}, chosen by the model {report.model}.")
    if report.set_up:
        words.append(f"Set-up: {SetUp.from_stated(report.set_up)}.")
    return " ".join(words)


def _estimate_lines(report: Report) -> list[str]:
    saved_s = report.estimated_time_saved_s
    if saved_s is None:
        return []
    direction = "sooner" if saved_s >= 0 else "later"
    return [
        f"Estimate: on average, a new failure showed {format_duration(abs(saved_s))} {direction} "
        "than it would have in the suite's own order."
    ]


def _title(status: str) -> str:
    if status == RUN_ELSEWHERE:
        return "Other workers"
    return status.replace("_", " ").capitalize()


def _id_and_detail(test: TestReport) -> str:
    detail = f"a new error: {test.detail}" if test.is_new_error else test.detail
    return f"{test.id} ({detail})" if detail else test.id
