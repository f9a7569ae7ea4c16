"""A model as one Java source file: a small interpreter, and its tables in string constants."""

import base64
import codecs
import json
import re
import zlib
from functools import partial

import numpy as np

from quickset.data.frames import spelling
from quickset.data.layout import Layout
from quickset.explain.plan import plan_of
from quickset.explain.reasons import explains_classes, scale_of
from quickset.interop.exporters.reason_tables import reason_tables
from quickset.interop.exporters.rules import check_size
from quickset.interop.exporters.source import chunks, render, scorer_tables, table_bytes
from quickset.model.forest import starts_of
from quickset.model.model import Model

# A class file limits each string and each method to 64 KiB, and its constants to 65,535.
CHUNK_CHARACTERS, CHUNKS_PER_CLASS = 16_000, 500
MAX_NAME_LENGTH = 200  # nested classes add to it, and each becomes a file name

_RESERVED = """
abstract assert boolean break byte case catch char class const continue default do double else enum
extends false final finally float for goto if implements import instanceof int interface java long
native new null package permits private protected public record return sealed short static strictfp
super switch synchronized this throw throws transient true try var void volatile while yield
"""
_PACKAGES = {
    "java.io": "BufferedInputStream BufferedWriter ByteArrayInputStream ByteArrayOutputStream "
    "DataInputStream IOException InputStream InputStreamReader OutputStreamWriter Reader Writer",
    "java.lang": "Boolean CharSequence Character Double Enum Float IllegalArgumentException "
    "IllegalStateException Integer Long Math Number Object String StringBuilder System "
    "UnsupportedOperationException",
    "java.math": "BigDecimal BigInteger MathContext RoundingMode",
    "java.nio": "ByteBuffer ByteOrder CharBuffer",
    "java.nio.charset": "CharacterCodingException Charset StandardCharsets",
    "java.nio.file": "Files Path Paths StandardCopyOption",
    "java.text": "Normalizer",
    "java.time": "DateTimeException Duration Instant LocalDate LocalDateTime LocalTime "
    "OffsetDateTime ZoneOffset ZonedDateTime",
    "java.util": "ArrayList Arrays Base64 Calendar Date HashMap HashSet LinkedHashMap "
    "List Locale Map Set UUID",
    "java.util.regex": "Matcher Pattern",
    "java.util.zip": "CRC32 GZIPInputStream InflaterInputStream",
}
JAVA_TYPES = {
    name: f"{package}.{name}" for package, names in _PACKAGES.items() for name in names.split()
}
# Python's names for encodings, where Java knows another or means another by them.
_CHARSETS = {
    "cp874": "MS874", "cp932": "MS932", "cp949": "MS949", "cp950": "MS950", "mac-roman": "MacRoman",
}  # fmt: skip


def _java_pattern(pattern: str) -> str:
    """A literal. Java spells named groups without the P, and allows no underscore in them."""
    return json.dumps(
        re.sub(r"\(\?P<(\w+)>", lambda name: f"(?<{name[1].replace('_', '')}>", pattern)
    )


_PATTERNS = {
    name: _java_pattern(pattern)
    for name, pattern in {
        "plain": spelling.number_pattern(""),
        "point": spelling.number_pattern("."),
        "comma": spelling.number_pattern(","),
        "ornaments": f"[{spelling.ORNAMENTS}]",
        "clock": spelling.CLOCK,
        "moment": spelling.MOMENT,
        "three_numbers": spelling.THREE_NUMBERS,
        **spelling.CLEAR_DAYS,
    }.items()
}


def class_name_for(text: str) -> str:
    """The text itself if it can name a class, and otherwise the nearest name that can."""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", text)[:MAX_NAME_LENGTH]
    if not name.strip("_"):
        return "Model"
    if name[0].isdigit() or name in _RESERVED.split():
        return f"Model_{name}"[:MAX_NAME_LENGTH]
    return name


def java_source(model: Model, file_stem: str) -> str:
    """ASCII source for Java 8 and later. A class can be public only in a file of its own name."""
    class_name = class_name_for(file_stem)
    tables, strings = scorer_tables(model)
    layout = model.schema.layout or Layout(separator="")
    first_layout_text = len(strings)
    strings += [_charset(layout.encoding), layout.separator, layout.quote, layout.escape or ""]
    strings += layout.names
    texts = [text.encode("utf-16-le", "surrogatepass") for text in strings]
    tables["text_starts"] = starts_of([len(text) // 2 for text in texts])
    tables |= reason_tables(model)
    tables["is_needed"] = model.needed_features()[: len(model.schema)] | (not model.schema.named)
    sections = [*map(table_bytes, tables.values()), b"".join(texts)]
    check_size(sum(map(len, sections)), "Java")
    packed = b"".join(part for each in sections for part in (len(each).to_bytes(4), each))
    lines = chunks(base64.b64encode(zlib.compress(packed, 1)).decode(), CHUNK_CHARACTERS)
    return render(
        "java/scorer.jinja",
        model,
        partial(_qualified, class_name) if class_name in JAVA_TYPES else None,
        name=class_name,
        public=class_name == file_stem,
        reason_scale=scale_of(model),
        reason_classes=len(model.objective.class_names) * explains_classes(model),
        n_players=plan_of(model).players.count,
        has_lists=len(tables["lists"]) > 0,
        n_features=len(tables["features"]),
        n_ordered=tables["searching"].max(initial=0),
        imports=[
            full
            for name, full in JAVA_TYPES.items()
            if name != class_name and not full.startswith("java.lang.")
        ],
        tables={name.upper(): _java_type(table) for name, table in tables.items()},
        layout=layout,
        first_layout_text=first_layout_text,
        patterns=_PATTERNS,
        parts=chunks(lines, CHUNKS_PER_CLASS),
    )


def _charset(encoding: str) -> str:
    """Of files that are not Unicode, which shows itself; empty if the training file was."""
    name = codecs.lookup(encoding).name
    return (
        "" if name.startswith("utf") else _CHARSETS.get(name, name.replace("iso8859", "iso-8859"))
    )


def _java_type(table: np.ndarray) -> str:
    return "double" if table.dtype.kind == "f" else "int"


def _qualified(name: str, template: str) -> str:
    """Spell out the library type that the generated class, being called `name`, would hide."""
    return re.sub(rf"(?<![\w.]){name}\b", JAVA_TYPES[name], template)
