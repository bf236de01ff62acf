from pathlib import Path

import numpy as np
import pytest

import gen9
import ir
from gen9.devices import FAMILIES
from ir.device import DEFAULT_DEVICE

PARTS = [
    (f"{short}-{level}", pci_ids.split())
    for short, family in FAMILIES.items()
    for level, (_, pci_ids) in family.levels.items()
]


@pytest.mark.parametrize(
    "spelling",
    ["skl", "SKL GT2", "skl_gt2", "Skylake", "sky-lake-gt2", "0x1912", "191B", "8086:1916"],
)
def test_spellings_of_the_default_device(spelling):
    assert gen9.device(spelling) == DEFAULT_DEVICE


@pytest.mark.parametrize(
    ("pci_id", "name", "eus", "threads_per_eu", "threads_per_group"),
    [
        (0x1902, "skl-gt1", 12, 7, 56),  # HD 510
        (0x1926, "skl-gt3", 48, 7, 56),  # Iris 540
        (0x193B, "skl-gt4", 72, 7, 56),  # Iris Pro 580
        (0x5902, "kbl-gt1", 12, 7, 42),  # HD 610
        (0x5913, "kbl-gt1.5", 18, 7, 42),
        (0x5917, "kbl-gt2", 24, 7, 56),  # UHD 620
        (0x87C0, "aml-gt2", 24, 7, 56),  # UHD 617
        (0x3EA5, "cfl-gt3", 48, 7, 56),  # Iris Plus 655
        (0x3EA0, "whl-gt2", 24, 7, 56),  # UHD 620
        (np.uint16(0x9BC5), "cml-gt2", 24, 7, 56),  # UHD 630
        (0x0A84, "bxt-3x6", 18, 6, 36),
        (0x5A85, "apl-2x6", 12, 6, 36),  # HD 500
        (0x3184, "glk-3x6", 18, 6, 36),  # UHD 605
    ],
)
def test_gen9_parts(pci_id, name, eus, threads_per_eu, threads_per_group):
    part = gen9.device(pci_id)
    assert (part.name, part.generation, part.low_power) == (name, 9, threads_per_eu == 6)
    assert part.slices * part.subslices_per_slice * part.eus_per_subslice == eus
    assert (part.threads_per_eu, part.threads_per_group) == (threads_per_eu, threads_per_group)


@pytest.mark.parametrize("name", [0x8A52, "icl", "Ice Lake", "ehl", 0x4571, "jsl"])
def test_gen11_parts(name):
    assert gen9.device(name).generation == 11


def test_each_part_is_found_and_documented():
    page = (Path(__file__).parents[2] / "docs/reference/devices.md").read_text()
    rows = {line.split("`")[1]: line for line in page.splitlines() if line.startswith("| `")}
    for name, pci_ids in PARTS:
        part = gen9.device(name)
        assert part.name == name
        assert all(gen9.device(int(pci_id, 16)) == part for pci_id in pci_ids)
        if part.generation == 9:
            assert rows[name].endswith(f"| {part.l3_kilobytes} | {' '.join(pci_ids)} |")


@pytest.mark.parametrize(
    ("unknown", "hint"),
    [
        ("skylaek", "did you mean 'skl-gt2'"),
        ("cml-gt4", "Comet Lake has cml-gt1, cml-gt2"),
        ("", "skl, kbl"),
        (0x1914, "0x1913 (skl-gt2)"),
        ("0x9a49", "0x9a49"),
        (1912, "in hex"),
        (None, "'skl' or 0x1912"),
        (6418.0, "'skl' or 0x1912"),
    ],
)
def test_an_unknown_device_gets_suggestions(unknown, hint):
    with pytest.raises(ir.Error) as caught:
        gen9.device(unknown)
    assert hint in str(caught.value)
