"""Values with units give the right number or a clean error, whatever is typed."""

import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iobench.base import units
from iobench.base.units import parse_count, parse_number, parse_rate, parse_share, parse_size, parse_time

PARSERS = [parse_size, parse_time, parse_rate, parse_share, parse_count, parse_number]
SIZES = {"": 1, "B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "mib": 2**20, "G": 2**30, "TIB": 2**40}
TIMES = {"": 1, "us": Fraction(1, 10**6), "ms": Fraction(1, 1000), "S": 1, "min": 60, "h": 3600, "days": 86400}


@pytest.mark.parametrize(
    ("parse", "cases"),
    [
        (parse_size, {4096: 4096, "4KiB": 4096, "8 MB": 8e6, "1.5gib": 1.5 * 2**30, "1.5 mib": 1.5 * 2**20}),
        (parse_size, {"1e3": 1000, "1_000": 1000, "4k": 4096, "2\xa0M": 2**21, "010": 10, "114660.07": 114660}),
        (
            parse_time,
            {"250ms": 0.25, 0.224: 0.224, "5 min": 300, "7.9h": 28440, "5m": 300, "3 µs": 3e-6, "1e-3": 0.001},
        ),
        (parse_rate, {"1 GB/s": 1e9, "400 Gbit/s": 5e10, "8 Gbps": 1e9, "2 GiB / s": 2**31, "1 gib/sec": 2**30}),
        (parse_share, {"90%": 0.9, "90 %": 0.9, 0.9: 0.9, 1: 1, "0.5%": 0.005}),
        (parse_count, {"1e3": 1000, "1_000": 1000, "8.0": 8, "+8": 8, " 8 ": 8}),
    ],
)
def test_values_as_people_write_them(parse, cases):
    assert {text: parse(text) for text in cases} == cases


@pytest.mark.parametrize(
    ("parse", "texts", "cause"),
    [
        (parse_size, ["1,500", "1,5 GiB", "10 Gb", "4.096", "1.000", "1.5"], "ambiguous"),
        (parse_rate, ["10 Gb/s", "10 gb/s", "10 GBps", "10 GBPS", "10 Gib/s"], "ambiguous"),
        (parse_count, ["1,500", "1.000"], "ambiguous"),
        (parse_size, ["250ms", "5 min"], "is a time"),
        (parse_time, ["4KiB", "5M"], "is a size"),
        (parse_size, ["1 GB/s"], "is a rate"),
        (parse_size, ["-1", "\u22121 MB"], "negative"),
        (parse_size, ["1e999", "5000 PiB"], "too large"),
        (parse_share, ["90", "101%"], "more than 100%"),
        (parse_time, ["1e-320", "0.1ns"], "less than a nanosecond"),
        (parse_count, ["2.5"], "not a whole number"),
        (parse_time, ["1:30", "1h30m", "nan", math.inf, "", "1 000", "0x10", True, None, [1]], "such as"),
    ],
)
def test_wrong_values_name_the_cause(parse, texts, cause):
    for text in texts:
        with pytest.raises(ValueError, match=cause):
            parse(text)


@given(st.integers(1000, 10**6), st.integers(0, 99), st.sampled_from(["", " ", "\xa0"]), st.data())
def test_any_number_and_unit_multiply_exactly(whole, hundredths, gap, data):
    size, time = data.draw(st.sampled_from(list(SIZES))), data.draw(st.sampled_from(list(TIMES)))
    text, number = f"{whole:_}.{hundredths:02}{gap}", whole + Fraction(hundredths, 100)
    assert parse_size(text + size) == round(number * SIZES[size])
    assert parse_time(text + time) == float(number * TIMES[time])
    assert parse_rate(f"{text}{size or 'B'}/s") == float(number * SIZES[size])


PIECES = st.sampled_from([*"0123456789.,_eE+- %/", *SIZES, *TIMES, "bit", "/s", "ps", "e999", "٣", "²", "\0"])


@given(st.lists(st.lists(PIECES, max_size=6).map("".join) | st.text() | st.floats() | st.integers(), max_size=8))
def test_anything_gives_a_sound_number_or_a_value_error(values):
    for value in values:
        for parse in PARSERS:
            try:
                number = parse(value)
            except ValueError as error:
                assert type(error) is ValueError
                continue
            assert 0 <= number < math.inf
            assert "," not in str(value)
            if str(value).isascii() and str(value).isdigit():
                assert number == pytest.approx(int(value))


@given(st.integers(1, 2**55))
def test_what_is_printed_reads_back_within_its_rounding(number):
    assert parse_size(units.format_size(number).replace(",", "")) == pytest.approx(number, rel=0.006)
    assert parse_rate(units.format_rate(number).replace(",", "")) == pytest.approx(number, rel=0.006)
    assert parse_time(units.format_time(number / 1e6).replace(",", "")) == pytest.approx(number / 1e6, rel=0.006)


@pytest.mark.parametrize(("share", "text"), [(0.95, "95.0%"), (0.9994, "99.9%"), (0.99999, "99.999%"), (1, "100.0%")])
def test_a_goal_that_is_short_of_the_whole_never_reads_as_the_whole(share, text):
    assert units.format_goal(share) == text
