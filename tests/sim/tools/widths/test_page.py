"""The HTML page, read back with a parser."""

import base64
import configparser
import hashlib
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import pytest

from sim.tools.widths import page

MARKUP = [
    "<img src=x onerror=alert(1)>",
    '"\'><b a="&amp;',
    "<script><!-- ]]> &lt;",
    "</script></style></title></svg></td>",
]


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag == "meta":
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parse(report):
    parser = Parser()
    parser.feed(page.render(report).encode().decode().strip())
    return parser.tree.close()


def text(element):
    return "".join(element.itertext())


def cells(rows):
    return [[text(cell) for cell in row] for row in rows]


def pane(root, name, width=8):
    return root.findall(f".//*[@id='simd{width}']//*[@aria-label='{name}']//tbody/tr")


def counters(instructions, name="float"):
    return {
        "instructions": instructions, "lane_utilization": 0.75, "by_class": {name: instructions},
        "branches": 8, "divergent_branches": 2, "messages": 4, "cache_lines": 6,
        "lines_per_message": 1.5, "bank_conflicts": 3, "barriers": 1, "spill_bytes": 64,
        "fill_bytes": 128,
    }  # fmt: skip


def row(width, cycles, name):
    """Line 2 takes a tenth of the cycles, line 3 the rest, and line 40 never runs."""
    code = [(None, 1, 0), (2, 10, 0.1), (3, 90, 0.3), (3, 90, 0.6), (40, 0, 0)]
    return {
        "width": width,
        "reason": None,
        "counters": counters(191, name),
        "resources": {
            "grf_count": 4 * width, "peak_pressure": 3 * width, "peak_offset": 32,
            "peak_location": {"file": name, "line": 3}, "spills": 0, "threads_per_workgroup": 4,
            "occupancy": 0.5, "occupancy_limit": name,
        },
        "estimate": {
            "cycles": cycles, "seconds": cycles / 1e9, "megahertz": 1000, "bound": name,
            "bounds": {name: cycles, "DRAM": 10},
        },
        "lines": [
            {"file": name, "line": n, "counters": counters(i), "estimated_cycles": cycles * share}
            for n, i, share in [(2, 10, 0.1), (3, 180, 0.9)]
        ],
        "blocks": {name: counters(191)},
        "assembly": [
            {
                "offset": 16 * n, "text": f"mov // {name}", "block": name, "issued": issued,
                "location": line and {"file": name, "line": line}, "lane_utilization": 0.75,
                "estimated_cycles": cycles * share,
            }
            for n, (line, issued, share) in enumerate(code)
        ],
    }  # fmt: skip


def report(name="plain"):
    """A report that has `name` wherever a string can be."""
    illegal = {
        "width": 32, "reason": f"because {name}", "counters": None, "resources": None,
        "estimate": None, "lines": [], "blocks": {}, "assembly": [],
    }  # fmt: skip
    difference = {
        "buffer": name, "element": 5, "widths": [8, 16], "values": ["1", "2"], "count": 1,
        "message": f"{name}[5] differs",
    }  # fmt: skip
    return {
        "format": "gen9sim-widths", "version": 1, "kernel": name, "device": name,
        "groups": [2000, 1, 1], "workgroup_size": [32, 1, 1],
        "sample": {"workgroups": 20, "of": 2000}, "best": 16, "tied": [16], "margin": 0.1,
        "verdict": f"SIMD16 wins in {name}", "differences": [difference],
        "rows": [row(8, 4000, name), row(16, 1000, name), illegal],
        "sources": {name: [f"  {name} {n}" for n in range(1, 61)]},
    }  # fmt: skip


@pytest.mark.parametrize("name", MARKUP)
def test_names_and_source_stay_text(name):
    root, plain = parse(report(name)), parse(report())
    assert [(e.tag, e.keys()) for e in root.iter()] == [(e.tag, e.keys()) for e in plain.iter()]
    assert root.find(".//script").text == plain.find(".//script").text
    assert root.find(".//h1").text == name
    assert f"{name}[5] differs" in text(root)
    assert cells(pane(root, "Source"))[:2] == [[name], ["1", "", f"  {name} 1"]]
    place = json.loads(root.find(".//*[@data-hottest]").get("data-facts"))[0][0]
    assert place == name.split("/")[-1] + ":3"


def test_characters_that_cannot_show_are_spelled_out():
    assert parse(report("é\0\udc80\u202e")).find(".//h1").text == r"é\x00\udc80\u202e"


def test_the_policy_allows_the_pages_own_style_and_script_alone():
    root = parse(report())
    policy = root.find("head/meta[@http-equiv='Content-Security-Policy']").get("content")
    expected = {"default-src": "'none'", "base-uri": "'none'", "form-action": "'none'"}
    for kind in ("style", "script"):
        (element,) = root.iter(kind)
        digest = base64.b64encode(hashlib.sha256(element.text.encode()).digest()).decode()
        expected[f"{kind}-src"] = f"'sha256-{digest}'"
    assert dict(rule.split(" ", 1) for rule in policy.split("; ")) == expected
    names = {name for element in root.iter() for name in element.attrib}
    assert not {n for n in names if n in ("style", "src", "href") or n.startswith("on")}


def test_the_style_and_the_script_are_package_data():
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[4] / "setup.cfg")
    folder = Path(page.__file__).parent
    patterns = setup["options.package_data"]["*"].split(", ")
    packed = {file for pattern in [*patterns, "*.py"] for file in folder.glob(pattern)}
    assert packed == {file for file in folder.iterdir() if file.is_file()}


def test_warnings_show_only_when_due():
    due = report()
    sampled, illegal = [text(note) for note in parse(due).findall(".//*[@role='note']")][1:]
    assert "20 of 2,000 workgroups" in sampled
    assert illegal == "SIMD32 is illegal. because plain"
    quiet = due | {"sample": None, "differences": [], "rows": due["rows"][:2]}
    assert parse(quiet).findall(".//*[@role='note']") == []


def test_the_table_has_figures_or_a_reason():
    assert cells(parse(report()).findall(".//*[@id='figures']//tr"))[:3] == [
        ["", "SIMD8", "SIMD16best", "SIMD32"],
        ["Estimated cycles", "4,000", "1,000", "because plain"],
        ["Estimated time", "4.00 µs", "1.00 µs"],
    ]


def test_a_tie_has_no_winner():
    root = parse(report() | {"tied": [8, 16]})
    assert {badge.text for badge in root.findall(".//*[@class='badge']")} == {"tie"}


def test_cycles_and_time_are_always_called_estimates():
    main = parse(report()).find(".//main")
    words = [*main.itertext(), *(value for e in main.iter() for value in e.attrib.values())]
    timed = [w.lower() for w in words if "cycle" in w.lower() or "time" in w.lower()]
    assert timed and all("estimate" in w for w in timed)


def test_bars_are_in_proportion():
    root = parse(report())

    def lengths(chart):
        bars = root.findall(f".//svg[@aria-label='{chart}']/rect")
        return [float(bar.get("width").rstrip("%")) for bar in bars]

    slow, fast = lengths("Estimated cycles")
    assert slow / fast == pytest.approx(4, rel=0.01)
    track, used = lengths("Registers")[:2]
    assert used / track == pytest.approx(32 / 128, rel=0.01)


def test_a_line_is_linked_to_its_instructions_and_has_their_heat():
    root = parse(report())
    lines = {r.get("data-line"): r for r in pane(root, "Source") if r.get("data-line")}
    code = [r for r in pane(root, "Assembly") if r.get("data-line")]
    assert [lines[r.get("data-line")][0].text for r in code] == ["2", "3", "3", "40"]
    assert [(text(r[1]), r[1].get("class")) for r in lines.values()] == [
        ("10%", "heat1"), ("90%", "heat6"), ("", None),
    ]  # fmt: skip
    assert [r[2].get("class") for r in code] == ["heat1", "heat3", "heat6", None]
    facts = [dict(json.loads(r.get("data-facts"))) for r in lines.values()]
    assert (facts[1]["Estimated cycles"], facts[1]["Instructions"]) == ("3,600", "180")
    assert facts[2] == {"plain:40": "never ran"}


def test_source_far_from_any_code_is_left_out():
    shown = [line[0] for line in cells(pane(parse(report()), "Source"))]
    assert shown == ["plain", *map(str, range(1, 10)), "⋯", *map(str, range(34, 47))]


def test_a_missing_file_and_a_shortened_one_keep_their_lines():
    several = report() | {"sources": {"plain": ["one", "two"]}}
    several["rows"][0]["assembly"][4]["location"] = {"file": "lib/gone.h", "line": 7}
    root = parse(several)
    assert cells(pane(root, "Source")) == [
        ["lib/gone.h (could not be read)"], ["7", "", ""],
        ["plain"], ["1", "", "one"], ["2", "10%", "two"], ["3", "90%", ""],
    ]  # fmt: skip
    assert cells(pane(root, "Assembly"))[-1][1] == "gone.h:7"


def test_a_binary_with_no_source_shows_all_its_assembly():
    bare = report() | {"sources": {}}
    first = bare["rows"][0]
    first["lines"], first["resources"]["peak_location"] = [], None
    first["assembly"] = [i | {"location": None, "block": ""} for i in first["assembly"]] * 400
    root = parse(bare)
    assert pane(root, "Source") == [] and len(pane(root, "Assembly")) == 2000
    assert "24 at byte 32" in text(root) and "no source lines" in text(root)
