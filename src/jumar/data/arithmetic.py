"""A generated task that a very small model can learn in a few steps."""

import numpy as np
import pyarrow

from jumar.data.batch import Batch
from jumar.data.rows import Rows, new_rows
from jumar.data.sources import Part

_LARGEST_OPERAND = 20
_SYSTEM = "You are a calculator."


def arithmetic_rows(part: Part) -> Rows:
    """The larger operand comes first, so that no held-out sum is a training sum turned round."""
    sums = {
        f"{larger} {sign} {smaller} =": str(result)
        for larger in range(1, _LARGEST_OPERAND + 1)
        for smaller in range(1, larger + 1)
        for sign, result in (("+", larger + smaller), ("-", larger - smaller))
    }
    system = {"role": "system", "content": part.source.system or _SYSTEM}
    prompts = [[system, {"role": "user", "content": question}] for question in sums]
    places = Batch(pyarrow.table({}), "arithmetic, row ", range(1, len(sums) + 1))
    batch = new_rows(places, part, prompts, list(sums.values()), {"index": np.arange(len(sums))})
    return Rows(batch, list(sums), list(sums.values()), np.array(list(map(len, sums))))
