"""A model's files for download, and the shell lines that fetch and build them."""

import unicodedata
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from starlette.datastructures import URL

from quickset.interop.exporters import class_name_for, export_model
from quickset.runtime.drafts import draft_folder
from quickset.web.guard import LOOPBACK
from quickset.web.rendering import REASON_HEADER
from quickset.web.site import Site
from quickset.workflow.command_lines import shell_words
from quickset.workflow.workspace.entry import MODEL_FILE, Entry

Format = Literal["java", "c", "h", "onnx", "qs", "html"]
PRINT_REASON = f"%{{onerror}}%{{stderr}}%header{{{REASON_HEADER}}}\\n"


def source_name(name: str) -> str:
    """For a class, in ASCII. Accents are dropped, and a name in another script is a Model."""
    letters = unicodedata.normalize("NFKD", name)
    plain = class_name_for("".join(each for each in letters if not unicodedata.combining(each)))
    return class_name_for("Model" * plain.startswith("_") + plain)


def file_name(entry: Entry, format: Format) -> str:
    """Source files are named after their class or functions."""
    return f"{source_name(entry.name) if format in ('java', 'c', 'h') else entry.name}.{format}"


def attachment(name: str) -> str:
    """The Content-Disposition of a download."""
    encoded = quote(name)
    return (
        f'attachment; filename="{name}"'
        if encoded == name
        else f"attachment; filename*=utf-8''{encoded}"
    )


def content(site: Site, entry: Entry, format: Format) -> bytes:
    if format == "qs":
        return site.workspace.read("models", entry.reference, MODEL_FILE)
    if format == "html":
        return site.workspace.report(entry.reference).to_html().encode()
    exported: Format = "c" if format == "h" else format
    with draft_folder(site.scratch) as folder:
        export_model(site.model(entry), exported, Path(folder, file_name(entry, exported)))
        return Path(folder, file_name(entry, format)).read_bytes()


def fold_files(entry: Entry) -> list[str]:
    """What cross-validation left beside a model: its predictions, fold models and kept splits."""
    names = [file.name for file in entry.folder.glob("*fold*")]
    return sorted(names, key=lambda name: (name.startswith("fold"), len(name), name))


def curl_line(site: Site, origin: URL, path: str, *words: str) -> str:
    """A proxy must not see the token, and could not reach this machine's loopback anyway.

    On a refusal curl fails and writes no file, and so no body: it prints the reason from a header.
    """
    is_local = {origin.hostname, f"[{origin.hostname}]"} & set(LOOPBACK)
    start = ["curl", "-fsSg", "-w", PRINT_REASON, *(["--noproxy", "*"] if is_local else [])]
    header = ["-H", f"Authorization: Bearer {site.token}"]
    return shell_words([*start, *header, *words, str(origin.replace(path=quote(path), query=""))])


def shell_lines(site: Site, entry: Entry, origin: URL) -> dict[str, str]:
    def fetch(format: Format) -> str:
        path = f"/api/models/{entry.name}/download/{format}"
        return curl_line(site, origin, path, "-o", file_name(entry, format))

    name = source_name(entry.name)
    return {
        "java": f"{fetch('java')}\njavac {name}.java",
        "run_java": f"java -cp . {name} rows.csv scores.csv",
        "c": f"{fetch('c')}\n{fetch('h')}\ncc -O2 -c {name}.c",
    }
