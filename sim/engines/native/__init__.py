"""The native engine, which compiles each kernel to vector code for the host.

`coarsening` chooses how many invocations run as one vector, and `plan` finds where lanes diverge.
`worker`, `thread`, `block` and `access` emit LLVM text, under the contract in `symbols`. `jit` has
`codegen` compile that, and caches it. `thread_pool` runs it through the `scheduler`.
"""
