"""verl's FSDP engine on CPU. Loaded through `model.external_lib`, which verl imports in other processes too."""

import os

if "WG_BACKEND" in os.environ:  # verl sets this for its training workers alone
    from jumar.runtime.verl_cpu import worker  # noqa: F401
