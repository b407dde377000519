"""A table's columns as features: one set of rules for ``steps=None`` and the command line.

`kinds` says what a column holds, `numerals` and `dates` read its cells, and `encoder` builds the
transformer. `columns` applies them to a frame, and `order` finds rows that are sorted by a date.
Only dates that are written as strings need pandas.
"""
