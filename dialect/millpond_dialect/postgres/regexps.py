"""Decides whether PostgreSQL and DuckDB would take the same text for a regular expression's match.

DuckDB takes the first match in the order of the alternatives and quantifiers. PostgreSQL takes the longest, or the
shortest if the first quantifier is lazy. Both rules are run side by side on the pattern's automaton, over all texts.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

_TOKEN = re.compile(
    r"(?s)\(\?[a-z]+\)|\(\?:|\\x[0-9a-fA-F]{2}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(?:[*+?]|\{\d+(?:,\d*)?\})\??|."
)
_QUANTIFIER = re.compile(r"(?:([*+?])|\{(\d+)(,(\d*))?\})(\?)?")
_LITERAL = re.compile(r"(?:[^\\.^$|?*+()\[\]{}]|\\\W)*")
_LITERAL_GROUP = re.compile(
    rf"(?s)\\.|\[\^?\]?[^\]]*\]|(^|\((?:\?:)?)({_LITERAL.pattern}(?:\|{_LITERAL.pattern})+)(?=\)|$)"
)
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "word": r"\w"}
_CLASSES |= {"space": r"\s", "blank": r" \t", "punct": r"!-/:-@\[-`{-~", "xdigit": "0-9a-fA-F"}
_CLASSES |= {"cntrl": r"\x00-\x1f\x7f", "print": " -~", "graph": "!-~", "ascii": r"\x00-\x7f"}
_ASSERTIONS = ("^", "$", r"\A", r"\z", r"\b", r"\B")
_BOUNDS = {"*": ("0", ""), "+": ("1", ""), "?": ("0", "1")}
_MOST_STATES = 2000
_MATCH = 0
# What is on either side of a place in a text: its edge, a word's character, or another.
_EDGE, _WORD, _OTHER = range(3)


@dataclass
class _Repeat:
    part: "_Part"
    least: int
    most: int | None
    is_lazy: bool


_Part = str | _Repeat | list[list["_Part"]]
"""One character or assertion, a repetition, or alternatives that are each a sequence."""


@dataclass
class Pattern:
    """A pattern in DuckDB's syntax. Each state of its automaton has a test, and the next states in their order."""

    prefers_shortest: bool = False
    _states: list[tuple[str, list[int]]] = field(default_factory=lambda: [("", [])])
    _characters: dict[str, frozenset[str]] = field(default_factory=dict)
    _start: int = _MATCH

    @classmethod
    def read(cls, text: str, *, ignores_case: bool) -> Self | None:
        """Return a pattern's automaton, or None for syntax that is not known."""
        tokens = _TOKEN.findall(text)[::-1]
        ignores_case |= text.startswith("(?i)")
        alphabet = {*map(chr, range(128)), *text, "\uffff"}
        try:
            whole = _alternatives(tokens)
            pattern = cls(_is_lazy(whole) is True)
            pattern._start = pattern._add(whole, _MATCH)
            for test in {test for test, _ in pattern._states} - {"", *_ASSERTIONS}:
                pattern._characters[test] = _matching(test, alphabet, ignores_case)
        except (ValueError, KeyError, IndexError, re.error):
            return None
        return None if tokens else pattern

    def _add(self, part: _Part, following: int) -> int:
        """Add the states of a part that leads to another state, and return the first of them."""
        if isinstance(part, str):
            return self._state(part, [following])
        if isinstance(part, list):
            return self._state("", [self._add_sequence(each, following) for each in part])
        first = following
        for _ in range(1 if part.most is None else part.most - part.least):
            choice = self._state("", [])
            ways = [self._add(part.part, choice if part.most is None else first), following]
            self._states[choice][1].extend(ways[::-1] if part.is_lazy else ways)
            first = choice
        return self._add_sequence([part.part] * part.least, first)

    def _add_sequence(self, parts: list[_Part], following: int) -> int:
        for part in reversed(parts):
            following = self._add(part, following)
        return following

    def _state(self, test: str, following: list[int]) -> int:
        if len(self._states) > _MOST_STATES:
            raise ValueError
        self._states.append((test, following))
        return len(self._states) - 1

    def _reached(self, states: Iterable[int], before: int, after: int) -> list[int]:
        """Return, in order of preference, the states that read a character or match, and that these lead to."""
        is_boundary = (before == _WORD) != (after == _WORD)
        holds = {"": True, "^": before == _EDGE, r"\A": before == _EDGE, "$": after == _EDGE, r"\z": after == _EDGE}
        holds |= {r"\b": is_boundary, r"\B": not is_boundary}
        seen, found, pending = set(), [], list(states)[::-1]
        while pending:
            if (state := pending.pop()) not in seen:
                seen.add(state)
                test, following = self._states[state]
                if state == _MATCH or test not in holds:
                    found.append(state)
                elif holds[test]:
                    pending += following[::-1]
        return found

    def _after(self, states: Iterable[int], character: str) -> tuple[int, ...]:
        steps = (self._states[each] for each in states if each != _MATCH)
        return tuple(following[0] for test, following in steps if character in self._characters[test])

    @cached_property
    def has_same_matches(self) -> bool:
        """Whether the two rules end a match at the same place in every text."""
        sets = list(self._characters.values())
        kinds = {(_kind(x), *(x in each for each in sets)): x for x in sorted({" ", "a"}.union(*sets))}
        start = (self._start,)
        # A situation has DuckDB's states, all states, what came before, and whether the matches so far differ.
        pending: list[tuple[tuple[int, ...], tuple[int, ...], int, bool | None]]
        pending = [(start, start, before, None) for before in (_EDGE, _WORD, _OTHER)]
        seen = set(pending)
        while pending and len(seen) < _MOST_STATES:
            first, every, before, differs = pending.pop()
            for character in ("", *kinds.values()):
                preferred, possible = (self._reached(each, before, _kind(character)) for each in (first, every))
                now = differs
                if _MATCH in preferred:
                    now = self.prefers_shortest and differs is not None
                    preferred = preferred[: preferred.index(_MATCH)]
                elif _MATCH in possible:
                    now = True if differs is None or not self.prefers_shortest else differs
                if not character:
                    if now:
                        return False
                    continue
                rest = tuple(sorted(set(self._after(possible, character))))
                situation = self._after(preferred, character), rest, _kind(character), now
                if situation not in seen:
                    seen.add(situation)
                    pending.append(situation)
        return True

    def may_match_nothing_after_a_match(self) -> bool:
        """Return whether it can match an empty string where a longer match has ended, which only PostgreSQL counts."""
        sides = ((before, after) for before in (_WORD, _OTHER) for after in (_EDGE, _WORD, _OTHER))
        return bool(self._characters) and any(_MATCH in self._reached([self._start], *each) for each in sides)


def _kind(character: str) -> int:
    return _EDGE if not character else _WORD if re.fullmatch(r"\w", character, re.ASCII) else _OTHER


def with_longest_first(text: str) -> str:
    """Put the longest first among a pattern's alternatives that are plain words."""
    return _LITERAL_GROUP.sub(_longest_first, text)


def _longest_first(found: re.Match[str]) -> str:
    if found[2] is None:
        return found[0]
    words = re.findall(rf"({_LITERAL.pattern})\|", f"{found[2]}|")
    return found[1] + "|".join(sorted(words, key=lambda word: -len(re.sub(r"\\(.)", r"\1", word))))


def _alternatives(tokens: list[str]) -> list[list[_Part]]:
    """Read up to a closing bracket, from the end of a list of tokens that is reversed."""
    found: list[list[_Part]] = [[]]
    while tokens and tokens[-1] != ")":
        token = tokens.pop()
        if token == "|":
            found.append([])
        elif token in ("(", "(?:"):
            found[-1].append(_alternatives(tokens))
            tokens.pop()
        elif bounds := _QUANTIFIER.fullmatch(token):
            sign, least, comma, most, lazy = bounds.groups()
            least, most = _BOUNDS.get(sign) or (least, most if comma else least)
            found[-1].append(_Repeat(found[-1].pop(), int(least), None if most == "" else int(most), bool(lazy)))
        elif not token.startswith("(?"):
            found[-1].append(token)
    return found


def _is_lazy(part: _Part) -> bool | None:
    """Return whether the first part that has a preference prefers a short match. Alternatives prefer a long one."""
    if isinstance(part, str):
        return None
    if isinstance(part, _Repeat):
        return _is_lazy(part.part) if part.least == part.most else part.is_lazy
    return False if len(part) > 1 else next((each for each in map(_is_lazy, part[0]) if each is not None), None)


def _matching(test: str, alphabet: Iterable[str], ignores_case: bool) -> frozenset[str]:
    spelled = re.sub(r"\[:(\w+):\]|\\.|(?<!^)\[|[&~|]", lambda x: _CLASSES[x[1]] if x[1] else _escaped(x[0]), test)
    return frozenset(
        filter(re.compile(spelled, re.ASCII | re.DOTALL | re.IGNORECASE * ignores_case).fullmatch, alphabet)
    )


def _escaped(piece: str) -> str:
    return piece if len(piece) > 1 else f"\\{piece}"
