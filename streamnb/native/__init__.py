"""The only code that touches LLVM, the layout of Python objects, or numba's private API."""
