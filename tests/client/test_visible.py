import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vigil.visible import visible


@pytest.mark.parametrize(
    "point", [0, 0x0A, 0x1B, 0x7F, 0x9B, 0xA0, 0x200B, 0x202E, 0x3164, 0xD800, 0xFE0F, 0xE0041]
)
def test_a_hidden_character_is_named(point):
    assert visible(f"a{chr(point)}b") == f"a⟨U+{point:04X}⟩b"


def test_ordinary_text_and_kept_characters_stay():
    text = "₹5 for a café, 支払い, שלום 🎉\n"
    assert visible(text, keep="\n") == text


@settings(derandomize=True)
@given(st.text())
def test_nothing_hidden_is_left_and_a_second_pass_changes_nothing(text):
    shown = visible(text)
    assert not any(unicodedata.category(character).startswith("C") for character in shown)
    assert visible(shown) == shown
