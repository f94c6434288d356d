"""Columns that are handed to Arrow through its buffers, beside Arrow's own conversions."""

import io

import pyarrow
import pyarrow.parquet
import pytest

from iobench.results.files import arrow_columns


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("string", ["", "名前", "a", "名前", "bc"]),
        ("int32", [0, -1, 2**31 - 1]),
        ("int64", [2**53 + 1, 0, 5]),
        ("float64", [0.1, 3.0, 1e300]),
        ("bool", [True, None, False, True, True]),
    ],
)
@pytest.mark.parametrize("times", [0, 1])
def test_a_column_comes_back_as_arrow_would_give_it(monkeypatch, type_, values, times):
    monkeypatch.setattr(arrow_columns, "_ROWS_A_CHUNK", 2)
    expected = pyarrow.chunked_array([values * times], pyarrow.type_for_alias(type_))
    column = arrow_columns.to_arrow(values * times, type_)
    assert column.equals(expected)
    pyarrow.parquet.write_table(pyarrow.table({"a": column}), file := io.BytesIO(), row_group_size=2)
    found = arrow_columns.to_numpy(pyarrow.parquet.ParquetFile(file, read_dictionary=["a"]).read()["a"])
    assert found.tolist() == values * times
    assert found.dtype == expected.to_numpy().dtype
