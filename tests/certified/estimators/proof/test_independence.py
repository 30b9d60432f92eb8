"""What a release rests on can be read without the search."""

import subprocess
import sys
from pathlib import Path

from certified.estimators import proof

FOLDER = Path(proof.__file__).parent


def test_nothing_in_proof_imports_the_search():
    paths = [path.relative_to(FOLDER).with_suffix("") for path in FOLDER.rglob("*.py") if path.stem != "__init__"]
    modules = [".".join([proof.__name__, *path.parts]) for path in paths]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert f"{proof.__name__}.prover" in loaded
    assert not [name for name in loaded if name.startswith("certified.estimators.search")]


def test_nor_does_any_of_its_functions_when_called():
    lines = [line for path in FOLDER.rglob("*.py") for line in path.read_text().splitlines()]
    imports = [line for line in lines if line.lstrip().startswith(("import ", "from "))]
    assert any(line.startswith(" ") for line in imports)
    assert not [line for line in imports if "search" in line]
