"""The shape that docs/development.md describes, where import-linter cannot see it."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from functools import cache
from importlib.metadata import packages_distributions
from typing import get_args, get_type_hints, is_typeddict

import pytest

from contests import enter_guess
from forgery import tamper
from ledger import Ledger
from ledger.checks.registry import all_checks
from ledger.kernel import events as ev
from ledger.kernel.codes import CODES, ClaimName, Code
from ledger.kernel.fields import Hash, KindName
from ledger.kernel.rules import RULES
from ledger.scoring.kinds import KINDS
from ledger.study.anchor import SignedCheckpoint
from ledger.views.audit import Audit
from ledger.views.compare import Comparison
from ledger.views.replay import Recomputed
from ledger.views.show import ShownCase
from ledger.views.status import Status
from ledger_cli.reading import compare
from studies import CASES, ROOT, Study, case

FIXTURES = ROOT / "tests/fixtures"
TRUSTED = ("kernel", "scoring", "verdict")
# All that `ledger verify` loads beside the trusted code and the checks. The map in ledger/verdict says what for.
BESIDE_THE_TRUSTED_CODE = {
    *("settings", "settings.model", "settings.checking"),
    *("store", "store.executor", "store.reading"),
    *("views", "views.labels", "views.sentence", "views.verdict", "views.verify"),
    "stopping",
}


@cache
def sources():
    return {
        path.relative_to(ROOT).as_posix(): ast.parse(path.read_text("utf-8"))
        for folder in ("ledger", "cli")
        for path in sorted((ROOT / folder).rglob("*.py"))
    }


@cache
def all_nodes():
    return [(path, node) for path, tree in sources().items() for node in ast.walk(tree)]


def nodes(*kinds, under=""):
    return [(path, node) for path, node in all_nodes() if isinstance(node, kinds) and path.startswith(under)]


def texts(under=""):
    return [(path, node.value) for path, node in nodes(ast.Constant, under=under) if isinstance(node.value, str)]


def verifying(*words):
    """What `verify` prints, and the modules that it loads."""
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); import ledger_cli.__main__"
    )
    done = subprocess.run([sys.executable, "-c", script, "verify", *words], capture_output=True, text=True)
    loaded = done.stderr.split()
    ours = [name.removeprefix("ledger.") for name in loaded if name.startswith("ledger.")]
    assert {name for name in ours if name.split(".")[0] not in (*TRUSTED, "checks")} == BESIDE_THE_TRUSTED_CODE
    return done.stdout, set(loaded)


@pytest.mark.slow
def test_an_attestation_and_a_comparing_gate_need_only_the_trusted_code():
    example = Ledger.open(ROOT / "ledger.db.example")
    example.attest("seasonal", "score.json")
    example.publish("public.db")
    words = ["--attestation", "score.json", "--margin", "0.05", "--run", "seasonal", "--not-worse-than", "recent"]
    printed, _ = verifying("public.db", *words, "--agent-file", ROOT / "ledger/demo/agents.py")
    assert ("is confirmed" in printed, "seasonal - recent" in printed) == (True, True)


@pytest.mark.slow
def test_verify_loads_nothing_of_ours_but_the_trusted_code():
    """With every option that needs no user code, no network and no file written."""
    words = [FIXTURES / "format-1.db", "--checkpoint", FIXTURES / "checkpoint.txt", "--require", "anchored"]
    words += ["--tsa-root", FIXTURES / "tsa-root.pem", "--witness-key", (FIXTURES / "witness.txt").read_text()]
    words += ["--trust", Ledger.public_key(FIXTURES / "creator.pem"), "--run", "policy", "--strict", "--details"]
    printed, loaded = verifying(*words)
    assert re.search(r"anchored +proved", printed), printed
    assert not {"httpx", "sqlite_utils", "scipy.stats"} & loaded


def modules_loaded_by(folder):
    """The modules of ours that importing every module of this folder loads."""
    script = (
        f"import importlib, pkgutil, sys, ledger.{folder} as folder\n"
        f"for each in pkgutil.walk_packages(folder.__path__, 'ledger.{folder}.'): importlib.import_module(each.name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    return {name.removeprefix("ledger.") for name in loaded if name.startswith("ledger.")}


@pytest.mark.slow
def test_the_kernel_loads_nothing_of_ours_but_the_core_of_scoring():
    others = {name for name in modules_loaded_by("kernel") if not name.startswith(("kernel", "scoring.kinds"))}
    assert others == {"scoring", "scoring.baselines", "scoring.cells", "scoring.metrics", "scoring.scores"}


@pytest.mark.slow
def test_the_verdict_loads_no_check_and_no_view():
    assert {name for name in modules_loaded_by("verdict") if not name.startswith(TRUSTED)} == {
        "settings",
        "settings.model",
    }


@pytest.mark.slow
@pytest.mark.parametrize("folder", TRUSTED)
def test_every_trusted_file_has_a_place_in_the_reading_order(folder):
    """The order is in the map at the top of each trusted package."""
    maps = [
        ast.get_docstring(tree) for path, tree in sources().items() if re.match(f"ledger/{folder}/.*__init__", path)
    ]
    guide = " ".join(maps)
    names = [path.rpartition("/")[2] for path in sources() if path.startswith(f"ledger/{folder}/")]
    unlisted = {name for name in names if not re.search(rf"\b{name}", guide)}
    assert unlisted == {"__init__.py"}  # those are the maps


def test_the_tests_mirror_the_package():
    def folders(parent):
        return {path.parent.name for path in parent.glob("*/*.py")}

    assert folders(ROOT / "tests") - folders(ROOT / "ledger") == {"bench", "cli", "fixtures", "releases", "support"}
    assert folders(ROOT / "ledger") <= folders(ROOT / "tests")


def test_every_event_type_is_registered_and_has_a_rule():
    declared = {cls for cls in vars(ev).values() if isinstance(cls, type) and issubclass(cls, ev.Data)} - {ev.Data}
    assert declared == set(ev.MODELS.values()) == set(RULES)


@pytest.mark.parametrize("left_out", ["writers", "blobs", "keys", "scope"])
def test_an_event_type_has_no_defaults(left_out):
    given = {"writers": ev.Writers.CREATOR, "blobs": (), "keys": (), "scope": ev.IndexScope.STUDY}
    del given[left_out]
    with pytest.raises(TypeError, match=left_out):
        ev.EventType("thing.happened", **given)


def test_every_hash_in_an_event_is_declared_as_a_blob_or_known_to_be_none():
    undeclared = set()
    for name, model in ev.MODELS.items():
        hints = get_type_hints(model, include_extras=True)
        hashes = {field for field, hint in hints.items() if Hash in (hint, *get_args(hint))}
        assert set(model.TYPE.blobs) <= hashes
        undeclared |= {f"{name} {field}" for field in hashes - set(model.TYPE.blobs)}
    assert undeclared == {
        "outcome.sealed commitment",
        "outcome.revealed salt",
        "anchor.recorded root",
        "evidence.fetched corpus",
    }


BLOB_FIELDS = [(name, field) for name, model in ev.MODELS.items() for field in model.TYPE.blobs]


@pytest.mark.slow
@pytest.mark.parametrize(("type", "field"), BLOB_FIELDS)
def test_a_missing_blob_of_any_declared_field_fails_integrity(type, field, serve, request):
    newer = Study.init()
    newer.declare(CASES)
    if field == "entry":
        request.getfixturevalue("bubblewrap")
        request.getfixturevalue("index")
        newer.run("e", enter_guess("e", 0.5), limit=1)
    if field == "memory":
        newer.run("n", """cmd:sh -c 'touch "$AGENT_MEMORY/note"; echo 0.5'""", memory=True, limit=1)
    if type == "batch.rewarded":
        newer.declare([case("T", outcome=1)], split="train")
        newer.reveal(split="train")
        with newer.train("t") as training:
            training.episode("T").reward(0.5, transcript="A hunch.")
    newer.run("m", "openai:m", base_url=serve(lambda request: {}).url, limit=1, retries=0)
    newer.predict("p", [{"id": "A", "probability": 0.5, "rationale": "A hunch."}])
    newer.fetch(lambda query, as_of, k, recency: 1 / 0)
    for path in (FIXTURES / "format-1.db", FIXTURES / "mid-study/models.db", ROOT / "ledger.db.example", newer.path):
        study = Study.open(path)
        if names := [data[field] for data in study.data(type) if field in data]:
            break
    tampered = tamper(study, ("DELETE FROM blobs WHERE hash = ?", names[:1]))
    assert ("blob-missing" in tampered.codes(), tampered.claim("integrity")) == (True, "failed")


def test_the_kinds_are_listed_alike_everywhere():
    (option,) = [option for option in compare.params if option.name == "kind"]
    assert list(KINDS) == list(get_args(KindName)) == list(option.type.choices)


@pytest.mark.slow
def test_only_a_kinds_own_object_knows_its_name():
    """The status of a plan has a key "custom", and providers have such a type of tool. Neither is about the kind."""
    named = {path for path, text in texts("ledger/") if text in KINDS}
    assert {path for path in named if not path.startswith("ledger/scoring/kinds/")} == {
        "ledger/kernel/fields.py",
        "ledger/providers/apis/allowed.py",
        "ledger/providers/apis/anthropic.py",
        "ledger/providers/apis/chat.py",
        "ledger/views/status.py",
    }


@pytest.mark.slow
def test_codes_are_members_of_the_enum_and_each_is_used():
    used = {
        node.attr for _, node in nodes(ast.Attribute) if isinstance(node.value, ast.Name) and node.value.id == "Code"
    }
    assert used == {code.name for code in Code}
    hyphenated = {code.value for code in Code if "-" in code}
    assert {path for path, text in texts() if text in hyphenated} == {"ledger/kernel/codes.py"}


def test_the_code_of_a_check_is_spelled_once():
    codes = {check.code.value for check in all_checks() if "-" in check.code.value and check.code not in CODES}
    times = Counter(text for _, text in texts() if text in codes)
    assert {code: times[code] for code in codes} == dict.fromkeys(codes, 1)


def test_a_warning_fails_no_claim():
    assert {code.fails for code in Code if code.severity == "warning"} == {None}
    assert set(Ledger.open(FIXTURES / "format-1.db").verify().claims) == set(ClaimName)


def test_rules_name_no_flag_and_notes_carry_no_prefix():
    assert [(path, text) for path, text in texts("ledger/kernel/") if re.search(r"(^|\s)--[a-z]", text)] == []
    assert {path for path, text in texts() if "Warning: " in text} == {"ledger/results.py"}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["replay", "compare", "audit", "status", "show", "checkpoint"])
def test_a_reading_method_returns_the_keys_that_its_type_declares(finished, method):
    finished.run("u", "uniform", unblinded=True)
    calls = {
        "replay": lambda: finished.replay(per_case=True),
        "compare": lambda: finished.compare("r", "u"),
        "show": lambda: finished.show("A"),
    }
    returned = calls.get(method, getattr(finished, method))()
    # api.py imports these only for type checkers.
    types = {each.__name__: each for each in (Audit, Comparison, Recomputed, ShownCase, SignedCheckpoint, Status)}
    declared = get_type_hints(getattr(Ledger, method), localns=types)["return"]
    assert (is_typeddict(declared), type(returned), set(returned)) == (True, dict, set(declared.__annotations__))


@pytest.mark.slow
def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    needed = project["dependencies"] + extras["cluster"] + extras["parquet"] + extras["trl"]
    declared = {re.match(r"[\w-]+", line)[0] for line in needed}
    imported = {node.module for _, node in nodes(ast.ImportFrom)}
    imported |= {alias.name for _, node in nodes(ast.Import) for alias in node.names}
    outside = {name.split(".")[0] for name in imported} - sys.stdlib_module_names - {"ledger", "ledger_cli"}
    distributions = packages_distributions()
    assert {distributions.get(name, [name])[0].lower().replace("_", "-") for name in outside} - declared == set()
