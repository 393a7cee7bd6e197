"""Runs one of OGBench's own generators in another process, which needs no stitchrl.

Its experts are not in its repository, so SAC agents of their size, with random weights, stand in for them.
"""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPTS = {"maze": "locomaze", "soccer": "antsoccer", "powder": "powderworld", "": "manipspace"}


def generate(checkout, name, episodes, length, out, python=sys.executable):
    """Returns the seconds that it took once its imports were done."""
    from stitchrl.catalogue.ogbench import parse
    from stitchrl.collect.recipes import RECIPES

    recipe, script = RECIPES[name], next(script for word, script in SCRIPTS.items() if word in name)
    flags = {"env_name": parse(name).env_id, "dataset_type": recipe.kind, "save_path": out}
    flags |= {"num_episodes": episodes, "max_episode_steps": length}
    flags |= {"noise": recipe.noise, "p_random_action": recipe.epsilon}
    words = [python, __file__, checkout, script, *(f"--{key}={x}" for key, x in flags.items() if x is not None)]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return float(done.stdout.split()[-1])


def main(checkout, name, *flags):
    sys.path[:0] = [str(Path(checkout, folder)) for folder in ("impls", "data_gen_scripts")]
    script = importlib.import_module(f"generate_{name}")
    with tempfile.TemporaryDirectory() as folder:
        if hasattr(script, "restore_agent"):
            config = importlib.import_module("agents.sac").get_config().to_dict()
            Path(folder, "flags.json").write_text(json.dumps({"agent": config}))

            def restore(agent, path, epoch):  # The scripts count on the real weights to give it its shape.
                width, actions = (
                    (69, 21) if "humanoid" in script.FLAGS.env_name else (29 if epoch == 400_000 else 42, 8)
                )
                return agent.create(0, script.np.zeros(width), script.np.zeros(actions), config)

            script.restore_agent = restore
            flags += tuple(f"--{flag}={folder}" for flag in script.FLAGS if flag.endswith("restore_path"))
        script.FLAGS(["generate", *flags])
        began = time.perf_counter()
        script.main(None)
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
