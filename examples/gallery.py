"""Draw docs/gallery.md's pictures: for each family, a start and the goals of its five tasks.

python examples/gallery.py docs/images/gallery
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import stitchrl
from stitchrl.evaluation.video import panel

SIDE = 192
NAMES = """
pointmaze-teleport antmaze-large humanoidmaze-medium antsoccer-arena cube-triple cube-octuple scene puzzle-4x5
powderworld-medium powderworld-hard visual-antmaze-teleport visual-humanoidmaze-large visual-cube-double visual-scene
"""


def strip(name):
    size = {} if name.startswith("visual") else {"width": SIDE, "height": SIDE}
    envs = stitchrl.make_vector_env(f"{name}-v0", 5, **size)
    _, info = envs.reset(seed=0, options={"task_id": np.arange(1, 6), "render_goal": True})
    goals = [panel(goal, f"Goal of task {task}", SIDE) for task, goal in enumerate(info["goal_rendered"], 1)]
    return np.hstack([panel(envs.render()[0], "Start of task 1", SIDE), *goals])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or NAMES.split():
        Image.fromarray(strip(name)).save(folder / f"{name}.webp", quality=88)
