"""Options as the text of a flag or a form field, and the lists and ranges of a grid."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal, DecimalException
from typing import Any, NoReturn

from quickset.runtime.errors import ParameterError
from quickset.runtime.limits import MAX_GRID_SIZE
from quickset.training.parameters import HOW_TO_RUN, Parameter

# They decide how the table is encoded, or how a fit runs, so a grid has one value of each.
FIXED_IN_GRID = ("categorical_features", "n_classes", "class_order", *HOW_TO_RUN)
_WORDS = {"none": None, "null": None, "true": True, "false": False}
_LIST_NAMES = ("categorical_features", "interaction_cst", "class_order")
_GROUPS = re.compile(r"\s*(\([^()]*\)\s*,?\s*)+")


def value_from_text(parameter: Parameter, text: str) -> Any:
    """One value, not yet checked against its range."""
    meaning = getattr(parameter, "meaning", None)
    if meaning == "columns":
        return _cells(text)
    if meaning is not None:
        return text
    if parameter.accepts_several and ("," in text or "[" in text):
        return [_word(parameter, cell) for cell in _cells(text.strip(" []"))]
    word = _word(parameter, text)
    if parameter.kind not in (list, dict) or word in parameter.choices:
        return word
    try:
        return _structure(parameter, text.strip())
    except (ValueError, RecursionError, csv.Error):
        _refuse(parameter, text, "Write it as a,b or as name=value,name=value or as JSON.")


def text_of(parameter: Parameter, value: Any) -> str:
    """What `value_from_text` reads back as this value."""
    if getattr(parameter, "meaning", None) == "columns":
        line, is_padded = io.StringIO(), any(str(each).startswith(" ") for each in value)
        csv.writer(line, quoting=csv.QUOTE_ALL if is_padded else csv.QUOTE_MINIMAL).writerow(value)
        return line.getvalue().removesuffix("\r\n")
    if isinstance(value, Mapping):
        return json.dumps(dict(value), ensure_ascii=False, default=str)
    if isinstance(value, list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def grid_values(parameter: Parameter, given: Any) -> list[Any]:
    """The distinct values that a list, a comma list, a range or one value stands for."""
    if hasattr(given, "tolist"):
        given = given.tolist()
    if parameter.kind in (list, dict) or parameter.name in FIXED_IN_GRID:
        values = _structured_values(parameter, given)
    elif isinstance(given, str) and parameter.accepts_several and "[" in given:
        values = [value_from_text(parameter, given)]
    elif isinstance(given, str):
        _refuse_grouped_digits(parameter, given)
        values = []
        for item in given.split(","):
            values += _range(parameter, item) if ":" in item else [_item(parameter, item)]
            _check_count(parameter, len(values))
    elif isinstance(given, list | tuple | range | set):
        _check_count(parameter, len(given))
        values = sorted(given, key=repr) if isinstance(given, set) else list(given)
        values = [value.item() if hasattr(value, "item") else value for value in values]
    else:
        values = [given]
    if not values:
        raise ParameterError(f"{parameter.name} is an empty list.", parameter.name)
    return list({repr(value): value for value in values}.values())


def list_text(parameter: Parameter, values: Sequence[Any]) -> str:
    """What `grid_values` reads back as these values."""
    text = ",".join(text_of(parameter, each) for each in values)
    return text.replace(",", ", ") if _could_be_one_number(parameter, text) else text


def _could_be_one_number(parameter: Parameter, text: str) -> bool:
    """Nobody lists 000 or 05, or tries 2 trees against 500. 50,100 is a list."""
    is_thousands = parameter.name == "n_estimators" and re.search(
        r"(?<![\d,:])\d,\d{3}(?![\d:]|,\d)", text
    )
    return bool(is_thousands or re.search(r"\d,0\d", text))


def _refuse_grouped_digits(parameter: Parameter, text: str) -> None:
    if _could_be_one_number(parameter, text):
        raise ParameterError(
            f"{parameter.name} {text.strip()!r} could be one number, or the list "
            f"{', '.join(part.strip() for part in text.split(','))}. Write a number without "
            "commas, as 2500 or 0.05, and a list with a space after each comma.",
            parameter.name,
        )


def _word(parameter: Parameter, text: str) -> Any:
    """A number, None, a truth value or one of the choices; failing those, the text."""
    word = text.strip()
    known = _WORDS | {each.lower(): each for each in parameter.choices if isinstance(each, str)}
    if word.lower() in known:
        return known[word.lower()]
    for kind in (int, float):
        try:
            return kind(word)
        except ValueError:
            continue
    return word


def _item(parameter: Parameter, text: str) -> Any:
    value = _word(parameter, text)
    return parameter.check(value) if isinstance(value, str) else value


def _cells(text: str) -> list[str]:
    """A comma list, in which quotes protect commas."""
    rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    return [cell for row in rows for cell in row if cell]


def _structure(parameter: Parameter, text: str) -> Any:
    if text.startswith(("[", "{")):
        return json.loads(text)
    if _GROUPS.fullmatch(text):
        groups = [_cells(group) for group in re.findall(r"\(([^()]*)\)", text)]
        if parameter.name == "interaction_cst":
            return groups
        lists = [[float(cell) for cell in group] for group in groups]
        return lists[0] if len(lists) == 1 else lists
    cells = _cells(text)
    if parameter.name in _LIST_NAMES:
        return [cells] if parameter.name == "interaction_cst" else cells
    if parameter.kind is dict and "=" in text:
        pairs = (cell.rsplit("=", 1) for cell in cells)
        return {name.strip(): _number(value) for name, value in pairs}
    numbers = [_number(cell) for cell in cells]
    return numbers[0] if len(numbers) == 1 and parameter.name == "quantile" else numbers


def _number(text: str) -> int | float:
    return int(text) if text.strip().lstrip("+-").isdigit() else float(text)


def _structured_values(parameter: Parameter, given: Any) -> list[Any]:
    """A list is one value here, so it takes a list of lists or of mappings to make a grid."""
    value = value_from_text(parameter, given) if isinstance(given, str) else given
    if parameter.name in FIXED_IN_GRID or not isinstance(value, list | tuple):
        return [value]

    def is_whole_value(item: Any) -> bool:
        if not isinstance(item, list | tuple | set):
            return isinstance(item, Mapping) or item in parameter.choices
        is_nested = all(isinstance(each, list | tuple | set) for each in item)
        return is_nested or parameter.name != "interaction_cst"

    return list(value) if any(map(is_whole_value, value)) else [value]


def _range(parameter: Parameter, text: str) -> list[Any]:
    """from:to[:step], both ends included. Decimal steps, so that 0.1:0.3:0.1 reaches 0.3."""
    parts = text.split(":")
    try:
        first, last, step = map(Decimal, parts if len(parts) == 3 else [*parts, "1"])
        if not (first.is_finite() and last.is_finite() and first <= last and step > 0):
            raise ValueError
        count = min((last - first) / step, Decimal(MAX_GRID_SIZE))
    except (DecimalException, ValueError):
        _refuse(parameter, text, "A range is from:to or from:to:step, rising by a step above 0.")
    _check_count(parameter, int(count) + 1)
    is_whole = all(part.strip().lstrip("+-").isdigit() for part in parts)
    return [(int if is_whole else float)(first + step * i) for i in range(int(count) + 1)]


def _check_count(parameter: Parameter, count: int) -> None:
    if count > MAX_GRID_SIZE:
        message = f"{parameter.name} has too many values; a grid's limit is {MAX_GRID_SIZE:,}."
        raise ParameterError(message, parameter.name)


def _refuse(parameter: Parameter, text: str, advice: str) -> NoReturn:
    message = f"{parameter.name} cannot be {text.strip()!r}. {advice}"
    raise ParameterError(message, parameter.name) from None
