"""Reading, spoiling and checking the attestation in score.json."""

import json
from copy import deepcopy
from pathlib import Path

from google.protobuf import json_format
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement

from ledger import Policy
from studies import write


def stated():
    return json.loads(Path("score.json").read_text("utf-8"))


def checked(study, statement=None, **demands):
    path = "score.json" if statement is None else write("edited.json", json.dumps(statement))
    return study.verify(Policy(attestation=path, **demands))


def messages(verdict, code="attestation-mismatch"):
    return [finding.message for finding in verdict.findings if finding.code == code]


def validate(text):
    """By in-toto's own library. Returns the statement as that library writes it."""
    parsed = json_format.Parse(text, statement_pb2.Statement())
    Statement.copy_from_pb(parsed).validate()
    return json.loads(json_format.MessageToJson(parsed))


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))
    else:
        yield path, value


def edited(statement, path, change):
    """A copy, after `change(container, key)` at that path."""
    inner = copy = deepcopy(statement)
    for key in path[:-1]:
        inner = inner[key]
    change(inner, path[-1])
    return copy


def with_each_field_changed(statement):
    """Each field's name as a message gives it, and the statement with a slightly different value there."""
    for path, value in leaves(statement):
        if isinstance(value, bool):
            other = not value
        elif isinstance(value, int):
            other = value - 1
        elif isinstance(value, float):
            other = value + 1e-7
        elif isinstance(value, dict):
            other = {"family": ["x"]}
        else:
            other = f"{value}x"
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
        yield name, edited(statement, path, lambda inner, key, other=other: inner.__setitem__(key, other))
