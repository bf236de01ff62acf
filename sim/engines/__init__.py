"""The two engines that run lane IR, and what they share.

The interpreter is compiled once and runs any kernel at once; checks and the debugger use it. The
native engine compiles each kernel for the host. Both take their arithmetic from `llvm`, keep
machine code in `cache`, and talk to the runtime through `abi`.
"""
