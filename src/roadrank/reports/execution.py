"""An execution's report as text, Markdown and JUnit XML. Ids stay text in each."""

from xml.etree import ElementTree

from roadrank.execution.report import STATUSES, Report, TestReport
from roadrank.text.escaping import markdown_text, printable
from roadrank.text.times import span_text

_LISTED = ("new_failures", "fixed", "still_failing", "flaky", "errors")
_TERMINAL_IDS = 20


def as_text(report: Report) -> str:
    lines = [printable(_headline(report))]
    for status in STATUSES:
        tests = [test for test in report.tests if test.status == status]
        lines.append(f"{_title(status):<15}{len(tests):>6,}")
        if status in _LISTED:
            lines += [f"  {printable(_line(test))}" for test in tests[:_TERMINAL_IDS]]
            lines += [f"  and {len(tests) - _TERMINAL_IDS:,} more"] * (len(tests) > _TERMINAL_IDS)
    return "\n".join([*lines, *_estimate(report)])


def as_markdown(report: Report) -> str:
    lines = [
        "# Road tests",
        "",
        markdown_text(_headline(report)),
        "",
        "| Tests | Count |",
        "|---|---:|",
    ]
    lines += [f"| {_title(status)} | {len(report.ids(status)):,} |" for status in STATUSES]
    lines += ["", *_estimate(report)]
    for status in filter(report.ids, _LISTED):
        lines += ["", f"## {_title(status)}", ""]
        lines += [
            f"- {markdown_text(_line(test))}" for test in report.tests if test.status == status
        ]
    return "\n".join([*lines, ""])


def as_junit(report: Report) -> bytes:
    """A flaky test counts by its last run."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name="roadrank" + " (simulated)" * report.simulated
    )
    for test in report.tests:
        case = ElementTree.SubElement(
            suite, "testcase", name=printable(test.id), classname="roadrank"
        )
        case.set("time", f"{test.duration_s:.3f}")
        message = printable(f"{_title(test.status)}: {test.detail}".removesuffix(": "))
        last = next(
            (word for word in reversed(test.outcomes) if word != "ERROR"),
            "ERROR" if test.outcomes else "",
        )
        if tag := {"FAIL": "failure", "ERROR": "error", "": "skipped"}.get(last):
            ElementTree.SubElement(case, tag, message=message)
        elif test.status != "passed":
            ElementTree.SubElement(case, "system-out").text = message
    tags = {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }
    suite.attrib |= {key: str(len(suite.findall(tag))) for key, tag in tags.items()} | {
        "time": f"{report.took_s:.3f}"
    }
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _headline(report: Report) -> str:
    runs, software = (
        "simulated runs" if report.simulated else "runs",
        f" of {report.software}" * bool(report.software),
    )
    return (
        f"{report.runs:,} {runs}{software} in {span_text(report.took_s)}, chosen by {report.model}."
    )


def _estimate(report: Report) -> list[str]:
    if (saved_s := report.estimated_time_saved_s) is None:
        return []
    sooner = f"{span_text(abs(saved_s))} {'sooner' if saved_s >= 0 else 'later'}"
    return [
        f"Estimate: on average, a new failure showed {sooner} than it would have in the suite's own order."
    ]


def _title(status: str) -> str:
    return status.replace("_", " ").capitalize()


def _line(test: TestReport) -> str:
    return f"{test.id} ({test.detail})" if test.detail else test.id
