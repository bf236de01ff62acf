"""The .g9bin format. Files are framed here from its description, not by the code under test."""

import contextlib
import hashlib
import json
import os
import pickle
import struct
from pathlib import Path

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
import sim
from gen9 import BufferArgument, PayloadField, SharedArgument, ValueArgument
from gen9.binary import g9bin
from gen9.binary.debug import DebugInfo, Origin
from ir.declarations import Extent
from tests.gen9.binary.ocloc.samples import ARGUMENTS, PROGRAM_DATA, compiled
from tests.gen9.validation.test_metadata import END

FULL = gen9.Binary(
    END,
    name="π \udc80\n",
    width=16,
    workgroup_size=(4, 2, 3),
    arguments=[
        BufferArgument("a", ir.f16, surface=3, binding=9, set=2, element=1, aliases=["b", "c"]),
        BufferArgument("own", read_only=True, contents=b"\0\xff", optional=True),
        BufferArgument("empty", contents=b""),
        ValueArgument("v", ir.u16, 2, offset=6, surface=4, contents=b"wxyz", padding=[1]),
        ValueArgument("w", ir.f64, optional=True),
        SharedArgument("tile", 16),
    ],
    payload=[PayloadField("argument", 40, 2, argument="v", index=2)],
    shared_bytes=12,
    scratch_bytes=1024,
    device=gen9.device("bxt"),
    producer="gen9sim",
    debug=DebugInfo(
        lines=[Origin(0, ir.Location("k.py", 3, 4, 5), "entry"), Origin(16, None, "end")],
        shared_arrays=[Extent("tile", ir.f32, 0, 12)],
    ),
)
FILE = FULL.to_bytes()


def framed(metadata, data, version=1):
    text = metadata if isinstance(metadata, bytes) else json.dumps(metadata).encode()
    body = b"\x89G9BIN\r\n" + struct.pack("<IIQ", version, len(text), len(data)) + text + data
    return body + hashlib.sha256(body).digest()


def parts():
    (size,) = struct.unpack_from("<I", FILE, 12)
    return FILE[24 : 24 + size], FILE[24 + size : -32]


def test_the_layout_is_as_documented():
    text, data = parts()
    assert framed(text, data) == FILE
    assert data == END + b"\0\xffwxyz"
    assert json.loads(text)["code"] == [0, 16]


def test_every_field_comes_back():
    for loaded in (gen9.load_binary(FILE), pickle.loads(pickle.dumps(FULL))):
        assert (loaded, loaded.debug, loaded.to_bytes()) == (FULL, FULL.debug, FILE)


def test_the_format_leaves_out_no_field():
    """A new field needs a new version, and a reader for the old one."""
    for owner, names in g9bin.FIELDS.items():
        fields = attrs.fields_dict(owner) if attrs.has(owner) else owner._fields
        apart = "producer lockstep debug" if owner is gen9.Binary else ""
        assert f"{names} {g9bin.ADDED_FIELDS.get(owner, apart)}".split() == list(fields)
    added = {"source", "private_arrays"}
    assert json.loads(parts()[0])["debug"].keys() >= attrs.fields_dict(DebugInfo).keys() - added


def test_private_arrays_need_version_2():
    debug = attrs.evolve(FULL.debug, private_arrays=[Extent("stack", ir.u32, 8, 512)])
    file = attrs.evolve(FULL, debug=debug).to_bytes()
    assert (file[8], gen9.load_binary(file).debug) == (2, debug)


def test_the_debug_record_takes_no_part_in_equality():
    bare = attrs.evolve(FULL, debug=DebugInfo())
    assert (bare, hash(bare)) == (FULL, hash(FULL))


def test_what_verdicts_depend_on_takes_part_in_equality():
    unknown = attrs.evolve(FULL, producer="unknown")
    assert len({FULL, unknown, attrs.evolve(FULL, lockstep=False)}) == 3
    assert {unknown} == {attrs.evolve(FULL, producer="ocloc")}


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.parametrize("debug", [FULL.debug, DebugInfo()], ids=["lines", "no lines"])
@pytest.mark.parametrize("producer", ["gen9sim", "ocloc", "unknown"])
def test_only_a_producer_that_the_lines_do_not_imply_takes_version_2(producer, debug, lockstep):
    file = attrs.evolve(FULL, producer=producer, debug=debug, lockstep=lockstep).to_bytes()
    loaded = gen9.load_binary(file)
    assert (loaded.producer, loaded.debug, loaded.lockstep) == (producer, debug, lockstep)
    is_implied = producer == ("gen9sim" if debug.lines else "unknown")
    assert (file[8], b'"producer"' in file) == ((1, False) if is_implied else (2, True))


@pytest.mark.parametrize("field", [{"producer": "gcc"}, {"producer": []}, {"lockstep": 1}])
def test_a_wrong_producer_or_lockstep_is_named(field):
    with pytest.raises(ir.ValidationError, match=rf"binary\.{next(iter(field))} is .*; give"):
        sim.run(attrs.evolve(FULL, **field))


def test_every_stored_file_is_ours_and_saves_as_it_was():
    paths = sorted(Path(__file__).parent.rglob("*.g9bin"))
    assert len(paths) >= 15
    for path in paths:
        binary = gen9.load_binary(path)
        assert (binary.producer, binary.to_bytes()) == ("gen9sim", path.read_bytes())


def test_intels_binaries_can_be_saved():
    tables = gen9.load_ocloc(compiled(PROGRAM_DATA), "tables")
    for binary in (tables, *gen9.binary.ocloc.load_all(compiled(ARGUMENTS))):
        loaded = gen9.load_binary(memoryview(binary.to_bytes()))
        assert (loaded, loaded.producer, loaded.lockstep) == (binary, "ocloc", True)


def test_saving_replaces_a_file_and_follows_a_link(tmp_path):
    target, link = tmp_path / "k.g9bin", tmp_path / "link"
    target.write_bytes(b"old")
    link.symlink_to(target)
    FULL.save(str(link))
    assert (target.read_bytes(), link.is_symlink()) == (FILE, True)
    assert gen9.load_binary(link) == FULL
    assert sorted(tmp_path.iterdir()) == [target, link]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    target = tmp_path / "k.g9bin"
    target.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ir.Error, match=r"cannot write .*k\.g9bin: No space left"):
        FULL.save(target)
    with pytest.raises(ir.ValidationError, match=r"binary\.width is 8\.0"):
        attrs.evolve(FULL, width=8.0).save(target)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {target: b"old"}


@pytest.mark.parametrize("path", ["missing/k.g9bin", ".", "", "a\0b", None])
@pytest.mark.parametrize("action", [FULL.save, gen9.load_binary])
def test_a_bad_path(action, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ir.Error, match=r"cannot (read|write)|a path"):
        action(path)
    assert not list(Path().iterdir())


def test_every_truncation_is_named():
    for size in range(len(FILE)):
        with pytest.raises(ir.ParseError, match="truncated") as caught:
            gen9.load_binary(FILE[:size])
        assert caught.value.location.byte_offset == size


def test_every_changed_byte_is_noticed():
    for at in range(len(FILE)):
        changed = FILE[:at] + bytes([FILE[at] ^ 1 << at % 8]) + FILE[at + 1 :]
        expected = "not a .g9bin" if at < 8 else "version" if at < 12 else "damaged|truncated"
        with pytest.raises(ir.Error, match=expected):
            gen9.load_binary(changed)
    with pytest.raises(ir.ParseError, match="damaged"):
        gen9.load_binary(FILE + b"\0")


def test_a_newer_file_asks_for_an_upgrade():
    with pytest.raises(ir.UnsupportedError, match=r"version 3.*upgrade"):
        gen9.load_binary(framed(b"", b"", version=3))


def test_each_loader_points_to_the_other():
    with pytest.raises(ir.ParseError, match="load_ocloc"):
        gen9.load_binary(b"\x7fELF" + bytes(60))
    with pytest.raises(ir.UnsupportedError, match="load_binary"):
        gen9.load_ocloc(FILE)


@pytest.mark.parametrize("text", [b"", b"\xff", b"[]", b"{}", b"[" * 100_000, b"9" * 5000], ids=len)
def test_metadata_that_is_no_binary(text):
    with pytest.raises(ir.ParseError, match="malformed"):
        gen9.load_binary(framed(text, b""))


def slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 300)
    | st.sampled_from([-(2**70), 2**32, 2**70, 1.5, "", "a", "v", "f32", "value", "buffer_size"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("kind"), inner),
    max_leaves=3,
)


@settings(max_examples=1000)
@given(st.data())
def test_spoilt_metadata_with_a_right_checksum_gives_a_binary_or_our_error(data):
    text, raw = parts()
    metadata = json.loads(text)
    places = list(slots(metadata))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    if data.draw(st.integers(0, 9)) == 9:
        del node[key]
    else:
        node[key] = data.draw(JSON)
    try:
        binary = gen9.load_binary(framed(metadata, raw))
    except ir.ParseError as error:
        assert "malformed" in str(error)
        return
    assert gen9.load_binary(binary.to_bytes()) == binary
    with contextlib.suppress(ir.Error):
        binary.disassemble(source=True)
        sim.run(binary, {"a": bytes(2), "tile": 4}, groups=0)
