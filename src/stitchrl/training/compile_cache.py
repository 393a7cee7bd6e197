"""Compiled programs are kept under STITCHRL_HOME, so that a command starts faster the second time."""

import hashlib
import warnings

import jax
from jax.experimental.compilation_cache import compilation_cache

from .. import files
from ..nn.precision import cpu_features


def enable() -> None:
    """A cache that the user has set up for JAX is left as it is."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # Machines that share a home folder must not run each other's machine code.
    processor = hashlib.sha256(" ".join(sorted(cpu_features())).encode()).hexdigest()[:12]
    jax.config.update("jax_compilation_cache_dir", str(files.home() / "cache" / "compiled" / processor))
    jax.config.update(
        "jax_persistent_cache_min_compile_time_secs", 0
    )  # Even the smallest loads faster than it compiles.
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether there is a cache.
    # An entry that cannot be read or written only means compiling again.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache entry")
