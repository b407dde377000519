"""A table's columns as features: one set of rules for ``steps=None`` and the command line.

`kinds` says what a column holds, `numerals` and `dates` read its cells, and `encoder` builds the
transformer. Only dates that are written as strings need pandas.
"""
