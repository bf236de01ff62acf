"""What an installed gen9sim promises before any kernel runs."""

import configparser
import graphlib
import importlib
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["ir", "gen9", "sim"]


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    return {name.partition(".")[0] for name in output.split()}


def test_importing_building_and_validating_load_no_jit():
    loaded = modules_after(
        "import ir, gen9, sim, sim.cli\n"
        "k = ir.KernelBuilder('empty', workgroup_size=8)\n"
        "gen9.validate(ir.parse(str(k.finish())))"
    )
    assert loaded >= set(PACKAGES)
    assert not loaded & {"numba", "llvmlite", "hypothesis", "pytest"}


def test_no_module_of_sim_imports_itself_through_others():
    """Lazy and type-only imports count, and so does a module's import of its own package."""
    graph = grimp.build_graph("sim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail("an import cycle: " + " imports ".join(reversed(error.args[1])), pytrace=False)


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_name_exists(package):
    module = importlib.import_module(package)
    assert module.__all__
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_a_wheel_would_hold_every_file(package):
    """An editable install hides a folder with no __init__.py, and data that is not declared."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    patterns = ["*.py", *setup["options.package_data"]["*"].split(", ")]
    left_out = [
        path
        for path in (ROOT / package).rglob("*")
        if path.is_file()
        and "__pycache__" not in path.parts
        and not path.name.startswith(".")
        and not (path.with_name("__init__.py").exists() and any(map(path.match, patterns)))
    ]
    assert left_out == []


@pytest.mark.parametrize(
    ("module", "handler", "expected"),
    [
        ("ir", "default_int_handler", (130, "interrupted\n")),
        ("numpy", "default_int_handler", (130, "interrupted\n")),
        ("sim.cli.run", "default_int_handler", (130, "interrupted\n")),
        ("numpy", "SIG_IGN", (0, "")),
    ],
)
def test_ctrl_c_while_the_command_imports(module, handler, expected):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    start, function = setup["options.entry_points"]["console_scripts"].split()[-1].split(":")
    assert start == setup["options"]["py_modules"]
    script = f"""
import signal, sys
def press(event, details):
    if event == "import" and details[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.{handler})
sys.addaudithook(press)
from {start} import {function}
{function}()
"""
    command = [sys.executable, "-c", script, "--version"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == expected
