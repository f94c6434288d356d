"""Sizes, times, rates, shares and counts, as people write and read them."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import ROUND_FLOOR, Context, Decimal

from iobench.base.redact import redact

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40
DAY = 24 * 3600

_PREFIXES = "kmgtp"
_SIZES: dict[str, int] = {"": 1, "b": 1, "byte": 1, "bytes": 1}
for _power, _prefix in enumerate(_PREFIXES, start=1):
    _SIZES |= {_prefix: 1024**_power, f"{_prefix}i": 1024**_power, f"{_prefix}ib": 1024**_power}
    _SIZES[f"{_prefix}b"] = 1000**_power

_TIMES = {
    name: Decimal(seconds)
    for names, seconds in (
        ("ns", "1e-9"),
        ("us µs μs usec", "1e-6"),
        ("ms msec millisecond milliseconds", "1e-3"),
        ("s sec secs second seconds", "1"),
        ("m min mins minute minutes", "60"),
        ("h hr hrs hour hours", "3600"),
        ("d day days", "86400"),
    )
    for name in names.split()
}

_QUANTITY = re.compile(r"([-+]?(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([^\d\s.,_].*)?", re.ASCII)
_RATE_UNITS = ("B/s", "kB/s", "MB/s", "GB/s", "TB/s")
_LARGEST = Decimal(2**62)
# From this amount on, cents say nothing.
_WHOLE_MONEY = 100


def _split(value: object, example: str) -> tuple[Decimal, str]:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"expected a value such as {example}")
    text = " ".join(str(value).replace("\u2212", "-").split())
    if re.fullmatch(r"[-+]?[\d.]*\d,\d[^:]{0,40}", text):
        raise ValueError(f"'{text}' is ambiguous: write thousands without a comma, and decimals with a point")
    match = _QUANTITY.fullmatch(text) if len(text) < 100 else None
    if not match:
        raise ValueError(f"cannot read '{redact(text)[:40]}'. Write a value such as {example}")
    number = Decimal(match[1])
    if number < 0:
        raise ValueError(f"'{text}' is negative. Write a value such as {example}")
    if number > _LARGEST:
        raise ValueError(f"'{text}' is too large. Write a value such as {example}")
    return number, match[2] or ""


def _wrong_unit(value: object, unit: str, wanted: str, example: str) -> ValueError:
    lower = unit.lower()
    if not unit:
        return ValueError(f"'{value}' needs a unit. Write {wanted} such as {example}")
    if lower in _TIMES and lower != "m":
        found = "a time"
    elif lower in _SIZES:
        found = "a size"
    elif lower.endswith(("/s", "ps")):
        found = "a rate"
    elif unit == "%":
        found = "a share"
    else:
        return ValueError(f"'{value}' has an unknown unit. Write {wanted} such as {example}")
    return ValueError(f"'{value}' is {found}, but {wanted} belongs here, such as {example}")


def _bytes_per_unit(value: object, unit: str) -> int | None:
    if re.fullmatch(r"[KMGTP]b", unit):
        raise ValueError(f"'{value}' is ambiguous: write {unit[0]}B for bytes, or {unit[0]}bit/s for a rate in bits")
    return _SIZES.get(unit.lower())


def parse_size(value: object) -> int:
    number, unit = _split(value, "4096, 4KiB or 8 MB")
    factor = _bytes_per_unit(value, unit)
    if factor is None:
        raise _wrong_unit(value, unit, "a size", "4KiB or 8 MB")
    if number * factor > _LARGEST:
        raise ValueError(f"'{value}' is too large. Sizes end at 4096 PiB")
    if 0 < number * factor < 1:
        raise ValueError(f"'{value}' is less than one byte. Add a unit, as in 0.5GiB")
    # A mean such as 114660.07 is fine. 1.5 has lost its unit, and 4.096 may be thousands.
    if factor == 1 and number < 1000 and (number % 1 or re.match(r"\s*\+?[1-9]\d*\.\d{3}\b", str(value))):
        raise ValueError(f"'{value}' is ambiguous: write whole bytes without a point, or add a unit, as in 1.5GiB")
    return round(number * factor)


def parse_time(value: object) -> float:
    number, unit = _split(value, "250ms, 0.224 or 5 min")
    if unit == "M" or (unit and unit.lower() not in _TIMES):
        raise _wrong_unit(value, unit, "a time", "250ms or 5 min")
    seconds = number * _TIMES.get(unit.lower(), 1)
    if 0 < seconds < _TIMES["ns"]:
        raise ValueError(f"'{value}' is less than a nanosecond. Write 0, or a time such as 250ms")
    return float(seconds)


def parse_rate(value: object) -> float:
    """Bytes per second."""
    number, unit = _split(value, "1 GB/s or 400 Gbit/s")
    unit = unit.replace(" ", "")
    if not unit:
        return float(number)
    if bits := re.fullmatch(r"([kmgt]?)(i?)(?:bits?/s(?:ec)?|bps)", unit.lower()):
        if re.search(r"B[pP][sS]$", unit):
            raise ValueError(f"'{value}' is ambiguous: write {unit[:-2]}/s for bytes, or bit/s for bits")
        power = _PREFIXES.index(bits[1]) + 1 if bits[1] else 0
        return float(number * (1024 if bits[2] else 1000) ** power / 8)
    per_second = re.fullmatch(r"(.+)/s(?:ec)?", unit, re.IGNORECASE)
    if per_second and re.fullmatch(r"[kmgtp]?b|[KMGTP]ib", per_second[1]):
        raise ValueError(f"'{value}' is ambiguous: write GB/s for bytes, or Gbit/s for bits")
    factor = _bytes_per_unit(value, per_second[1]) if per_second else None
    if factor is None:
        raise _wrong_unit(value, unit, "a rate", "1 GB/s or 400 Gbit/s")
    return float(number * factor)


def parse_share(value: object) -> float:
    number, unit = _split(value, "90% or 0.9")
    if unit not in ("", "%"):
        raise _wrong_unit(value, unit, "a share", "90% or 0.9")
    share = number / 100 if unit else number
    if share > 1:
        raise ValueError(f"'{value}' is more than 100%. Write a share such as 90% or 0.9")
    return float(share)


def parse_number(value: object) -> float:
    number, unit = _split(value, "2.5")
    if unit:
        raise _wrong_unit(value, unit, "a plain number", "8")
    return float(number)


def parse_count(value: object) -> int:
    number, unit = _split(value, "8")
    if unit:
        raise _wrong_unit(value, unit, "a whole number", "8")
    if number != number.to_integral_value():
        raise ValueError(f"'{value}' is not a whole number")
    if re.fullmatch(r"\d{1,3}\.\d{3}", str(value).strip()):
        raise ValueError(f"'{value}' is ambiguous: write a whole number without a point")
    return int(number)


def above_zero(parse: Callable[[object], float]) -> Callable[[object], float]:
    def check(value: object) -> float:
        number = parse(value)
        if number <= 0:
            raise ValueError(f"'{value}' must be more than zero")
        return number

    return check


def parse_currency(value: object) -> str:
    code = str(value).strip().upper()
    if not re.fullmatch(r"[A-Z]{3}", code):
        raise ValueError("write the currency's code of three letters, such as USD or EUR")
    return code


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 99.95 else f"{number:.3g}"


def _scaled(number: float, base: int, units: tuple[str, ...]) -> str:
    power = 0
    while abs(number) >= 999.5 and power < len(units) - 1:
        number /= base
        power += 1
    return f"{_three_digits(number)} {units[power]}"


def format_size(size: float) -> str:
    return _scaled(size, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))


def format_rate(rate: float) -> str:
    return _scaled(rate, 1000, _RATE_UNITS)


def format_time(seconds: float) -> str:
    if not math.isfinite(seconds):
        return "forever"
    for least, unit, size in ((7200, "h", 3600), (180, "min", 60), (0.9995, "s", 1), (0.0009995, "ms", 1e-3)):
        if abs(seconds) >= least:
            return f"{_three_digits(seconds / size)} {unit}"
    return f"{_three_digits(seconds * 1e6)} µs" if seconds else "0 s"


def rounded_down(number: float) -> str:
    """In at most four digits, for a floor that the number itself must meet."""
    return f"{Context(prec=4, rounding=ROUND_FLOOR).create_decimal(repr(number)).normalize():f}"


def written_rate(rate: float) -> str:
    """As a file takes it, and never more than it is."""
    power = sum(rate >= 1000**power for power in range(1, len(_RATE_UNITS)))
    return f"{rounded_down(rate / 1000**power)} {_RATE_UNITS[power]}"


def written_size(size: int) -> int | str:
    """As a file takes it: with a unit, where that loses nothing."""
    units = (("GiB", GIB), ("MiB", MIB), ("KiB", KIB))
    return next((f"{size // each}{unit}" for unit, each in units if size and size % each == 0), size)


def written_time(seconds: float) -> str:
    return f"{Decimal(repr(seconds)).normalize():f}s"


# `format_share` shows a smaller one as 0.0%.
LEAST_VISIBLE_SHARE = 0.0005


def format_share(share: float) -> str:
    return f"{share:z.1%}"


def format_goal(share: float) -> str:
    """As `format_share`, but a share that is short of the whole never reads as 100%."""
    return f"{100 * share:.6g}%" if share < 1 and format_share(share) == format_share(1) else format_share(share)


def format_number(number: float) -> str:
    return f"{number:,.0f}" if number == int(number) else _three_digits(number)


# GPUs and cloud storage are quoted in dollars nearly everywhere. Reports say when they assume so.
USUAL_CURRENCY = "USD"


def format_money(amount: float, currency: str | None = None) -> str:
    number = f"{amount:,.0f}" if amount >= _WHOLE_MONEY else f"{amount:z.2f}"
    return f"{number} {currency or USUAL_CURRENCY}"


def some_of(names: Sequence[str], most: int = 4) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ceil_div(amount: int, each: int) -> int:
    """How many pieces of size `each` it takes to hold `amount`."""
    return (amount + each - 1) // each
