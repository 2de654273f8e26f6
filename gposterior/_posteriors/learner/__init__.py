"""`Learner`: a method that learns as data arrives.

The public class in `learner` holds a state, and replaces it whole at each update. There are two
kinds of state:

- `experts` is for a fixed set of nodes, whose losses the user gives. It keeps no rows.
- `stream` is for a problem with continuous parameters. Its nodes must follow the posterior, so it
  keeps the rows, in `chunks`, and samples new nodes when the weights rest on too few.

`robust` has all that the density power loss adds to a stream, and `saving` turns either kind of
state into the content of a file, and back.
"""
