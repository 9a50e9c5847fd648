"""What the fork server of forked.py loads once, so that no command that is forked from it has to."""

import gc
import importlib
import pkgutil

import ledger
import ledger_cli
from ledger.secrets.detection import in_text

LIBRARIES = ["httpcore", "scipy.special", "rich.table", "rich.progress", "genai_prices.data", "psutil", "dotenv"]
# multiprocessing imports the parent's main script, and the module of the function to call, in each child.
FOR_MULTIPROCESSING = ["pytest", "forked"]

for package in (ledger, ledger_cli):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(".__main__"):
            importlib.import_module(module.name)
for name in [*LIBRARIES, *FOR_MULTIPROCESSING]:
    importlib.import_module(name)
in_text("made0up1so2that3the4scanner5compiles6its7rules")
gc.freeze()  # a collection in a child would copy every page that it shares with the server
