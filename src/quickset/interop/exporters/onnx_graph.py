"""Building an ONNX graph one operator at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from quickset.interop.exporters.rules import check_size, unused_name
from quickset.runtime.errors import QuicksetError

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError:
    raise QuicksetError("ONNX export needs onnx, which the interop extra installs.") from None

OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 5}, 10
ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """Values are known by name. An operand that is not a name becomes a constant."""

    def __init__(self, input_names: Iterable[str]) -> None:
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        self.model = onnx.ModelProto(
            ir_version=IR_VERSION, opset_import=opsets, producer_name="quickset"
        )
        self._graph, self._taken, self._n_bytes = self.model.graph, set(input_names), 0
        self._graph.name = "quickset"

    def input(self, name: str, dtype: Any, shape: Sequence[int] = ()) -> str:
        """`shape` is that of one row."""
        self._graph.input.append(_declaration(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: Sequence[int] = ()) -> None:
        name = self._new_name(name)
        self._graph.node.append(helper.make_node("Identity", [value], [name], name))
        self._graph.output.append(_declaration(name, dtype, shape))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add an operator, and return the name of its first result."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        outputs = [self._new_name() for _ in range(2 if operator in ("StringSplit", "TopK") else 1)]
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        node = self._graph.node.add(op_type=operator, domain=domain, input=inputs, output=outputs)
        node.name = outputs[0]  # onnxruntime 1.21 refuses nodes without names
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                value = numpy_helper.from_array(value)
            if isinstance(value, list) and isinstance(value[0], int):  # make_attribute is slow
                node.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=value)
            else:
                node.attribute.append(helper.make_attribute(name, value))
        self._count(node.ByteSize())
        return outputs[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def side_by_side(self, columns: Sequence[str]) -> str:
        """(rows,) values as one of (rows, columns)."""
        return self("Concat", *(self("Unsqueeze", column, [1]) for column in columns), axis=1)

    def last_not_above(self, table: str, count: int, values: str) -> Any:
        """Places in an ascending table, or 0, by a binary search that is unrolled."""
        at: Any = 0
        while half := count // 2:
            ahead = self("Add", at, half)
            at = self("Where", self("LessOrEqual", self("Gather", table, ahead), values), ahead, at)
            count -= half
        return at

    def _constant(self, value: Any) -> str:
        name, array = self._new_name(), np.asarray(value)
        self._count(array.nbytes)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _new_name(self, wanted: str | None = None) -> str:
        name = unused_name(wanted or f"v{len(self._taken)}", self._taken)
        self._taken.add(name)
        return name

    def _count(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        check_size(self._n_bytes, "ONNX")


def _declaration(name: str, dtype: Any, shape: Sequence[int]) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *shape])
