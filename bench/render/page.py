"""report.html: one page that needs no other file, no script and no network."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..printing import printable
from ..records.loaded import Results
from .content import Bold, Section
from .examples import example_sources, first_successes

EXAMPLES_PER_CELL = 5
EXAMPLES_PER_PAGE = 1000


def render_page(title: str, sections: list[Section], results: Results) -> str:
    sources = example_sources(results)
    shown = sources[:EXAMPLES_PER_PAGE]
    per_cell = min(EXAMPLES_PER_CELL, EXAMPLES_PER_PAGE // max(len(shown), 1))
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_printable_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    environment.tests["bold"] = lambda text: isinstance(text, Bold)
    return environment.get_template("report.html").render(
        title=title,
        sections=sections,
        per_cell=per_cell,
        cells_left_out=len(sources) - len(shown),
        examples=[(source.title, first_successes(results, source, per_cell)) for source in shown],
    )


def _printable_text(value: Any) -> Any:
    # What a macro returns is finished markup.
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
