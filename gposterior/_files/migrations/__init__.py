"""Every migration. Each module takes a file of its version to the next.

A migration works on the header's content while that is still JSON, since old records cannot be
decoded. It gets the kind of file, that content, and the file's `Encoding`. The one exception
is `version2.learner_rows`, which needs the user's model, so a learner calls it as it is loaded.
"""

from typing import Any

from gposterior._files.encoding import Encoding
from gposterior._files.migrations import version1, version2

_FROM_VERSION = {1: version1.migrated, 2: version2.migrated}
FORMAT = max(_FROM_VERSION) + 1
"""The version that is written."""


def up_to_date(kind: str, content: Any, version: int, encoding: Encoding) -> Any:
    for step in range(version, FORMAT):
        content = _FROM_VERSION[step](kind, content, encoding)
    return content
