"""Tells from a function's bytecode whether it only hands an image to steps that it has stored.

Nothing of the user's is called: the instructions are followed with a stand-in for the image, and
one that could do anything else makes the function unreadable. This needs only the standard library.
"""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

_MOST_INSTRUCTIONS = 10_000
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _UnreadableError(Exception):
    pass


class _StandIn:
    """Something that exists only while the function runs."""


@dataclass(eq=False)
class Image(_StandIn):
    """The function's argument, or what `step` makes of `source`."""

    step: Any = None
    source: Image | None = None

    def history(self) -> list[Image]:
        """The results on the way from the argument to this one."""
        return [] if self.source is None else [*self.source.history(), self]


@dataclass
class ByKeyword:
    """A step that is called as Albumentations' are."""

    step: Any

    def __call__(self, image: Any) -> Any:
        return self.step(image=image)["image"]


@dataclass
class Unpacking:
    """A step that is called with the items of its argument."""

    step: Any

    def __call__(self, items: Any) -> Any:
        return self.step(*items)


def to_rgb(image: Any) -> Any:
    return image.convert("RGB")


@dataclass
class _Targets(_StandIn):
    """The dictionary that a call by keyword returns."""

    image: Image


class _Annotations(_StandIn):
    """A second argument, which has to go wherever the image goes."""


@dataclass
class _Action(_StandIn):
    """A callable that the reader carries out itself."""

    run: Callable[..., Any]


@dataclass
class _Loop(_StandIn):
    items: Any


class _OwnList(list[Any]):
    """One that the function has made, and so may add to."""


def read(function: object) -> Image | list[Image] | tuple[Image, ...] | None:
    """What a function or a method returns for one image, or None if its code does anything else.

    Every call that it makes is in the history of the result, and there is at least one. If it also
    takes a target, it must hand both to one step.
    """
    reader = _Reader()
    try:
        result = reader.enter(function, [Image()])
    except (_UnreadableError, LookupError):
        return None
    images = result if type(result) in (_OwnList, tuple) else [result]
    if reader.joint and type(result) is not Image:
        return None
    if not reader.made or any(type(image) is not Image for image in images):
        return None
    if reader.made != {each for image in images for each in image.history()}:
        return None
    return list(result) if type(result) is _OwnList else result


def _require(condition: object) -> None:
    if not condition:
        raise _UnreadableError


def _is_torch_module(value: object) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch.nn"), "Module", ()))


def stored(owner: Any, name: str) -> Any:
    """An attribute that takes no code to get. LookupError for any other, such as a property."""
    if type(owner) is ModuleType:
        return vars(owner)[name]
    kind = type(owner)
    if inspect.getattr_static(kind, "__getattribute__") is not object.__getattribute__:
        raise LookupError(name)
    inherited = [vars(base)[name] for base in kind.__mro__ if name in vars(base)][:1]
    if inherited and type(inherited[0]) is MemberDescriptorType and hasattr(owner, name):
        return getattr(owner, name)  # a slot
    method = inherited and type(inherited[0]) is FunctionType
    if inherited and not method and hasattr(type(inherited[0]), "__get__"):
        raise LookupError(name)
    own = vars(owner) if kind.__dictoffset__ else {}
    if name in own:
        return own[name]
    if inherited:
        return MethodType(inherited[0], owner) if method else inherited[0]
    return (own["_modules"] if _is_torch_module(owner) else {})[name]


class _Reader:
    """What the frames of one function and its comprehensions share."""

    def __init__(self) -> None:
        self.made: set[Image] = set()
        self.instructions = 0
        self.globals: dict[str, Any] = {}
        self.joint: tuple[Image, _Annotations] | None = None  # the arguments, if there are two

    def enter(self, function: Any, arguments: list[Any]) -> Any:
        if type(function) is MethodType:
            function, arguments = function.__func__, [function.__self__, *arguments]
        _require(type(function) is FunctionType)
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount]
        if len(names) - len(defaults) == len(arguments) + 1:
            self.joint = arguments[-1], _Annotations()
            arguments = [*arguments, self.joint[1]]
        _require(len(names) - len(defaults) <= len(arguments) <= len(names))
        variables = dict(function.__kwdefaults__ or {})
        variables.update(zip(reversed(names), reversed(defaults)))
        variables.update(zip(names, arguments))
        try:
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:  # one is not set yet
            raise _UnreadableError from None
        self.globals = {"range": range, **function.__globals__}
        return _Frame(self, code, {**variables, **dict(zip(code.co_freevars, cells))}).run()

    def apply(self, step: Any, image: Any) -> Image:
        _require(type(image) is Image and not (self.joint and self.made))
        made = Image(step, image)
        self.made.add(made)
        return made

    def call(self, callee: Any, arguments: list[Any], keywords: tuple[str, ...]) -> Any:
        if self.joint:
            _require(list(map(id, arguments)) == list(map(id, self.joint)) and not keywords)
            _require(type(callee) is not _Action)
            arguments = arguments[:1]
        _require(len(arguments) == 1)
        if type(callee) is _Action and not keywords:
            return callee.run(*arguments)
        if callee is range and not keywords and type(arguments[0]) is int:
            return range(arguments[0])
        _require(not issubclass(type(callee), _StandIn) and keywords in ((), ("image",)))
        if keywords:
            return _Targets(self.apply(ByKeyword(callee), *arguments))
        return self.apply(callee, *arguments)

    def convert(self, image: Image, mode: object) -> Image:
        _require(type(mode) is str and mode == "RGB")
        return self.apply(to_rgb, image)


class _Frame:
    """A stack machine. The NULLs and selves that CPython keeps beside callables are left out."""

    def __init__(self, reader: _Reader, code: CodeType, variables: dict[str, Any]) -> None:
        self.reader, self.code, self.variables = reader, code, variables
        self.program = list(dis.get_instructions(code))
        self.stack: list[Any] = []
        self.keywords: tuple[str, ...] = ()
        self.next = 0
        # Those that are not reached count too: they may catch exceptions.
        _require(all(each.opname in _HANDLERS for each in self.program))
        _require(not code.co_flags & _SUSPENDS)

    def run(self) -> Any:
        while (op := self.program[self.next]).opname != "RETURN_VALUE":
            self.next += 1
            self.reader.instructions += 1
            _require(self.reader.instructions < _MOST_INSTRUCTIONS)
            _HANDLERS[op.opname](self, op)
        return self.stack.pop()

    def take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]


_Handler = Callable[[_Frame, Any], None]
_HANDLERS: dict[str, _Handler] = {}


def _handles(names: str) -> Callable[[_Handler], _Handler]:
    """The names are those of Python 3.9 to 3.14."""

    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


@_handles("NOP RESUME PRECALL PUSH_NULL COPY_FREE_VARS MAKE_CELL EXTENDED_ARG NOT_TAKEN END_FOR")
@_handles("RETURN_VALUE RERAISE")  # the second only ends a comprehension that has raised
def _ignore(frame: _Frame, op: Any) -> None:
    pass


@_handles("LOAD_CONST LOAD_SMALL_INT LOAD_CLOSURE")
def _load_constant(frame: _Frame, op: Any) -> None:
    frame.stack.append(op.argval)


@_handles("LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_DEREF")
@_handles("LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW")
def _load(frame: _Frame, op: Any) -> None:
    names = op.argval if type(op.argval) is tuple else [op.argval]
    frame.stack += [frame.variables[name] for name in names]


@_handles("LOAD_FAST_AND_CLEAR")
def _set_aside(frame: _Frame, op: Any) -> None:
    frame.stack.append(frame.variables.pop(op.argval, _StandIn()))


@_handles("STORE_FAST STORE_DEREF STORE_FAST_STORE_FAST")
def _store(frame: _Frame, op: Any) -> None:
    for name in op.argval if type(op.argval) is tuple else [op.argval]:
        _require(name not in frame.code.co_freevars)
        frame.variables[name] = frame.stack.pop()


@_handles("STORE_FAST_LOAD_FAST")
def _store_and_load(frame: _Frame, op: Any) -> None:
    frame.variables[op.argval[0]] = frame.stack.pop()
    frame.stack.append(frame.variables[op.argval[1]])


@_handles("LOAD_GLOBAL")
def _load_global(frame: _Frame, op: Any) -> None:
    frame.stack.append(frame.reader.globals[op.argval])


@_handles("LOAD_ATTR LOAD_METHOD")
def _load_attribute(frame: _Frame, op: Any) -> None:
    owner = frame.stack.pop()
    if type(owner) is _OwnList and op.argval == "append":
        frame.stack.append(_Action(owner.append))
    elif type(owner) is Image and op.argval == "convert":
        frame.stack.append(_Action(lambda mode: frame.reader.convert(owner, mode)))
    else:
        _require(not issubclass(type(owner), _StandIn))
        frame.stack.append(stored(owner, op.argval))


@_handles("BINARY_SUBSCR BINARY_OP")
def _subscript(frame: _Frame, op: Any) -> None:
    owner, key = frame.take(2)
    _require((op.opname == "BINARY_SUBSCR" or op.argrepr == "[]") and type(key) in (int, str))
    if type(owner) is _Targets:
        owner = {"image": owner.image}
    _require(type(owner) is dict or (type(owner) in (list, tuple) and type(key) is int))
    frame.stack.append(owner[key])


@_handles("KW_NAMES")
def _name_keywords(frame: _Frame, op: Any) -> None:
    frame.keywords = frame.code.co_consts[op.arg]


@_handles("CALL CALL_KW CALL_METHOD CALL_FUNCTION CALL_FUNCTION_KW")
def _call(frame: _Frame, op: Any) -> None:
    keywords = frame.stack.pop() if op.opname.endswith("_KW") else frame.keywords
    frame.keywords = ()
    # Python 3.11 passes a comprehension its iterator in the place of a self.
    callee, *arguments = frame.take(1 + (op.arg or type(frame.stack[-1]) is _Loop))
    frame.stack.append(frame.reader.call(callee, arguments, keywords))


@_handles("CALL_FUNCTION_EX")
def _call_unpacking(frame: _Frame, op: Any) -> None:
    _require(not op.arg and not frame.reader.joint)  # it has no keywords
    callee, items = frame.take(2)
    _require(not issubclass(type(callee), _StandIn))
    frame.stack.append(frame.reader.apply(Unpacking(callee), items))


@_handles("MAKE_FUNCTION")
def _make_comprehension(frame: _Frame, op: Any) -> None:
    """Before Python 3.12 a comprehension is a function."""
    if type(frame.stack[-1]) is str:  # its name, before 3.11
        frame.stack.pop()
    code = frame.stack.pop()
    _require(code.co_name == "<listcomp>")
    frame.take(bool(code.co_freevars))

    def run(loop: _Loop) -> Any:
        return _Frame(frame.reader, code, {**frame.variables, ".0": loop}).run()

    frame.stack.append(_Action(run))


@_handles("BUILD_LIST BUILD_TUPLE")
def _build(frame: _Frame, op: Any) -> None:
    frame.stack.append((_OwnList if op.opname == "BUILD_LIST" else tuple)(frame.take(op.arg)))


@_handles("LIST_APPEND")
def _append(frame: _Frame, op: Any) -> None:
    item = frame.stack.pop()
    _require(type(frame.stack[-op.arg]) is _OwnList)
    frame.stack[-op.arg].append(item)


@_handles("POP_TOP POP_ITER")
def _pop(frame: _Frame, op: Any) -> None:
    frame.stack.pop()


@_handles("SWAP ROT_TWO")
def _swap(frame: _Frame, op: Any) -> None:
    stack, other = frame.stack, -(op.arg or 2)
    stack[-1], stack[other] = stack[other], stack[-1]


@_handles("GET_ITER")
def _begin_loop(frame: _Frame, op: Any) -> None:
    items = frame.stack.pop()
    if type(items) is getattr(sys.modules.get("torch.nn"), "ModuleList", None):
        items = list(items)
    _require(type(items) in (list, tuple, range, _OwnList, _Loop))
    frame.stack.append(items if type(items) is _Loop else _Loop(iter(items)))


@_handles("JUMP_ABSOLUTE JUMP_BACKWARD")
def _jump(frame: _Frame, op: Any) -> None:
    frame.next = [each.offset for each in frame.program].index(op.argval)


@_handles("FOR_ITER")
def _continue_loop(frame: _Frame, op: Any) -> None:
    _require(type(frame.stack[-1]) is _Loop)
    for item in frame.stack[-1].items:
        frame.stack.append(item)
        return
    if sys.version_info < (3, 13):  # later ones have an instruction for this
        frame.stack.pop()
    _jump(frame, op)
