"""The functions that take a format: `to_char` and `format`. It must be a constant, which is compiled into SQL."""

import re
from collections.abc import Iterator

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_text
from millpond_engine.query.postgres.calls import applied, filled
from millpond_engine.query.postgres.identifiers import quoted_identifier
from millpond_engine.query.postgres.nodes import (
    bare,
    constant_text,
    sql,
    unsupported,
)
from millpond_engine.query.postgres.types import TIME_KINDS, Scope, typed
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

# Each numeric field has its value and its width.
_NUMBERS = {
    "HH24": ("hour(x)", 2),
    "HH12": ("(hour(x) + 11) % 12 + 1", 2),
    "HH": ("(hour(x) + 11) % 12 + 1", 2),
    "MI": ("minute(x)", 2),
    "SSSSS": ("hour(x) * 3600 + minute(x) * 60 + second(x)", 1),
    "SSSS": ("hour(x) * 3600 + minute(x) * 60 + second(x)", 1),
    "SS": ("second(x)", 2),
    "YYYY": ("year(x)", 4),
    "YYY": ("year(x) % 1000", 3),
    "YY": ("year(x) % 100", 2),
    "Y": ("year(x) % 10", 1),
    "IYYY": ("isoyear(x)", 4),
    "IYY": ("isoyear(x) % 1000", 3),
    "IY": ("isoyear(x) % 100", 2),
    "I": ("isoyear(x) % 10", 1),
    "IDDD": ("(week(x) - 1) * 7 + isodow(x)", 3),
    "IW": ("week(x)", 2),
    "ID": ("isodow(x)", 1),
    "MM": ("month(x)", 2),
    "DDD": ("dayofyear(x)", 3),
    "DD": ("day(x)", 2),
    "D": ("dayofweek(x) + 1", 1),
    "Q": ("quarter(x)", 1),
    "WW": ("(dayofyear(x) + 6) // 7", 2),
    "W": ("(day(x) + 6) // 7", 1),
    "CC": ("century(x)", 2),
    "J": ("CAST(x AS DATE) - DATE '2000-01-01' + 2451545", 1),
}
_FRACTIONS = {"MS": 3, "US": 6, **{f"FF{digits}": digits for digits in range(1, 7)}}
_NAMES = {"MONTH": ("%B", 9), "MON": ("%b", 0), "DAY": ("%A", 9), "DY": ("%a", 0), "AM": ("%p", 0), "PM": ("%p", 0)}
# `east` is the number of minutes by which the time is ahead of UTC.
_HOURS_EAST, _MINUTES_EAST = (
    "printf('%s%02d', if(east < 0, '-', '+'), abs(east) // 60)",
    "printf('%02d', abs(east) % 60)",
)
_TEXTS = {
    **dict.fromkeys(("A.M.", "P.M."), "if(hour(x) < 12, 'A.M.', 'P.M.')"),
    "TZH": _HOURS_EAST,
    "TZM": _MINUTES_EAST,
    "OF": f"{_HOURS_EAST} || if(east % 60 = 0, '', ':' || {_MINUTES_EAST})",
    "TZ": "zone",
}
_UTC_ONLY = """if(main.regexp_matches(main.current_setting('TimeZone'), '(?i)^(etc/)?utc$'), 'UTC',
    error('SQLSTATE 0A000: "TZ" in a format of to_char is supported only in UTC; use OF'))"""
_INTERVAL_FIELDS = ("HH24", "MI", "SS", "DD", "MM", "YYYY")
_REFUSED = ("RM", "Y,YYY", "FX", "BC", "AD", "B.C.", "A.D.")
_FIELDS = sorted([*_NUMBERS, *_FRACTIONS, *_NAMES, *_TEXTS, *_REFUSED], key=len, reverse=True)
_SPELLINGS = [*_FIELDS, *map(str.lower, _FIELDS), "Month", "Mon", "Day", "Dy"]
_ANY_FIELD = "|".join(map(re.escape, sorted(_SPELLINGS, key=len, reverse=True)))
_TIME_PIECE = re.compile(rf'(FM|fm|TM(?=[MmDd][OoAaYy]))?({_ANY_FIELD})(TH|th)?|"([^"\\]*)"|(.)', re.DOTALL)
_LITERAL = r'(?:[$%# ()]|"[^"\\]*")*'
_NUMBER_FORMAT = re.compile(
    rf"(?P<trimmed>FM)?(?P<prefix>L|{_LITERAL})(?P<plus>S)?(?P<whole>[90][90,G]*)(?:[.D](?P<fraction>[90]+))?"
    rf"(?P<sign>S|MI|PR)?(?P<suffix>{_LITERAL})",
    re.IGNORECASE,
)
_FORMAT_FIELD = re.compile(r"%(?:(\d+)\$)?(?P<width>-?\d+)?(?P<form>.?)", re.DOTALL)
_QUOTING = {"s": "pg._output", "I": "pg._quote_ident", "L": "pg.quote_nullable"}


def time_to_char(template: Node) -> str:
    """Return the SQL that formats the timestamp `x`."""
    pieces = [_time_piece(found) for found in _TIME_PIECE.finditer(constant_text(template, "a format of to_char"))]
    return f"CASE WHEN isfinite(x) THEN concat({', '.join(pieces)}) END" if pieces else "CAST(NULL AS VARCHAR)"


def interval_to_char(template: Node) -> str:
    """Return the SQL that formats the interval `x`, each of whose fields has its own sign."""
    pieces = []
    for found in _TIME_PIECE.finditer(constant_text(template, "a format of to_char")):
        if (key := (found[2] or "").upper()) and (key not in _INTERVAL_FIELDS or found[3]):
            raise unsupported(f'"{found[0]}" in the format of an interval')
        value = _NUMBERS[key][0] if key else ""
        # PostgreSQL counts the sign of the days in their width, and no other sign.
        is_padded = key not in ("", "DD")
        pieces.append(
            f"if({value} < 0, '-', '') || {_time_piece(found).replace(value, f'abs({value})')}"
            if is_padded
            else _time_piece(found)
        )
    return f"CASE WHEN x IS NOT NULL THEN concat({', '.join(pieces)}) END" if pieces else "CAST(NULL AS VARCHAR)"


def _time_piece(found: re.Match[str]) -> str:
    is_trimmed, field, ordinal, quoted, literal = found.groups()
    if not field and literal not in ('"', "\\"):
        return quote_text(literal or quoted)
    key = (field or "").upper()
    if key in _NUMBERS:
        value, width = _NUMBERS[key]
        digits = f"printf('%0{1 if is_trimmed else width}d', {value})"
        return f"{digits} || {'upper' if ordinal == 'TH' else ''}(pg._ordinal({value}))" if ordinal else digits
    if key in _TEXTS and not ordinal:
        return f"{'lower' if field.islower() else ''}({_TEXTS[key]})"
    if key in _FRACTIONS and not ordinal:
        return f"strftime(x, '%f')[1:{_FRACTIONS[key]}]"
    if key not in _NAMES or ordinal:
        raise unsupported(f'"{found[0]}" in a format of to_char')
    code, width = _NAMES[key]
    name = f"{'upper' if field.isupper() else 'lower' if field.islower() else ''}(strftime(x, '{code}'))"
    return f"rpad({name}, {width}, ' ')" if width and not is_trimmed else name


def number_to_char(template: Node) -> str:
    """Return the SQL that formats the number `x`, for a format of digits, thousands separators and a point."""
    text = constant_text(template, "a format of to_char")
    found = _NUMBER_FORMAT.fullmatch(text)
    is_trimmed, prefix, plus, whole, fraction, sign, suffix = found.groups("") if found else [""] * 7
    whole, sign = whole.upper().replace("G", ","), sign.upper()
    if not re.fullmatch(r"[90]+|[90]{1,3}(,[90]{3})+", whole) or (plus and sign):
        raise unsupported(f'the format "{text}" of to_char')
    prefix, suffix = (quote_text(" " if each in ("L", "l") else each.replace('"', "")) for each in (prefix, suffix))
    places = whole.replace(",", "")
    least = len(places.lstrip("9")) if fraction else max(len(places.lstrip("9")), 1)
    rounded = f"CAST(x AS DECIMAL(38, {len(fraction)}))"
    digits = f"ltrim(split_part(CAST(abs({rounded}) AS VARCHAR), '.', 1), '0')"
    shown = f"lpad({digits}, CAST(greatest(length({digits}), {least}) AS INTEGER), '0')"
    if "," in whole:
        shown = rf"ltrim(reverse(main.regexp_replace(reverse({shown}), '(\d{{3}})', '\1,', 'g')), ',')"
    blank = "" if is_trimmed else " "
    # These stand before and after a negative number, and then before and after any other.
    signs = {"S": ("", "-", "", "+"), "MI": ("", "-", "", blank), "PR": ("<", ">", "", blank)}
    marks = signs.get(sign, ("-", "", "+" * len(plus), ""))
    before, after = (f"if({rounded} < 0, '{marks[side]}', '{marks[side + 2]}')" for side in (0, 1))
    width = len(whole) + (sign in ("", "PR"))
    shown = f"{before} || {shown}"
    decimals = f"split_part(CAST({rounded} AS VARCHAR), '.', 2)"
    overflow = re.sub("[90]", "#", whole + (f".{fraction}" if fraction else ""))
    if not is_trimmed:
        shown = f"lpad({shown}, {width}, ' ')"
    elif fraction:
        kept = len(fraction.rstrip("9"))
        decimals = f"{decimals}[1:{kept}] || rtrim({decimals}[{kept + 1}:], '0')"
        shown += f" || if({rounded} = 0 AND {least + kept} = 0, '0', '')"
    shown += f" || '.' || {decimals}" if fraction else ""
    too_long = (
        f"{before} || '{overflow}'" if is_trimmed else f"lpad({before}, {width - len(whole)}, ' ') || '{overflow}'"
    )
    return f"{prefix} || if(length({digits}) > {len(places)}, {too_long}, {shown}) || {after} || {suffix}"


def to_number(template: Node) -> str:
    """Return the SQL that reads the text `x`. A unit may follow the number, and anything else is an error."""
    text = constant_text(template, "a format of to_number")
    found = _NUMBER_FORMAT.fullmatch(text)
    if not found or any(found.group("prefix", "plus", "sign", "suffix")):
        raise unsupported(f'the format "{text}" of to_number')
    whole, scale = found["whole"].upper().replace("G", ","), len(found["fraction"] or "")
    digits = rf"\d{{1,{len(whole.replace(',', ''))}}}"
    grouped = "|" + re.sub("[90]", r"\\d", whole) if "," in whole else ""
    pattern = rf"-?({digits}{grouped})(\.\d{{0,{scale}}})?"
    refusal = "error('SQLSTATE 22P02: the text does not fit the format of to_number: ' || x)"
    number = "replace(regexp_extract(x, '^[-\\d,.]*'), ',', '')"
    return f"CAST(if(NOT main.regexp_full_match(x, '{pattern}[\\pL %]*'), {refusal}, {number}) AS DECIMAL(38, {scale}))"


def format_pieces(template: str, count: int) -> Iterator[str]:
    """Yield the SQL for each piece of the result of `format`, whose `count` arguments are `x1`, `x2` and so on."""
    end = position = 0
    for field in _FORMAT_FIELD.finditer(template):
        yield quote_text(template[end : field.start()] + ("%" if field["form"] == "%" else ""))
        end = field.end()
        if field["form"] != "%":
            position = int(field[1] or position + 1)
            if field["form"] not in _QUOTING or not 0 < position <= count:
                raise SqlError(State.INVALID_PARAMETER_VALUE, f'format() cannot fill in "{field[0]}"')
            text, width = f"{_QUOTING[field['form']]}(x{position})", int(field["width"] or 0)
            padding = f"repeat(' ', {abs(width)} - coalesce(length({text}), 0))"
            yield from [text] if not width else [text, padding] if width < 0 else [padding, text]
    yield quote_text(template[end:])


def to_char(node: Node, scope: Scope) -> Node | None:
    if len(arguments := tree.arguments_of(node)) != 2:
        return None
    value, kind = arguments[0], scope.kind(arguments[0])
    names = {"x": typed(make.column("_x"), scope.type(value))}
    if kind in ("int", "numeric", "float"):
        body = number_to_char(arguments[1])
    elif kind == "interval":
        body = interval_to_char(arguments[1])
    elif kind in TIME_KINDS:
        body, is_zoned = time_to_char(arguments[1]), kind in ("timestamptz", "date")
        names["x"] = sql("DATE '0001-01-01' + _x" if kind == "time" else "CAST(_x AS TIMESTAMP)")
        names["east"] = sql("main.timezone(CAST(_x AS TIMESTAMPTZ)) // 60" if is_zoned else "0")
        names["zone"] = sql(_UTC_ONLY if is_zoned else "''")
    else:
        return None
    return sql("invoke(lambda _x: body, value)", body=filled(body, scope, **names), value=value)


def format_call(node: Node, scope: Scope) -> Node | None:
    template, *values = tree.arguments_of(node) or [make.constant(None)]
    text = tree.text_of(bare(template))
    if text is None:
        raise unsupported("a format that is not a constant")
    if "%" not in text and "{" in text and values:
        return None  # This is DuckDB's format. PostgreSQL would drop the arguments, which nobody means.
    pieces = ", ".join(format_pieces(text, len(values)))
    return filled(f"concat({pieces})", scope, **{f"x{number}": each for number, each in enumerate(values, 1)})


def to_number_call(node: Node, scope: Scope) -> Node | None:
    if len(arguments := tree.arguments_of(node)) != 2:
        return None
    return sql(to_number(arguments[1]), x=arguments[0])


def quote_ident(node: Node, scope: Scope) -> Node:
    [name] = applied("_text", tree.arguments_of(node)[:1], scope)
    return sql(quoted_identifier(), word=name)
