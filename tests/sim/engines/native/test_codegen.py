import ctypes
import subprocess
import sys

import pytest

from sim.engines.native.codegen import Library
from sim.engines.native.jit import object_codes, split_routines

MODULE = """declare i32 @llvm.smin.i32(i32, i32)
declare i32 @llvm.smax.i32(i32, i32)
@ten = internal constant i32 10
define internal fastcc i32 @capped(i32 %x) noinline nounwind {
%y = call i32 @llvm.smin.i32(i32 %x, i32 7)
ret i32 %y
}
define internal i32 @plus_ten(i32 %x) noinline nounwind {
%ten = load i32, ptr @ten
%y = add i32 %x, %ten
ret i32 %y
}
define i32 @work(i32 %x) nounwind {
%y = call fastcc i32 @capped(i32 %x)
%z = call i32 @plus_ten(i32 %y)
ret i32 %z
}"""
# Freed kernels and large arrays can leave the address space like this.
ONE_FREE_PAGE_ABOVE_3_GB = """
import ctypes, mmap
from sim.engines.native.codegen import Library, object_code
code = object_code("define float @f(float %a) nounwind {%b = fmul float %a, 1.5  ret float %b}")
Library(code)
libc, word = ctypes.CDLL(None), ctypes.c_ssize_t
libc.mmap.restype, libc.mmap.argtypes, libc.munmap.argtypes = word, [word] * 6, [word] * 2
reserve = lambda size: libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
large = reserve(3 << 30)
while reserve(mmap.PAGESIZE) > large > 0:
    pass
libc.munmap(large + (3 << 30) - 2 * mmap.PAGESIZE, mmap.PAGESIZE)
library = Library(code)
print(ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(library.address("f"))(2))
"""


def test_a_module_works_with_its_routines_compiled_apart():
    rest, (routine,) = split_routines(MODULE)
    assert "@capped" in routine and "smax" not in routine
    library = Library(*object_codes(rest, [routine]))
    work = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(library.address("work"))
    assert [work(3), work(100)] == [13, 17]


@pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux places mappings")
def test_code_reaches_its_constants_in_a_fragmented_address_space():
    assert subprocess.check_output([sys.executable, "-c", ONE_FREE_PAGE_ABOVE_3_GB]) == b"3.0\n"
