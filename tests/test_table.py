import pickle

import numpy as np
import pytest

from fastlr import Table


def test_text_is_aligned_left_and_numbers_right():
    table = Table({"name": ["a", "longer"], "value": [-0.000012345, 123456.7], "count": [1, 20]}, "Title", ["Note."])
    assert repr(table).splitlines() == [
        "Title",
        "",
        "name         value  count",
        "a       -1.234e-05      1",
        "longer      123457     20",
        "",
        "Note.",
    ]


def test_columns_are_arrays_and_convert_to_pandas():
    table = pickle.loads(pickle.dumps(Table({"name": ["a", "b"], "value": [1.5, np.inf]})))
    assert (len(table), list(table), "value" in table) == (2, ["name", "value"], True)
    assert table["value"].dtype == np.float64
    assert table.to_pandas().to_dict("list") == {"name": ["a", "b"], "value": [1.5, np.inf]}
    with pytest.raises(KeyError, match=r"no column 'values'.*'name', 'value'"):
        table["values"]


def test_a_long_table_shows_its_ends():
    table = Table({"value": np.arange(1000) / 2})
    lines = repr(table).splitlines()
    assert len(lines) == 22
    assert lines[-1].split() == ["999", "499.5"]
    assert table._repr_html_().count("<tr>") == 22
    assert len(table.to_string().splitlines()) == 1001


def test_names_stay_text_in_html():
    html = Table({"<i>": ["<script>&"]}, "<b>", ["<u>"])._repr_html_()
    assert not any(tag in html for tag in ("<i>", "<script>", "<b>", "<u>"))
    assert "&lt;script&gt;&amp;" in html


@pytest.mark.parametrize("columns", [{}, {"a": [1], "b": [1, 2]}, {"a": [[1]]}, {"a": 1}])
def test_ragged_columns_are_refused(columns):
    with pytest.raises(ValueError, match="1-D columns of one length"):
        Table(columns)
