"""`evaluate`: score a run, a saved policy or any callable. A callable is scored without JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..catalogue import environments
from ..errors import UserError
from ..evaluation.scoring import Scorer
from ..policies.base import Policy
from ..policies.foreign import CallablePolicy, Uniform
from ..training.run import Run
from . import results
from .candidates import in_python
from .output import Result, say
from .policies import load_policy, policy_files, with_planner
from .results import PLAIN, PLANNED


def evaluate(
    policy: Any,
    env: Any = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    plan: bool = False,
    video: bool = False,
    algorithm: Any = None,
    dataset: Any = None,
    out: str | Path | None = None,
) -> Result:
    """Score a policy: a run (each of its seeds), a saved policy, `my_file.py:policy`, a `Policy` or a callable.

    A trained policy brings its environment and number of episodes (for each task), and replays its last evaluation
    unless `seed` asks for other episodes. With `out`, the result is also saved as a run folder.

    `video` films the first policy, into `videos/` in `out`, or else beside its file, or else in the current folder.
    """
    if seed is not None and seed < 0:
        raise UserError(f"--seed must be at least 0, not {seed}.")
    run = None if out is None else Run(out)
    if run:
        run.check_unused()
    name, found = find_policies(policy, algorithm)
    plan = plan or hasattr(found[0][0], "unplanned")  # A planned score is never reported as the plain one.
    plain = [getattr(one, "unplanned", one) for one, _ in found]
    abouts = [getattr(one, "about", {}) for one in plain]
    about = abouts[0]
    environment = environment_for(env, about)
    if (
        about.get("dataset")
        and about["env"]
        and (refusal := environments.mismatch(name, about["env"]["id"], environment))
    ):
        raise UserError(refusal)
    scorer = Scorer(environment, about.get("episodes") if episodes is None else episodes)
    seeds, steps = [own.get("seed", seed or 0) for own in abouts], [own.get("step") for own in abouts]
    camera: Any = _camera(scorer) if video else None
    evaluations = []
    filmed: list[tuple[str, Policy, tuple[int, int]]] = []
    for (one, file), alone, own_seed, step in zip(found, plain, seeds, steps, strict=True):
        variants = {PLAIN: fitted(alone, name, scorer)} | ({PLANNED: with_planner(one, dataset, file)} if plan else {})
        draw = (own_seed, step or 0) if seed is None else (seed, 0)
        evaluations.append({kind: scorer(variant, *draw) for kind, variant in variants.items()})
        filmed = filmed or [(kind, variant, draw) for kind, variant in variants.items() if camera]

    rows = [results.row_of(scores) for scores in evaluations]
    facts = {
        "protocol": scorer.protocol,
        "seeds": seeds,
        "policy": name,
        "policy_steps": steps,
        "algorithm": about.get("algorithm", {}).get("name"),
        "preset": about.get("preset"),
        "dataset": about.get("dataset"),
        "env": scorer.environment.name,
        "out": run and str(run.path),
    }
    result = Result(results.summarise([[row] for row in rows], plan), **facts)

    def film(folder: Path) -> None:
        for kind, variant, draw in filmed:
            say(f"Filming into {folder / 'videos'}")
            paths = camera.film(variant, *draw, folder / "videos" / f"{kind.replace('_', '-')}episode")
            result.setdefault("videos", []).extend(map(str, paths))

    if not run:
        film(found[0][1].parent if found[0][1] else Path())
    else:
        settings = {"eval_episodes": scorer.episodes, "eval_seed": seed}
        config = {key: result[key] for key in ("policy", "dataset", "preset", "seeds")}
        with run.writing():
            run.check_unused()
            run.begin(
                {"kind": "evaluate", **config, "env": scorer.environment.record(), "plan": plan, "settings": settings}
            )
            run.write_metrics([{"seed": s, "step": t} | row for s, t, row in zip(seeds, steps, rows, strict=True)])
            parts = (about[key] for key in ("algorithm", "dataset", "preset", "env"))
            title = results.title(*parts) if about else f"{name} in {result.env}"
            results.draw(run, evaluations[0], title)
            film(run.path)
            run.finish(result)
    return result


def _camera(scorer: Scorer) -> Any:
    from ..evaluation.video import Camera

    return Camera(scorer)


def find_policies(policy: Any, algorithm: Any) -> tuple[str, list[tuple[Any, Path | None]]]:
    """A name for what was given, and each of its policies with the file that it came from."""
    if own := in_python(policy):
        return own.name, [(own.policy, None)]
    name = str(policy["out"] if isinstance(policy, Mapping) else policy)
    return name, [(load_policy(file, algorithm=algorithm), file) for file in policy_files(name)]


def environment_for(env: Any, about: dict[str, Any]) -> environments.Environment:
    if env is not None:
        return environments.named(env)
    if not about.get("env"):
        raise UserError("This policy has no environment of its own. Name one with --env.")
    found, reason = environments.stored(about["env"])
    if found is None:
        raise UserError(f"The policy cannot be scored: {reason}.")
    return found


def fitted(policy: Any, name: str, scorer: Scorer) -> Policy:
    """None stands for uniformly random actions."""
    policy = Uniform(scorer.actions) if policy is None else policy
    if not isinstance(policy, Policy):
        policy = CallablePolicy(policy, scorer.actions.shape)
    if policy.needs_goal and not scorer.goal_fields:
        raise UserError(f"{name} takes a goal, and {scorer.environment.name} gives no info['goal'].")
    if policy.fields and policy.actions:
        scorer.check(name, policy.fields, policy.actions, policy.needs_goal)
    return policy
