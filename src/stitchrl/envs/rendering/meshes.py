"""Dropping the detail of a mesh that a small picture cannot show. Without a GPU, triangles are most of the cost."""

import mujoco
import numpy as np


def coarsen(model: mujoco.MjModel, mesh: int, cell: float) -> None:
    """Merge the vertices in each cube of side `cell`, and drop the triangles that vanish. Normals are kept."""
    first, start = model.mesh_vertadr[mesh], model.mesh_faceadr[mesh]
    vertices = model.mesh_vert[first : first + model.mesh_vertnum[mesh]]
    grid = ((vertices - vertices.min(0)) // cell).astype(np.int64)
    cluster = np.unique(np.ravel_multi_index(tuple(grid.T), grid.max(0) + 1), return_inverse=True)[1]
    means = np.stack([np.bincount(cluster, axis) for axis in vertices.T], axis=1) / np.bincount(cluster)[:, None]
    vertices[:] = means[cluster]
    a, b, c = cluster[model.mesh_face[start : start + model.mesh_facenum[mesh]]].T
    kept = start + np.flatnonzero((a != b) & (b != c) & (a != c))
    for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
        table[start : start + len(kept)] = table[kept]
    model.mesh_facenum[mesh] = len(kept)
