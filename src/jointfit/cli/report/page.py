"""One self-contained HTML page. All text is escaped here, and nowhere else."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from io import BytesIO
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; margin: 0; }
main { max-width: 72rem; margin: auto; padding: 1rem 1.25rem 3rem; overflow-wrap: break-word; }
td { overflow-wrap: anywhere; }
h1 { margin-bottom: 0; }
h2 { margin-top: 2rem; border-bottom: 1px solid #d5dae1; }
table { border-collapse: collapse; margin: 0.75rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 1.5rem 0.2rem 0; border-bottom: 1px solid #e8ebef; text-align: left; }
pre { background: #f4f6f8; padding: 1rem; white-space: pre-wrap; font-size: 0.875rem; }
figure { display: inline-block; vertical-align: top; width: min(100%, 35rem); margin: 0.5rem 0; }
figcaption { color: #4b5565; font-size: 0.875rem; padding: 0 1rem; }
img { width: 100%; }
"""
# No script may run, and nothing may be fetched.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass
class Page:
    title: str
    parts: list[str] = field(default_factory=list)

    def add(self, tag: str, text: str) -> None:
        self.parts.append(_element(tag, text))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        lines = [[_element("th", name) for name in header]]
        lines += [[_element("td", cell) for cell in row] for row in rows]
        body = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in lines)
        self.parts.append(f"<table>{body}</table>")

    def picture(self, draw: Callable[..., Any], caption: str) -> None:
        """Add what ``draw(ax=...)`` draws. Its text stays text, so that any script has a font."""
        figure, svg = Figure(figsize=(6.4, 4.8), layout="constrained"), BytesIO()
        title = draw(ax=figure.subplots()).get_title()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "jointfit"}):
            figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        source = f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
        image = f'<img alt="{escape(title)}" src="{source}">'
        self.parts.append(f"<figure>{image}{_element('figcaption', caption)}</figure>")

    def html(self) -> str:
        return "\n".join(
            [
                '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
                f"{_element('title', self.title)}\n<style>{STYLE}</style>\n</head>\n<body><main>",
                _element("h1", self.title),
                *self.parts,
                "</main></body>\n</html>\n",
            ]
        )


def _element(tag: str, text: Any) -> str:
    return f"<{tag}>{escape(str(text))}</{tag}>"
