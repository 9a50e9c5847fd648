"""An option that is given twice, or that would have no effect, is refused."""

import click
import pytest

import reference
from studies import cli, cli_json


def test_no_command_takes_a_second_value_in_place_of_the_first():
    from ledger_cli.main import cli as group

    refused = []
    for name, command in reference.commands():
        for option in command.params:
            if isinstance(option, click.Option) and not option.multiple and not option.is_flag:
                with pytest.raises(click.UsageError, match="is given twice"):
                    group.main([*name.split()[1:], option.opts[0], "1", f"{option.opts[-1]}=2"], standalone_mode=False)
                refused.append(f"{name} {option.opts[-1]}")
    assert {"ledger run --agent", "ledger run --evidence", "ledger key grant --label"} <= set(refused)


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("run r --agent counter.py:f --evidence none --evidence default", "--evidence"),
        ("run r --agent counter.py:f --where family=market", "--where"),
        ("run r --agent counter.py:f --skip-invalid", "--skip-invalid"),
        ("run r --agent counter.py:f --max-searches 0", "--max-searches"),
        ("run r --agent counter.py:f --pass-env HOME", "--pass-env"),
        ("run r --agent counter.py:f --source corpus:corpus.jsonl --retries 9", "--retries"),
        ("run r --agent counter.py:f --source corpus:corpus.jsonl --source-url http://127.0.0.1:9", "url"),
        ("run r --agent openai:m --include counter.py", "--include"),
        ('run r --agent uniform --config {"a":1}', "--config"),
        ('run r --agent counter.py:f --config {"a":1}', "--config"),
        ('run r --agent counter.py:f --config {"a":1} --gateway', "--config"),
        ("run r --agent uniform --evidence default", "--evidence"),
        ("run r --agent uniform --timeout 5", "--timeout"),
        ("fetch --source corpus:corpus.jsonl --max-requests 5", "--max-requests"),
        ("fetch --source corpus:corpus.jsonl --sheet One", "--sheet"),
        ("fetch --source saved:. --k 9", "--k"),
        ("void A --reason why --split test", "--split"),
        ("reveal --force --where a=b", "--where"),
        ("export cases --evidence none", "--evidence"),
        ("export cases --force", "--force"),
        ("export sqlite -o t.db --format csv", "--format"),
        ("attest r -o s.json --json --format latex", "--format"),
        ("anchor --tsa http://127.0.0.1:9 --witness-key k", "--witness-key"),
        ("verify --integrity-only --run r", "--integrity-only"),
        ("verify --run r --against-file counter.py", "--against-file"),
        ("verify ledger.db --db other.db", "--db"),
        ("demo --db other.db", "--db"),
        ("key new a.pem --key b.pem", "--key"),
    ],
)
def test_an_option_with_no_effect_is_refused(study, corpus, line, option):
    before = study.path.read_bytes()
    assert option in cli(*line.split(), status=2).stderr
    assert study.path.read_bytes() == before


@pytest.mark.slow
def test_an_option_that_the_model_takes_is_not_held_against_the_source(study, corpus, provider):
    provider()
    assert cli_json("run", "r", "--agent", "openai:m", "--source", corpus, "--retries", 1, "--timeout", 30)["closed"]


def test_a_second_split_is_refused_where_one_is_taken(study):
    assert "given twice" in cli("run", "u", "--agent", "uniform", "--split", "a", "--split", "test", status=2).stderr
