"""Making a cell's values again from what `packing.py` stored. It changes nothing that the notebook holds."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from oryxnb.cells.arrays import address, blocks_of, is_contiguous, root_of
from oryxnb.cells.census import Census, put_slots
from oryxnb.cells.doubt import Doubt
from oryxnb.store.cell_results import CellResults
from oryxnb.workflow.pictures import renumber_transforms


def layout_of(array: Any, whole: bool) -> Any:
    """With `whole`, also where it lies in the memory that it is a view of."""
    root = root_of(array)
    within = (root.nbytes, address(array) - address(root), is_contiguous(root)) if whole else None
    return array.shape, array.strides, str(array.dtype), within


class Unpacker:
    def __init__(
        self,
        store: CellResults,
        pieces: list[tuple[str, int]],
        census: Census,
        code: Callable[[], dict[str, CodeType]],
    ) -> None:
        self._store, self._pieces, self._census, self._code = store, pieces, census, code
        self._made: dict[int, Any] = {}
        self._entries, self._body = pickle.loads(self._read(0))

    def unpack(self) -> Any:
        return self._load(*self._body)[0]

    def _read(self, piece: int) -> Any:
        digest, size = self._pieces[piece]
        numpy = sys.modules.get("numpy")
        memory = numpy.empty(size, "u1") if numpy and piece else bytearray(size)  # which need not be zeroed
        self._store.read_into(digest, memory)
        return memory

    def _load(self, data: bytes, pieces: list[int]) -> Any:
        return _Unpickler(self, data, map(self._read, pieces)).load()

    def object(self, number: int) -> Any:
        if number not in self._made:
            self._made[number] = self._from_entry(*self._entries[number])
        return self._made[number]

    def _from_entry(self, kind: str, *parts: Any) -> Any:
        match kind:
            case "input":
                return self._census.by_path[parts[0]]
            case "library":
                found = vars(sys.modules[parts[0]])[parts[1]]
                if type(found).__name__ != parts[2]:
                    raise Doubt(f"{parts[0]}.{parts[1]} is not as it was")
                return found
            case "globals":
                return vars(sys.modules[parts[0]])
            case "code":
                return self._code()[parts[0]]
            case "table":
                return self._load(*parts)
            case "array":
                return self._array(*parts)
        return self._view(*parts)

    def _array(self, shape: Any, dtype: Any, order: str, is_writeable: bool, memory: int | bytes) -> Any:
        array = sys.modules["numpy"].empty(shape, dtype, order)
        if isinstance(memory, int):
            self._store.read_into(self._pieces[memory][0], array.ravel(order).view("u1"))
        elif memory:
            memoryview(array.ravel(order).view("u1"))[:] = memory
        array.flags.writeable = is_writeable
        return array

    def _view(self, number: int, block: int | None, layout: Any, place: Any, is_writeable: bool) -> Any:
        base = self.object(number) if block is None else blocks_of(self.object(number))[block]
        if layout_of(base, whole=layout[-1] is not None) != layout:
            raise Doubt("an array is laid out otherwise than it was")
        shape, dtype, offset, strides = place
        root = root_of(base)
        view = sys.modules["numpy"].ndarray(
            shape, dtype, root, offset + address(base) - address(root), strides
        )
        view.flags.writeable = is_writeable
        return view


class _Unpickler(pickle.Unpickler):
    def __init__(self, unpacker: Unpacker, data: bytes, buffers: Any) -> None:
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._unpacker = unpacker

    def persistent_load(self, number: int) -> Any:
        return self._unpacker.object(number)


def new_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, contents: list[Any]) -> None:
    cell.cell_contents = contents[0]


def new_function(code: CodeType, names: dict[str, Any], closure: Any) -> FunctionType:
    return FunctionType(code, names, closure=closure)


def set_attributes(item: Any, state: dict[str, Any]) -> None:
    for name, value in state.items():
        setattr(item, name, value)


def new_object(kind: type) -> Any:
    return object.__new__(kind)


def fill_object(item: Any, state: tuple[dict[str, Any] | None, list[Any]]) -> None:
    if state[0] is not None:
        object.__setattr__(item, "__dict__", state[0])
    put_slots(item, state[1])


def closed_file(name: str, mode: str, encoding: str | None) -> Any:
    with open(os.devnull, mode.replace("x", "w"), encoding=encoding) as file:
        buffered: Any = getattr(file, "buffer", file)
        buffered.raw.name = name
    return file


def add_to_frames(additions: list[tuple[Any, dict[str, Any]]], _later_ones: None) -> None:
    for frame, attributes in additions:
        vars(frame).update(attributes)


def add_canvases(figures: list[tuple[Any, Any]]) -> None:
    for figure, canvas in figures:
        canvas(figure)
        renumber_transforms(figure)
