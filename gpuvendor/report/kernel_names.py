"""Short names for kernels: the function, and only those of its arguments that tell it from its namesakes."""

import re
from collections import Counter
from collections.abc import Iterable

WHOLE = 60  # characters; a list of template arguments that fits is not cut
WIDTH = 100

_SCOPE = re.compile(r"(?:\(anonymous namespace\)|(?<!\w)\w+)?::")
_CAST = re.compile(r"\([\w ]+\)(?=-?\d)")
# A template of a few numbers, such as a tile's shape, is one word.
_WORD = re.compile(r"\w+<(?:(?:-?\d+\w*|true|false)(?:, )?){1,6}>|[^<>(), ][^<>(),]*")


def _bare(name: str) -> str:
    return _CAST.sub("", _SCOPE.sub("", name)).replace(" >", ">")


def _telling(words: dict[str, list[str]]) -> dict[str, list[int]]:
    """For each name, the places at which its words part from those of a name that was alike until there."""
    places: dict[str, list[int]] = {name: [] for name in words}
    pending = [(list(words), 0)]
    while pending:
        names, at = pending.pop()
        branches: dict[str, list[str]] = {}
        for name in (name for name in names if at < len(words[name])):
            branches.setdefault(words[name][at], []).append(name)
        for branch in branches.values():
            if len(branch) < len(names):
                for name in branch:
                    places[name].append(at)
            if len(branch) > 1:
                pending.append((branch, at + 1))
    return places


def _with_gaps(words: list[str], kept: Iterable[int]) -> str:
    parts, done = [], 0
    for at in sorted({at for at in kept if at < len(words)}):
        if at > done:
            parts.append("...")
        parts.append(words[at])
        done = at + 1
    if done < len(words):
        parts.append("...")
    return ", ".join(parts)


def _of_function(function: str, rests: dict[str, str]) -> dict[str, str]:
    """`rests` has what follows the function in each name."""
    plain = {name: function + re.sub(r"(?<=>)\(.*|^\(.*", "", rest) for name, rest in rests.items()}
    if len(set(plain.values())) == len(plain) and max(map(len, plain.values())) <= len(function) + WHOLE:
        return plain
    words = {name: _WORD.findall(rest) for name, rest in rests.items()}
    short = {}
    for name, places in _telling(words).items():
        # The first template argument is often the real kernel, as in CUTLASS's Kernel<Gemm<...>>.
        opening, closing, first = ("<", ">", [0]) if rests[name].startswith("<") else ("(", ")", [])
        short[name] = f"{function}{opening}{_with_gaps(words[name], [*first, *places])}{closing}"
    return short


def shortened(names: Iterable[str]) -> dict[str, str]:
    """No two get the same. Those that would, as when only a namespace differs, are numbered."""
    by_function: dict[str, dict[str, str]] = {}
    for name in sorted(set(names)):
        function = re.split(r"[<(]", bare := _bare(name), maxsplit=1)[0]
        by_function.setdefault(function, {})[name] = bare.removeprefix(function)
    short = {
        name: text if len(text) <= WIDTH else f"{text[: WIDTH // 2 - 3]}...{text[-WIDTH // 2 :]}"
        for function, rests in by_function.items()
        for name, text in _of_function(function, rests).items()
    }
    taken, counts = set(short.values()), Counter(short.values())
    for name, text in short.items():
        if counts[text] > 1:
            numbered = (f"{text} #{number}" for number in range(1, len(taken) + 2))
            short[name] = next(candidate for candidate in numbered if candidate not in taken)
            taken.add(short[name])
    return short
