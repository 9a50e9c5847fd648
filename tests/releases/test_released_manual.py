"""What the last release's manual shows still works, but for the differences that the changelog names.

tests/support/manual.py says how to take the next release's manual. `UPGRADE_STEPS` and `REMOVED` then start empty.
"""

import ast
import dataclasses
import inspect
import json
import re
from typing import NamedTuple

import click
import pytest

import ledger
import manual
from authorities import Tsa
from forgery import forge
from ledger import Ledger, Policy, Prediction, Reading, Search
from ledger_cli.main import cli
from manual import RELEASED, ROOT
from servers import chat
from studies import CASES, CORPUS, PREDICTIONS, Study, case, jsonl


class UpgradeStep(NamedTuple):
    """An edit without which the examples of a released page no longer run."""

    changelog: str  # the line of docs/changelog.md that asks for it
    page: str
    old: str
    new: str


class Removal(NamedTuple):
    """Something on a released reference page that is gone."""

    changelog: str  # the line of docs/changelog.md that says so
    page: str
    what: str  # as the test of that page words it


_SMALL_SAMPLE = (
    "| Pass `--not-worse-than` on a small sample "
    "| Its interval is now wider. Add cases, set a `--margin`, or pass `--allow narrow-interval` |"
)
UPGRADE_STEPS = [
    UpgradeStep(_SMALL_SAMPLE, page, f"--not-worse-than {old}", f"--not-worse-than {old} --allow narrow-interval")
    for page, old in (("README.md", "baseline"), ("docs/gates.md", "recent"), ("docs/gates.md", "v1"))
]
REMOVED = [
    Removal(
        "| Read `counts` from `reproduce --json`, or from the `details` of `Ledger.reproduce` "
        "| Read `matched`, `differed` and `diverged` at the top level, or `result.counts` |",
        "docs/python.md",
        "reproduce: details.counts",
    )
]

COMMANDS = (RELEASED / "docs/commands.md").read_text("utf-8")
PYTHON = (RELEASED / "docs/python.md").read_text("utf-8")


def removed_from(page):
    return {removal.what for removal in REMOVED if removal.page == page}


def test_each_allowed_difference_is_in_the_changelog():
    lines = (ROOT / "docs/changelog.md").read_text("utf-8").splitlines()
    for difference in [*UPGRADE_STEPS, *REMOVED]:
        assert difference.changelog
        assert difference.changelog in lines
    assert {step.page for step in UPGRADE_STEPS} <= set(manual.pages_with_examples(RELEASED))
    assert {removal.page for removal in REMOVED} <= {"docs/commands.md", "docs/python.md"}


# The examples


def upgraded(blocks, steps):
    for step in steps:
        blocks = [(language, code.replace(step.old, step.new)) for language, code in blocks]
    return blocks


def is_in_todays_manual(page, blocks):
    """Return whether today's page begins with these very examples. If so, test_docs.py runs them."""
    if page not in manual.pages_with_examples(ROOT) or manual.examples(ROOT / page)[: len(blocks)] != blocks:
        return False
    for path in re.findall(r"\$CLONE/([\w./-]+)", "".join(code for _, code in blocks)):
        if not (ROOT / path).exists() or (ROOT / path).read_text("utf-8") != (RELEASED / path).read_text("utf-8"):
            return False
    return True


def check_examples(run_examples, page, steps):
    """The page's examples run after all of its upgrade steps, and fail if any one is left out."""
    blocks = manual.examples(RELEASED / page)
    if not is_in_todays_manual(page, upgraded(blocks, steps)):
        done = run_examples(RELEASED, page, upgraded(blocks, steps))
        assert done.returncode == 0, done.stderr[-2000:]
    for step in steps:
        others = [other for other in steps if other != step]
        assert run_examples(RELEASED, page, upgraded(blocks, others)).returncode != 0, f"not needed: {step}"


@pytest.mark.parametrize("page", manual.pages_with_examples(RELEASED))
def test_the_released_examples_run(page, run_examples):
    check_examples(run_examples, page, [step for step in UPGRADE_STEPS if step.page == page])


@pytest.mark.slow
@pytest.mark.parametrize(("new", "said"), [("ledger no-such-command ", "No such command"), ("ledger  ", "not needed")])
def test_a_broken_example_and_a_needless_step_are_found(run_examples, new, said):
    page = "docs/caveats.md"
    with pytest.raises(AssertionError, match=said):
        check_examples(run_examples, page, [UpgradeStep("", page, "ledger ", new)])


# The commands


def section(page, heading):
    """Return the text from this heading to the next."""
    return re.search(rf"(?ms)^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", page)[1]


def table_rows(text):
    """Return the cells of each row that begins with a name."""
    return [re.split(r"(?<!\\)\|", row)[1:-1] for row in text.splitlines() if row.startswith("| `")]


def released_commands():
    """Yield each command's name, its positional arguments, and its options as in "-o, --output FILE"."""
    for usage in re.findall(r"(?m)^## `ledger (.*)`$", COMMANDS):
        text = section(COMMANDS, f"`ledger {usage}`")
        if "(#options-for-files)" in text:
            text += section(COMMANDS, "Options for files")
        words = [word for word in usage.split() if word.islower()]
        options = [cells[0].strip(" `").replace("\\|", "|") for cells in table_rows(text)]
        yield " ".join(words), usage.split()[len(words) :], options


def todays_command(name):
    command = cli
    for word in name.split():
        command = command.get_command(click.Context(command), word)
        if command is None:
            return None
    return command


def lost_options(name, command, options):
    by_flag = {flag: option for option in command.params for flag in [*option.opts, *option.secondary_opts]}
    released_flags = set()
    for written in options:
        flags = re.findall(r"(?:^| )(--?[a-z-]+)", written)
        released_flags.update(flags)
        takes_a_value = not written.endswith(flags[-1])
        choices = re.search(r" \[([\w|-]+)\]$", written)
        for flag in flags:
            if flag not in by_flag or by_flag[flag].is_flag == takes_a_value:
                yield f"ledger {name} {flag}"
            elif choices and isinstance(by_flag[flag].type, click.Choice):
                for choice in set(choices[1].split("|")) - set(by_flag[flag].type.choices):
                    yield f"ledger {name} {flag} {choice}"
    required_rows = [row for row in COMMANDS.splitlines() if "[required]" in row]
    for option in command.params:
        if isinstance(option, click.Option) and option.required:
            was_required = any(flag in row for flag in released_flags & set(option.opts) for row in required_rows)
            if not was_required:
                yield f"ledger {name} without {option.opts[-1]}"


def lost_from_the_commands():
    for name, arguments, options in released_commands():
        command = todays_command(name)
        if command is None:
            yield f"ledger {name}"
            continue
        yield from lost_options(name, command, [*options, "--db PATH", "--key FILE", "--json"])
        todays = [argument for argument in command.params if isinstance(argument, click.Argument)]
        for position, written in enumerate(arguments):
            if position >= len(todays) or (written.endswith("...") and todays[position].nargs != -1):
                yield f"ledger {name} {written}"
        fewest = sum(not written.startswith("[") for written in arguments)
        if sum(argument.required for argument in todays) > fewest:
            yield f"ledger {name} with {fewest} arguments"


def test_every_released_command_and_option_is_accepted():
    assert sum(len(options) for _, _, options in released_commands()) > 200
    assert set(lost_from_the_commands()) == removed_from("docs/commands.md")


# The Python interface

# The exceptions to "each command is a method, with arguments named after the command's options".
METHODS = {"key new": "new_key", "key show": "public_key", "key grant": "grant", "key revoke": "revoke", "demo": None}
ARGUMENTS = {"scorer": "scorers", "source_url": "base_url", "cases": "per_case"}
ONLY_FOR_THE_COMMAND_LINE = {"compare --format", "attest --format", "checkpoint --vkey", "--no-config"}
# The words in code font that are not ours, or that the page says are absent.
OTHER_WORDS = {"csv", "repr", "TypedDict", "ledger"}


def names_in(text):
    """Return the plain names that are in code font, without any arguments or value."""
    return re.findall(r"(?<!`)`(\w+)(?:\([^`]*\)|=[^`]*)?`", text)


def parameters(function):
    return set(inspect.signature(function).parameters)


def attributes(cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    return {*dir(cls), *fields, *getattr(cls, "model_fields", ())}


def lost_arguments():
    """An option is an argument of its method, or of the `Reading`, `Search` or `Policy` that the method takes."""
    for name, _, options in released_commands():
        method = METHODS.get(name, name)
        if method is None:
            continue
        if not hasattr(Ledger, method):
            yield f"Ledger.{method}"
            continue
        if inspect.getfullargspec(getattr(Ledger, method)).varkw:
            continue  # only a call can tell, as in `returned`
        taken = parameters(getattr(Ledger, method))
        for argument, classes in {"reading": [Reading], "source": [Search, Reading], "policy": [Policy]}.items():
            if argument in taken:
                taken = taken.union(*map(parameters, classes))
        for written in options:
            flag = re.search(r"--[a-z-]+", written)[0]
            argument = flag.removeprefix("--").replace("-", "_")
            is_exempt = {flag, f"{name} {flag}"} & ONLY_FOR_THE_COMMAND_LINE
            if not is_exempt and ARGUMENTS.get(argument, argument) not in taken:
                yield f"Ledger.{method}({argument}=)"


def lost_from_the_classes():
    for name, _, members in table_rows(section(PYTHON, "Classes")):
        (name,) = names_in(name)
        if name not in ledger.__all__:
            yield name
            continue
        members = members.replace("The options of `verify`", "")
        for member in set(names_in(members)) - attributes(getattr(ledger, name)):
            yield f"{name}.{member}"


def lost_calls():
    """Those in the text, such as `Search("ariselabs", k=10)`, must fit today's signatures."""
    for written in re.findall(r"`([\w.]+\([^`]+\))`", PYTHON):
        call = ast.parse(written, mode="eval").body
        first, *rest = ast.unparse(call.func).split(".")
        owner = next((owner for owner in (ledger, Ledger, ledger.Brief) if hasattr(owner, first)), None)
        try:
            function = getattr(owner, first)
            for name in rest:
                function = getattr(function, name)
            arguments = call.args if owner is ledger else ["self", *call.args]
            inspect.signature(function).bind(*arguments, **{keyword.arg: None for keyword in call.keywords})
        except (AttributeError, TypeError):
            yield written


@pytest.fixture
def returned(serve):
    """What each method returns, in a study that reaches every key that the page names. A variant follows a comma."""
    study = Study.init()
    corpus = f"corpus:{jsonl('corpus.jsonl', CORPUS)}"
    model = {"base_url": serve(lambda request: chat({"probability": 0.7})).url}
    other_key = Ledger.new_key("other.pem")
    rows = [*CASES, case("voided", outcome=1), case("annulled", outcome="annulled"), case("empty", outcome=None)]
    rows.append(case("undated", resolves=None))  # so that a verification has a warning, as it has on the page

    def searcher(brief):
        brief.search("happen")
        return Prediction(0.4, rationale="Nothing is known.", transcript=[{"role": "user", "content": "Well?"}])

    found = {
        "declare": study.declare(jsonl("cases.jsonl", rows), reading=Reading(skip_invalid=True)),
        "seal": study.seal(CASES, skip_sealed=True),
        "void": study.void(["voided", "annulled", "empty"], reason="ill-posed"),
        "grant": study.grant(other_key),
        "revoke": study.revoke(other_key),
        "fetch": study.fetch(corpus, limit=3),  # so that a run has a note, as it has on the page
        "run, dry": study.run("model", "openai:m", dry_run=True, **model),
        "run": study.run("searcher", searcher, source=corpus),
        "run, baseline": study.run("uniform", "uniform"),
        "predict": study.predict("imported", PREDICTIONS[:3]),
        "close": study.close("imported"),
        "reveal": study.reveal(CASES, score=True),
        "correct": study.correct([{"id": "A", "outcome": 0}], reason="a recount"),
        "score": study.score(),
        "reproduce": study.reproduce("uniform"),
        "anchor": study.anchor(tsa=serve(Tsa()).url),
        "attest": study.attest("searcher", "score.json", max_missing=1, allow="not-primary,corrections"),
        "publish": study.publish("public.db"),
    }
    options = {"split": ["test"], "kind": "binary", "metric": "brier", "average_over": "none", "baseline": "uniform"}
    return found | {
        "replay": study.replay(),
        "replay, by tag": study.replay(by="horizon", per_case=True),
        "compare": study.compare("imported", "uniform", different_evidence=True, scorers=[], **options),
        "compare, shared": study.compare(shared=True, different_evidence=True),
        "show": study.show("A", run="searcher"),
        "status": study.status(),
        "checkpoint": study.checkpoint(),
        "audit": study.audit(),
        "verify": study.verify(Policy(attestation="score.json")),
        "verify, gate": study.verify(Policy(run="imported", not_worse_than="uniform")),
    }


def lost_from_the_tables(returned):
    for methods, counts, details in table_rows(section(PYTHON, "Results")):
        for method in names_in(methods):
            keys = names_in(counts)
            if " or " in counts:  # "`granted` or `revoked`"
                keys = [key for key in keys if key.startswith(method) or key == "skipped"]
            yield from (f"{method}: counts.{key}" for key in keys if key not in returned[method].counts)
            yield from (f"{method}: details.{key}" for key in names_in(details) if key not in returned[method].details)
    for method, keys in table_rows(section(PYTHON, "`status`, `checkpoint` and `audit`")):
        (method,) = names_in(method)
        yield from (f"{method}: {key}" for key in names_in(keys) if key not in returned[method])


def as_data(value):
    return json.loads(json.dumps(value.to_dict() if hasattr(value, "to_dict") else value))


def places(value, path=""):
    """Yield each key's path in a JSON value, and the type of what is there. A null says nothing about the type."""
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from places(item, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path}[]"
        for item in value:
            yield from places(item, f"{path}[]")
    elif value is not None:
        yield f"{path} as {type(value).__name__}"


def lost_from_the_json(returned):
    todays = {name: as_data(returned[name]) for name in ("run", "replay", "compare", "show", "verify")}
    todays["gate"] = as_data(returned["verify, gate"])["gate"]
    for (name, today), shown in zip(todays.items(), re.findall(r"(?s)```json\n(.*?)```", PYTHON), strict=True):
        without_cuts = re.sub(r",\s*…(?=\s*[]},])|(?<=\[)\s*…,?", "", shown)
        yield from (f"{name}: {place}" for place in set(places(json.loads(without_cuts))) - set(places(today)))


def lost_from_the_text(returned):
    """Every other name on the page is still a class, an attribute, an argument or a key."""
    known = {*OTHER_WORDS, *ledger.__all__, *vars(ledger.InputError("Its attributes are set here."))}
    for name in ledger.__all__:
        known |= attributes(getattr(ledger, name))
    for name, method in inspect.getmembers(Ledger, inspect.isroutine):
        if not name.startswith("_"):
            known |= parameters(method)
    for value in returned.values():
        known.update(place.rpartition(".")[2] for place in places(as_data(value)))
    known.add("here")  # see the next test
    return set(names_in(PYTHON)) - known


@pytest.mark.slow
def test_every_released_python_name_argument_and_key_is_there(returned):
    lost = {*lost_arguments(), *lost_from_the_classes(), *lost_calls()}
    lost |= {*lost_from_the_tables(returned), *lost_from_the_json(returned), *lost_from_the_text(returned)}
    assert lost == removed_from("docs/python.md")


def test_a_reproduction_has_the_released_keys_for_its_first_problem_and_its_packages(study, bubblewrap):
    def change(events):
        events.data("run.started")["meta"]["packages"] = {"not-installed": "1.0"}
        events.data("prediction.committed")["probability"] = 0.25

    study.run("r", "cmd:echo 0.5", sandbox=True, limit=1)
    details = forge(study, change).reproduce("r").details
    assert {"case", "message"} <= set(details["first"])
    assert details["packages"] == {"not-installed": {"recorded": "1.0", "here": None}}
