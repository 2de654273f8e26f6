"""Saved files: how they are written, opened and migrated. docs/format.md describes them.

`archive` reads and writes the zip, and `encoding` turns values into its JSON and arrays. This
folder knows no feature. Each one enters its own records and kinds of file in `registry`, which is
where `load` finds them. `migrations` brings the files of earlier releases up to date. `result` is
the base class that gives every result its `save`.
"""
