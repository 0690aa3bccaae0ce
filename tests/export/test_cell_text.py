from hypothesis import given, settings
from hypothesis import strategies as st

from featmatch.model.columns import escape, unescape


@settings(derandomize=True, database=None, max_examples=300)
@given(st.text(alphabet="'=+-@ \t\r\na1", max_size=5))
def test_escaped_text_is_inert_and_comes_back(text):
    cell = escape(text)
    is_signs_or_number = not cell.strip("+-") or (cell[0] == "-" and cell[1:].isdigit())
    assert is_signs_or_number or not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert unescape(cell) == text


def test_signs_alone_and_negative_numbers_stay_as_typed():
    typed = ["+", "-", "++", "+/-", "-/-", "-80", "-1.5"]
    assert [escape(text) for text in typed] == typed
    assert [escape(text) for text in ("-1+1", "+1", "-A1")] == ["'-1+1", "'+1", "'-A1"]
