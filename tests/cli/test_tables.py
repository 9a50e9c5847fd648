"""Tables on a terminal and in a pipe."""

import io
import sys

import click
import pytest

from ledger_cli.output import table

ROWS = [["a", 1, "failed"], ["雨天", 1200, "one two three four five six seven eight nine ten"]]


@pytest.fixture
def printed(monkeypatch):
    def print_table(*, is_a_terminal):
        stream = io.StringIO()
        stream.isatty = lambda: is_a_terminal
        with monkeypatch.context() as patched:
            patched.setattr(sys, "stdout", stream)
            patched.setenv("COLUMNS", "40")
            patched.delenv("NO_COLOR", raising=False)
            table(["id", "failed", "message"], ROWS)
        return stream.getvalue()

    return print_table


def test_in_a_pipe_columns_are_aligned_and_each_row_is_one_line(printed):
    assert printed(is_a_terminal=False).splitlines() == [
        "id    failed  message",
        "a          1  failed",
        "雨天    1200  one two three four five six seven eight nine ten",
    ]


def test_on_a_terminal_the_last_column_wraps(printed):
    assert click.unstyle(printed(is_a_terminal=True)).splitlines()[2:] == [
        "雨天    1200  one two three four five",
        "              six seven eight nine ten",
    ]


def test_a_status_is_coloured_and_a_heading_with_the_same_word_is_not(printed):
    heading, first, *_ = printed(is_a_terminal=True).splitlines()
    assert click.style("failed", fg="red") in first
    assert click.style("failed", fg="red") not in heading
