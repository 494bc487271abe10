"""Machine code for a program, through LLVM, and the memory that it runs in."""
