"""The quick answer: whether the sources that a move can affect still compile, by the build's own commands.

`recording` runs the project's build with every compile put off, which gives the commands and the generated
files. `proof` sets aside the sources that the move leaves as they were, `order` ranks the rest, and `sweep`
compiles them.
"""
