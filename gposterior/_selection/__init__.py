"""`select`: one posterior over a union of model classes.

The nodes of all the classes are put side by side, and each class's prior masses are scaled by the
prior mass of the class. Any method can then play on that union as on any other nodes, and the
probability of a class is the total weight of its nodes.

`call` is the public function. `family` reads the user's classes one at a time, `search` asks it for
more until the last ones hold no weight, and `build` turns the outcome into the `record`. The online
`path` is played only when it is asked for. `result` shows the record through `tables`, `averaging`,
`printing` and `plots`. `reliability` says when to doubt it, and `saving` completes one that was
read from a file.

Only the package's `__init__` and `_command` import this folder.
"""
