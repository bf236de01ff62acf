"""Renders a width report as one HTML page that needs no other file.

Its security policy lets only its own style and script act.
"""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

from sim.tools.widths.page import charts, listing, summary
from sim.tools.widths.page.markup import Markup, tag
from sim.tools.widths.schema import ReportJson


def render(report_json: ReportJson) -> str:
    """The HTML page of a report, as `WidthReport.to_json` gives it."""
    style, script = _asset("page.css"), _asset("page.js")
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{report_json['kernel']}: SIMD widths"),
        tag("style", style),
    )
    main = tag(
        "main",
        summary.heading(report_json),
        summary.warnings(report_json),
        tag("div", summary.table(report_json), charts.headline(report_json), class_="overview"),
        charts.breakdown(report_json),
        listing.section(report_json),
        summary.footer(report_json),
    )
    body = tag("body", main, tag("script", script))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _asset(name: str) -> Markup:
    return Markup(
        resources.files("sim.tools.widths.page").joinpath(name).read_text(encoding="utf-8")
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
