"""Self-contained HTML pages from templates: no script, and nothing fetched."""

import re
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

if TYPE_CHECKING:  # Matplotlib is slow to import, and a page without charts does not need it
    from roadrank.reports.charts import Chart

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(svg=_inline_svg, **values)


def _inline_svg(chart: "Chart") -> Markup:
    """It is safe as markup, because Matplotlib escapes the text in it."""
    document = chart.drawn("svg", legend=False).decode()
    svg = document[document.index("<svg") :]
    svg = re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg)  # HTML needs no namespaces
    svg = re.sub(r"<style.*?</style>", "", svg)  # it would apply to the whole page
    return Markup(svg)
