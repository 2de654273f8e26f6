"""The expression compiler, which turns a graph into loops over a block of points.

Once the data are known, so is every shape. Each tensor that depends on the parameters is then a
formula for one of its entries, whose leaves say where that entry's numbers are. Indexing only
rearranges the leaves, and whatever depends on the data alone is a leaf already.

1. `translation` reads the graph into `fields`, which are such formulas, made of `steps`. `algebra`
   has the reductions and the products of fields.
2. `stages` lays out a field that must be computed as one loop, with a table of its leaves.
3. `loops` writes the loops as LLVM's instructions, from the `operations`. For a gradient it also
   writes each in reverse. This takes about a tenth of a second, and serves any data.

A graph with an operation that it lacks, such as a `scan`, is `Unsupported`.
"""
