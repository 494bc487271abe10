"""Deciding at each call whether a program stands for the function, and calling it if so."""
