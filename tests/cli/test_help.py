"""A command's help has the few common options first, and the rest under headings."""

import re

import click
import pytest

from ledger.settings.model import Group
from reference import commands

COMMANDS = dict(commands())


def help_of(name):
    return COMMANDS[name].get_help(click.Context(COMMANDS[name], info_name=name))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_each_option_once_and_few_come_first(name):
    listed = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", help_of(name))
    options = [each.opts[-1] for each in COMMANDS[name].params if isinstance(each, click.Option)]
    assert sorted(listed) == sorted([*options, "--help"])
    assert len(COMMANDS[name].grouped_options().get(Group.COMMON, [])) <= 8


def test_the_options_of_a_nested_model_are_common_only_where_they_are_needed():
    assert re.search(r"Common options:\n  --source ", help_of("ledger fetch"))
    common, _, rest = help_of("ledger run").partition("Models:")
    assert re.search(r"Common options:\n  --agent ", common)
    assert "--source" not in common
    assert "--source " in rest.partition("Sources:")[2]
