"""Compiling: capture a function as a program, differentiate it, and make native code of it."""
