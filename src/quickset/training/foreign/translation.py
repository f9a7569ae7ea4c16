"""Reading another system's options: their aliases, their defaults, and what cannot be honoured."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, NoReturn

from quickset.runtime.errors import ParameterError, suggestion
from quickset.training.parameters import PARAMETERS


class Option(NamedTuple):
    """`ours` is the parameter that does its job. Without one, only the default is accepted."""

    ours: str
    default: Any
    aliases: str = ""
    convert: Callable[[Any], Any] | None = None  # from their value to ours


def bare(name: object) -> str:
    return str(name).replace("_", "").lower()


def lacking(default: Any, aliases: str = "") -> Option:
    return Option("", default, aliases)


def positive_or_none(value: Any) -> Any:
    """For a limit that is lifted by 0 or less."""
    return value if value > 0 else None


class Translation:
    """Each option is taken once: by the system's own rules, or else by `finish`.

    `unused` names options that do not change the model. `elsewhere` says where to give those that
    are not parameters here.
    """

    def __init__(
        self,
        system: str,
        table: Mapping[str, Option],
        options: Mapping[str, Any],
        unused: Collection[str] = (),
        elsewhere: Mapping[str, str] | None = None,
    ) -> None:
        self.system, self._table = system, table
        self.params: dict[str, Any] = {}
        self._values = {name: option.default for name, option in table.items()}
        self._spelt: dict[str, str] = {}
        names = {each: name for name in table for each in (name, *table[name].aliases.split())}
        proper = {bare(each): name for each, name in names.items()}
        places = {bare(name): place for name, place in (elsewhere or {}).items()}
        for spelt, value in options.items():
            if bare(spelt) in proper:
                self._give(proper[bare(spelt)], spelt, value)
            elif spelt in unused or (value is None and bare(spelt) in places):
                continue
            elif place := places.get(bare(spelt)):
                raise ParameterError(f"{spelt} is not a model parameter; see {place}.", spelt)
            else:
                problem = f"Unknown option {spelt!r}: Quickset has no counterpart of that name"
                raise ParameterError(f"{problem} for {system}.{suggestion(spelt, names)}", spelt)

    def _give(self, name: str, spelt: str, value: Any) -> None:
        value = value.tolist() if hasattr(value, "tolist") else value
        if name in self._spelt and value != self._values[name]:
            values = f"given as {self._values[name]!r} and {value!r}"
            problem = f"{self._spelt[name]} and {spelt} are spellings of one option, {values}."
            raise ParameterError(problem, spelt)
        self._spelt[name], self._values[name] = spelt, value

    def __contains__(self, name: str) -> bool:
        """Whether the user gave it."""
        return name in self._spelt

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def take(self, name: str) -> Any:
        return self._values.pop(name)

    def number(self, name: str, low: float = 0, high: float = float("inf")) -> float:
        """Take an option that a rule computes with."""
        value = self.take(name)
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not low <= value <= high
        ):
            self.fail(name, f"must be a number from {low} to {high}; got {value!r}")
        return float(value)

    def pick(self, name: str, meanings: Mapping[Any, Any]) -> Any:
        """Take an option that is one of a few words."""
        value, by_text = self.take(name), {bare(key): each for key, each in meanings.items()}
        if bare(value) not in by_text:
            allowed = ", ".join(repr(key) for key in meanings if key is not None)
            self.fail(name, f"must be one of {allowed}; Quickset has no counterpart of {value!r}")
        return by_text[bare(value)]

    def fail(self, name: str, problem: str) -> NoReturn:
        spelt = self._spelt.get(name, name)
        raise ParameterError(f"{spelt} {problem}.", spelt)

    def carry(self, name: str, ours: str = "") -> None:
        """Checked here, so that an error names the option as the user spelt it."""
        option, value = self._table[name], self.take(name)
        parameter, spelt = PARAMETERS[ours or option.ours], self._spelt.get(name, name)

        def checked(each: Any) -> Any:
            return parameter.check(option.convert(each) if option.convert else each)

        is_scalar = parameter.kind not in (list, dict)
        try:
            if is_scalar and isinstance(value, list | tuple):  # a grid's candidates
                self.params[parameter.name] = type(value)(map(checked, value))
            elif is_scalar and isinstance(value, str) and not option.convert:  # or their text
                self.params[parameter.name] = value
            elif value is not None:
                self.params[parameter.name] = checked(value)
        except ParameterError as error:
            raise ParameterError(f"{spelt}: {error}", spelt) from None
        except (TypeError, ValueError):
            self.fail(name, f"cannot be {value!r}")

    def finish(self) -> dict[str, Any]:
        for name, value in list(self._values.items()):
            option = self._table[name]
            if option.ours:
                self.carry(name)
            elif value != option.default:
                problem = f"of {self.system} has no counterpart in Quickset, so cannot be {value!r}"
                self.fail(name, f"{problem}. Leave it out")
        return self.params
