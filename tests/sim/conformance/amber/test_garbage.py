"""A damaged script is read, or refused with one of its lines."""

from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sim.conformance.amber.results import Status
from sim.conformance.amber.suite import run_script
from tests.sim.conformance.amber.scripts import ADD_TEN, INTERPRETER, VK_ADD_TEN, need_tools

MORE = """\
STRUCT s STRIDE 64
  mat2x2<float> m OFFSET 16 MATRIX_STRIDE 16
END
BUFFER b DATA_TYPE s STD140 SIZE 2 FILL 1
BUFFER c DATA_TYPE R8G8B8A8_UNORM WIDTH 2 HEIGHT 2 FILL 1
BUFFER d FORMAT R8G8B8A8_UNORM
BUFFER e DATA_TYPE float16 SIZE 2 SERIES_FROM 1 INC_BY 1
REPEAT 2
  COPY c TO d
  EXPECT c RMSE_BUFFER d TOLERANCE 1
  EXPECT d IDX 0 0 SIZE 1 1 EQ_RGB 1 1 1
  EXPECT b IDX 64 TOLERANCE 1 % EQ 1
END
"""
HEAD, _, TAIL = (ADD_TEN + MORE).partition("}\nEND\n")
VK_HEAD, _, VK_TAIL = (VK_ADD_TEN + "uniform ubo 1 mat2 0 1 2 3 4\nssbo 2 8").partition("[test]\n")
SEEDS = [(HEAD + "}\nEND\n", TAIL), (VK_HEAD + "[test]\n", VK_TAIL)]
ODD = [
    "",
    "0",
    "3",
    "-1",
    "nan",
    "1e999",
    "9" * 30,
    "9" * 399,
    "0x",
    '"',
    "\\",
    "%",
    "END",
    "\u0663",
]


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(SEEDS), st.randoms(use_true_random=False))
def test_mutations(seed, random):
    need_tools()
    head, tail = seed
    words = tail.replace("\n", " \n ").split(" ")
    for _ in range(random.randint(1, 3)):
        words[random.randrange(len(words))] = random.choice(random.choice([ODD, words]))
    text = head + " ".join(words)
    Path("t.amber").write_text(text, encoding="utf-8")
    for problem in run_script(Path("t.amber"), INTERPRETER).problems:
        assert problem.line, problem
        assert 1 <= problem.line <= text.count("\n") + 1


def test_encodings_and_line_ends():
    need_tools()
    for head, tail in SEEDS:
        text = head + "# caf\xe9\n" + tail
        forms = [text.encode("utf-8-sig"), text.encode("latin-1")]
        for data in (*forms, text.replace("\n", "\r\n").encode(), text.replace(" ", "\t").encode()):
            Path("t.amber").write_bytes(data.replace(b"compute\tshader", b"compute shader"))
            result = run_script(Path("t.amber"), INTERPRETER)
            assert result.status is Status.passed, result
        Path("t.amber").write_text(text, encoding="utf-16")
        assert "UTF-8" in run_script(Path("t.amber")).explanation()
