"""Workbooks as LibreOffice saves them, rather than the library that reads them."""

import datetime as dt
import shutil
import subprocess
from html import escape

import pytest

NAMESPACES = {
    "office": "office", "table": "table", "text": "text", "style": "style", "number": "datastyle",
}  # fmt: skip
STYLES = (
    '<number:date-style style:name="D"><number:day/><number:text>/</number:text><number:month/>'
    '<number:text>/</number:text><number:year number:style="long"/></number:date-style>'
    '<number:time-style style:name="T"><number:hours/><number:text>:</number:text>'
    '<number:minutes number:style="long"/></number:time-style>'
    '<style:style style:name="date" style:family="table-cell" style:data-style-name="D"/>'
    '<style:style style:name="time" style:family="table-cell" style:data-style-name="T"/>'
)


def _cell(value):
    if isinstance(value, str) and not value.startswith("="):
        text = f"<text:p>{escape(value)}</text:p>"
        return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
    if isinstance(value, dt.date):
        given = f'table:style-name="date" office:value-type="date" office:date-value="{value}"'
    elif isinstance(value, dt.time):
        span = f"{value:PT%HH%MM%SS}"
        given = f'table:style-name="time" office:value-type="time" office:time-value="{span}"'
    elif isinstance(value, str):
        given = f'table:formula="of:{escape(value)}"'
    else:
        given = "" if value is None else f'office:value-type="float" office:value="{value}"'
    return f"<table:table-cell {given}/>"


def saved_by_libreoffice(path, sheets):
    """`sheets` has each one's rows of texts, numbers, dates, times and formulas."""
    if (program := shutil.which("soffice")) is None:
        pytest.skip("LibreOffice's soffice is not on PATH")
    prefixes = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in NAMESPACES.items()
    )
    tables = "".join(
        f'<table:table table:name="{escape(name)}">'
        + "".join(f"<table:table-row>{''.join(map(_cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    (source := path.with_suffix(".fods")).write_text(
        f'<?xml version="1.0" encoding="UTF-8"?><office:document {prefixes} '
        'xmlns:of="urn:oasis:names:tc:opendocument:xmlns:of:1.2" office:version="1.2" '
        'office:mimetype="application/vnd.oasis.opendocument.spreadsheet">'
        f"<office:automatic-styles>{STYLES}</office:automatic-styles><office:body>"
        f"<office:spreadsheet>{tables}</office:spreadsheet></office:body></office:document>",
        encoding="utf-8",
    )
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    words = [
        program,
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        path.parent,
        source,
    ]
    subprocess.run(words, check=True, capture_output=True)
    return path
