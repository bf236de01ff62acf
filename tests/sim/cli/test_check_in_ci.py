"""`gen9sim check` with `--suppress` and `--sarif`."""

import json
from pathlib import Path

import pytest

from tests.sim.cli.command import gen9sim

KERNEL = "../shaders#1/k.gir"
CHECK = f"check {KERNEL} out=zeros:9"


def write_kernel(between="", after=""):
    Path(KERNEL).write_text(f"""gir 1
kernel k workgroup_size=8 width=8
buffer @out: u32
entry:
  %i = local_id 0
  $0 = cmp.gt %i, 0
  %own = shl %i, 2
  %next = add %own, 4
  store @out, %own, %i
  {between}
  store @out, %next, %i
  {after}
  end_thread
""")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    for folder in ".git", "build", "shaders#1":
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "build")
    Path("s.toml").write_text(
        'version = 1\n[[suppress]]\nbuffer = "out"\n[[suppress]]\nkind = "undefined"\n'
    )
    write_kernel()


def sarif_run():
    log = json.loads(Path("out.sarif").read_text())
    assert log["version"] == "2.1.0"
    return log["runs"][0]


def test_suppressions_are_counted_and_named():
    result = gen9sim(f"{CHECK} --suppress s.toml --sarif out.sarif")
    unused = "s.toml:4: this suppression matches nothing: kind = 'undefined'"
    assert (result.exit_code, result.stdout) == (0, f"{unused}\n\nno findings, 1 suppressed\n")
    run = sarif_run()
    assert (run["results"], run["properties"]["suppressed"]) == ([], 1)
    assert run["invocations"][0]["toolConfigurationNotifications"][0]["message"]["text"] == unused
    fields = json.loads(gen9sim(f"{CHECK} --suppress s.toml --json").stdout)
    assert fields["findings"] == [] and [f["kind"] for f in fields["suppressed"]] == ["data-race"]
    assert [each["location"]["line"] for each in fields["unused_suppressions"]] == [4]


def test_a_race_has_both_of_its_lines():
    assert gen9sim(f"{CHECK} --sarif out.sarif").exit_code == 1
    run = sarif_run()
    [result], [rule] = run["results"], run["tool"]["driver"]["rules"]
    assert result["ruleId"] == rule["id"] == "data-race"
    for [place], line in (result["locations"], 11), (result["relatedLocations"], 9):
        assert place["physicalLocation"]["artifactLocation"]["uri"] == "shaders%231/k.gir"
        assert place["physicalLocation"]["region"]["startLine"] == line
    assert result["message"]["text"].startswith("write of out[1] races")
    assert result["message"]["text"].endswith(f"]({result['relatedLocations'][0]['id']}).")
    write_kernel("barrier")
    assert gen9sim(f"{CHECK} --sarif out.sarif").exit_code == 0 and not sarif_run()["results"]


def test_a_message_stays_text():
    write_kernel("barrier", r'assert $0, "[see](1) {{0}}\u{a}x[1]"')
    gen9sim(f"{CHECK} --sarif out.sarif")
    assert sarif_run()["results"][0]["message"]["text"].startswith(r"\[see\](1) {{0}} x\[1\],")


@pytest.mark.parametrize("target", [KERNEL, "s.toml", "absent/out.sarif"])
def test_sarif_replaces_no_input(target):
    before = {path: path.read_bytes() for path in Path("..").glob("*/*")}
    result = gen9sim(f"{CHECK} --suppress s.toml --sarif {target}")
    assert result.exit_code == 2 and f"cannot write {target}" in result.stderr
    assert {path: path.read_bytes() for path in Path("..").glob("*/*")} == before
