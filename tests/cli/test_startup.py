"""What the command loads when it starts."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_help_loads_no_heavy_library():
    code = "import sys, ledger_cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "rich", "httpx", "numpy", "cryptography", "sqlite_utils"} & set(loaded)
