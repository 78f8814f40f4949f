"""For each type that both servers have: its name in each, values at its edges, and a maker of usual values."""

import struct
import uuid
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple


class Sample(NamedTuple):
    ours: str
    theirs: str
    edges: list
    usual: object


def usual_values(sample, count=300):
    random = Random(1)
    return [sample.usual(random) for _ in range(count)]


def words(text):
    return text.split("|")


def instant(random):
    fraction = random.choice([0, 500_000, random.randrange(10**6)])
    return datetime(1880, 1, 1) + timedelta(seconds=random.randrange(6 * 10**9), microseconds=fraction)


def decimal(whole, scale):
    def make(random):
        digits = random.randrange(10 ** random.randint(1, whole + scale))
        digits -= digits % 10 ** random.choice([0, 0, random.randint(0, scale + 4)])
        return f"{random.choice('-+')}{digits // 10**scale}.{digits % 10**scale:0{scale}}".replace("+", "")

    return make


def any_float(code):
    def make(random):
        if random.random() < 0.5:
            return repr(struct.unpack(code, random.randbytes(struct.calcsize(code)))[0])
        return f"{random.uniform(-9, 9):.{random.randint(0, 16)}f}e{random.randint(-12, 22)}"

    return make


def text(random):
    return "".join(random.choices('ab ,"\\\t\n\r{}.N\bé🦆', k=random.randint(0, 6)))


def interval(random):
    units = random.sample(["years", "mons", "days", "hours", "minutes", "microseconds"], random.randint(1, 3))
    return " ".join(f"{random.randint(-3, 20)} {unit}" for unit in units)


def array(element):
    def make(random):
        items = [None if random.random() < 0.1 else str(element(random)) for _ in range(random.randint(0, 4))]
        escaped = (item and item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
        return "{" + ",".join("NULL" if item is None else f'"{item}"' for item in escaped) + "}"

    return make


FLOATS = words("0|-0|NaN|Infinity|-inf|1e-4|9.9999e-5|1e-9|1e-10|100000|1e6|1e10|1e14|1e15|1e23|33554448| 1.5 |.5|+2")
DATES = words(
    "infinity|-infinity|epoch|0001-01-01|0001-12-31 BC|0044-03-15 BC|4713-01-01 BC|9999-12-31|10000-01-01|2000-02-29"
    "|20240305|March 5, 2024|5 Mar 2024|05-MAR-24|2024/3/5|12/25/2024|3/3/2024|2020-01-01 +00|2020-01-01 23:59:59-08"
)
TIMESTAMPS = DATES + words(
    "294246-12-31 23:59:59.999999|1969-12-31 23:59:59.5|2024-03-05T14:30Z|2024-03-05 2:30 PM|2024-03-05 24:00:00"
    "|2024-03-05 01:02:03.1234567|2024-03-05 12:00:00+05:30|2024-07-05 12:00 Europe/Oslo|2024-03-05 12:00 PST"
    "|Tue Mar 05 14:30:00 2024|0044-03-15 12:00:00+00:53:28 BC|2024-03-10 02:30|2024-11-03 01:30|20240305T143000"
    "|12345-07-01 12:00:00+00|2024-03-10 06:59:59+00|2024-03-10 07:00:00+00"
)
TIMES = words("00:00:00|24:00:00|23:59:59.999999|1:2|12:00 AM|10:00:00.10|04:05:06-08|2024-01-01 10:20:30")
INTERVALS = words(
    "0|1 day|-1 day|1 day -00:00:01|-1 mon 1 day|-1 year -2 mons +3 days -04:05:06.7|178956970 years 7 mons"
    "|2562047788:00:54.775807|-2562047788:00:54.775807|2147483647 days|100000000 hours|1.5 years|1.75 months|1.5 weeks"
    "|P1Y2M3DT4H5M6.5S|PT-6H3M|@ 2 days 3 hours ago|1-2|3 4:05:06|1:02.5|90 seconds|1 day 25:00:00|10|1h 30m"
)

SAMPLES = {
    "boolean": Sample("BOOLEAN", "bool", words("t|FALSE| yes |n|on|of|1|0|tru"), lambda r: r.choice("tf")),
    "smallint": Sample("SMALLINT", "int2", words("-32768|32767|+7| 8 |-0|007"), lambda r: r.randint(-999, 999)),
    "integer": Sample("INTEGER", "int4", words("-2147483648|2147483647"), lambda r: r.randint(-(10**9), 10**9)),
    "bigint": Sample("BIGINT", "int8", [-(2**63), 2**63 - 1], lambda r: r.randint(-(10**18), 10**18)),
    "real": Sample("REAL", "float4", [*FLOATS, "3.4028235e38", "1e-45"], any_float("f")),
    "double": Sample("DOUBLE", "float8", [*FLOATS, "1.7976931348623157e308", "5e-324"], any_float("d")),
    "money": Sample("DECIMAL(15,2)", "numeric(15,2)", words("0|-0.001|1.005|-1.005|1e3|.5|5.|+1| 2 "), decimal(12, 2)),
    "rate": Sample("DECIMAL(3,3)", "numeric(3,3)", words("0.999|-.9994|0"), lambda r: f"0.0{r.randint(0, 19)}"),
    "fine": Sample("DECIMAL(18,9)", "numeric(18,9)", words("999999999.999999999|1e-9|10000"), decimal(7, 9)),
    "wide": Sample("DECIMAL(38,10)", "numeric(38,10)", ["-" + "9" * 28 + "." + "9" * 10, "1e-10"], decimal(28, 10)),
    "tiny": Sample("DECIMAL(38,37)", "numeric(38,37)", ["0", "-1e-37", "9." + "9" * 37], decimal(1, 37)),
    "hugeint": Sample("HUGEINT", "numeric", [-(2**127), 2**127 - 1, 10**20], lambda r: r.randint(-99, 99) * 10**4),
    "ubigint": Sample("UBIGINT", "numeric", [0, 2**64 - 1], lambda r: r.randint(0, 10**12)),
    "bignum": Sample("BIGNUM", "numeric", [0, -256, 10**100, -(7**300)], lambda r: r.randint(-999, 999)),
    "text": Sample("VARCHAR", "text", ["", "NULL", "\\N", "\\.", " a ", "\ufeffb"], text),
    "json": Sample("JSON", "json", ['{"a":  [1, null]}', "null", '"\\n"'], lambda r: f"[{r.random()}]"),
    "bytea": Sample("BLOB", "bytea", words(r"\x|\x00fF|abc|a\\b\001|é"), lambda r: "\\x" + r.randbytes(3).hex()),
    "bits": Sample("BIT", "varbit", words("0|1|00000000|000000001|xA5"), lambda r: f"{r.getrandbits(20):b}"),
    "uuid": Sample("UUID", "uuid", ["{" + "F" * 32 + "}", "0" * 32], lambda r: uuid.UUID(int=r.getrandbits(128))),
    "date": Sample("DATE", "date", [*DATES, "5874897-12-31"], lambda r: instant(r).date()),
    "timestamp": Sample("TIMESTAMP", "timestamp", TIMESTAMPS, instant),
    "timestamptz": Sample("TIMESTAMPTZ", "timestamptz", TIMESTAMPS, lambda r: f"{instant(r)}+00"),
    "local": Sample("TIMESTAMPTZ", "timestamptz", ["2024-11-03 01:30:00", "2024-03-10 02:30:00"], instant),
    "time": Sample("TIME", "time", TIMES, lambda r: instant(r).time()),
    "timetz": Sample(
        "TIMETZ",
        "timetz",
        words("00:00:00+15:59:59|24:00:00-15:59:59|10:00+05:30|10:00 UTC|10:00:00-00:30"),
        lambda r: f"{instant(r).time()}{r.randint(-12, 12):+03}",
    ),
    "interval": Sample("INTERVAL", "interval", INTERVALS, interval),
    "integers": Sample(
        "INTEGER[]",
        "int4[]",
        words('{}|{NULL}| { 1 , null , "2" } '),
        lambda r: "{" + ",".join(r.choices(["1", "-20", "NULL"], k=r.randint(0, 3))) + "}",
    ),
    "texts": Sample("VARCHAR[]", "text[]", words(r'{""}|{"NULL","null",NULL}|{a b,c\,d}'), array(text)),
    "doubles": Sample("DOUBLE[]", "float8[]", ["{NaN,-Infinity}"], array(any_float("d"))),
    "decimals": Sample("DECIMAL(9,2)[]", "numeric(9,2)[]", ["{1,2.50}"], array(decimal(6, 2))),
    "booleans": Sample("BOOLEAN[]", "bool[]", ["{true,f}"], array(lambda r: r.choice("tf"))),
    "blobs": Sample("BLOB[]", "bytea[]", [r'{"\\x00"}'], array(lambda r: "\\x" + r.randbytes(2).hex())),
    "uuids": Sample("UUID[]", "uuid[]", ["{}"], array(lambda r: uuid.UUID(int=r.getrandbits(128)))),
    "instants": Sample("TIMESTAMPTZ[]", "timestamptz[]", ['{infinity,"0044-03-15 BC"}'], array(instant)),
    "days": Sample("DATE[]", "date[]", ["{-infinity}"], array(lambda r: instant(r).date())),
    "intervals": Sample("INTERVAL[]", "interval[]", ['{"100000000 hours"}'], array(interval)),
}
