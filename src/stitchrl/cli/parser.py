"""The commands and their flags. Building this loads no heavy library, so that `--help` is instant."""

import argparse
import re
from typing import Any, NoReturn

from .. import __version__
from ..errors import UserError, unknown

HELP = {"-h", "--help"}
DATASET = "a published name such as pointmaze-medium-navigate-v0, a Minari id, a path, or several tables"
ENV = "an environment id, a dataset's name, or my_file.py:make"
COLUMNS = {  # What each flag takes, and what it means.
    "observations": ("NAME+", "what a policy sees; * stands for any text. In other data, the fields to use"),
    "actions": ("NAME+", "what it decides"),
    "reward": ("NAME", "the reward for the row's own action"),
    "episode": ("NAME", "rows with the same value belong together"),
    "time": ("NAME", "dates or numbers that put rows in order"),
    "terminated": ("NAME", "true on a last step after which nothing can follow"),
    "truncated": ("NAME", "true on a last step at which the log was cut off"),
    "probability": ("NAME", "the chance with which the logged action was taken"),
    "mask": ("NAME+", "which discrete actions were allowed"),
    "next-observations": ("NAME+", "the outcome, if each row has its own"),
    "ignore": ("NAME+", "leave these out"),
    "categorical": ("NAME+", "numbers that are labels"),
    "continuous": ("NAME+", "actions in whole numbers that are amounts"),
    "bandit": ("", "each row is an episode of its own"),
    "gap": ("TIME", "a longer step, such as 15min, cuts the episode"),
    "horizon": ("N", "cut episodes after this many steps"),
    "timezone": ("ZONE", "that of dates without an offset, such as Europe/Berlin"),
    "date-format": ("FORMAT", "such as %%d/%%m/%%Y"),
    "decimal": ("MARK", ". or ,"),
    "missing": ("WHAT", "refuse (default), or drop such rows"),
    "action-low": ("X+", "the least of all actions, or of each"),
    "action-high": ("X+", "and the greatest"),
    "max-change": ("X+", "the most that an action may change in one step"),
}
POLICIES = "a run (all its snapshots), a saved policy, a folder of them, my_file.py:policy, random, or one of DOPE's"
ESTIMATORS = "auto (default), fqe, fqe_d, mb_ff, mb_ar, is, snis, dr, dice or vpm; the first ranks"
SET_SIZES = {
    "steps": "of the teacher, in the environment (default: 200,000)",
    "offline-steps": "of each offline algorithm (default: 6,000)",
    "data-steps": "in the logs (default: 200,000)",
    "episodes": "for each truth (default: 50)",
    "seed": "default: 0",
}
FORMAT = "ogbench, d4rl, minari, minari-arrow, minari-parquet or dqn-replay"
SOURCE = "official (downloaded if need be) or generate: which copy of a published dataset (default: one that is here)"


class Parser(argparse.ArgumentParser):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(allow_abbrev=False, **arguments)
        self.commands: dict[str, Parser] = {}  # By what follows `stitchrl`, such as "data inspect".

    @property
    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]

    def error(self, message: str) -> NoReturn:
        if choice := re.match(r"argument (\S+): invalid choice: '(.*)' \(choose from (.*)\)", message):
            options = re.findall(r"[\w-]+", choice[3])
            hint = f"The choices are {', '.join(options)}."
            raise unknown(choice[1].lstrip("-").lower(), choice[2], [*options, *self.commands], hint)
        raise UserError(f"{message[0].upper()}{message[1:]}. See: {self.prog} --help")


def build() -> Parser:
    parser = Parser(prog="stitchrl", description="The offline reinforcement learning workbench.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    optional: dict[str, Any] = {"default": argparse.SUPPRESS}  # The verb's own default then applies.

    def command(group: Any, name: str, summary: str, **more: Any) -> Parser:
        sub = group.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", **more)
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.set_defaults(command=name, parser=sub)
        parser.commands[sub.prog.removeprefix("stitchrl ")] = sub
        return sub

    def columns(sub: Parser) -> None:
        group = sub.add_argument_group("columns", "Which column of a table is what. See docs/logs.md.")
        group.add_argument("--columns", metavar="FILE.yaml", help="the same in a file")
        for name, (takes, meaning) in COLUMNS.items():
            kind: dict[str, Any] = {"metavar": takes.rstrip("+"), "nargs": "+" if takes.endswith("+") else None}
            group.add_argument(f"--{name}", **kind if takes else {"action": "store_true"}, help=meaning, **optional)

    epilog = (
        "Any setting is also a flag, such as --lr 1e-3. For an algorithm's settings: stitchrl train ALGORITHM --help"
    )
    train = command(commands, "train", "train a policy on a dataset, and score it", epilog=epilog)
    train.add_argument("algorithm", metavar="ALGORITHM", help="auto, a name such as hiql, or my_file.py:MyAlgorithm")
    train.add_argument("dataset", metavar="DATASET", nargs="+", help=f"{DATASET}; for sac or ppo, also an environment")
    train.add_argument(
        "--preset", default="paper", help="paper (default), quick, or one of CORL's, such as hopper-medium-v2"
    )
    train.add_argument("--config", metavar="FILE.yaml", help="settings, over the preset and under the flags")
    train.add_argument(
        "--steps", metavar="N", help="the number of updates, or of steps when learning from scratch", **optional
    )
    train.add_argument("--online-steps", metavar="N", help="then fine-tune for N steps in the environment", **optional)
    train.add_argument("--save-replay", action="store_true", help="save the steps in the environment as a dataset")
    train.add_argument("--env", help=f"where to score: {ENV}; or none")
    train.add_argument("--seed", type=int, metavar="S", help="the first seed (default: 0)")
    train.add_argument("--seeds", type=int, default=1, metavar="N", help="how many seeds (default: 1)")
    train.add_argument("--source", help=SOURCE)
    train.add_argument("--plan", action="store_true", help="also score with the planner")
    train.add_argument("--precision", default="auto", help="auto (default), float32 or bfloat16")
    train.add_argument("--history", metavar="K", help="also see the last K observations and actions", **optional)
    train.add_argument("--init", metavar="RUN", help="start from this run's weights, normalisers and category codes")
    columns(train)
    train.add_argument("--track", nargs="+", default=(), metavar="NAME", help="tensorboard, wandb or both")
    train.add_argument("--debug", action="store_true", help="run uncompiled, and name the first non-finite value")
    train.add_argument(
        "--out", metavar="DIR", help="the run folder; the same command resumes it (default: under runs/)"
    )

    evaluate = command(commands, "evaluate", "score a policy in an environment")
    evaluate.add_argument("policy", metavar="POLICY", help="a run, a saved policy, or my_file.py:policy")
    evaluate.add_argument("--env", help=f"{ENV} (default: the one it was trained for)")
    evaluate.add_argument("--episodes", type=int, metavar="N", help="for each task, where there are tasks")
    evaluate.add_argument("--seed", type=int, metavar="S", help="other episodes than those of its last evaluation")
    evaluate.add_argument("--plan", action="store_true", help="also score with the planner")
    evaluate.add_argument("--video", action="store_true", help="film each task's first episode, beside its goal")
    evaluate.add_argument("--dataset", help="the data to plan through, if it has moved since training")
    evaluate.add_argument("--algorithm", metavar="FILE.py:Class", help="the file with the policy's own layers")
    evaluate.add_argument("--out", metavar="DIR", help="also save the result as a run folder")

    def policies(sub: Parser) -> None:
        sub.add_argument("policies", metavar="POLICY", nargs="+", help=POLICIES)
        sub.add_argument("--discount", type=float, metavar="G", help="default: the runs' own, or 0.99")
        sub.add_argument("--temperature", type=float, metavar="T", help="1 samples from trained policies")
        sub.add_argument("--seed", type=int, default=0, metavar="S")
        sub.add_argument("--algorithm", metavar="FILE.py:Class", help="the file with the policies' own layers")

    ope = command(commands, "ope", "estimate policies' returns from logs alone, and say whether to trust that")
    ope.add_argument("dataset", metavar="DATASET", help="a published name, a Minari id, a path or a pattern")
    policies(ope)
    ope.add_argument("--baseline", metavar="POLICY", help="the deployed policy, for a paired comparison")
    ope.add_argument(
        "--costs", nargs="+", metavar="NAME", help="columns or extras to estimate beside the reward", **optional
    )
    ope.add_argument("--estimator", nargs="+", metavar="NAME", help=ESTIMATORS, **optional)
    ope.add_argument("--truth", metavar="FILE.json", help="from stitchrl truth: adds DOPE's metrics and plots")
    ope.add_argument("--steps", type=int, metavar="N", help="updates of each network (default: from the data)")
    ope.add_argument("--members", type=int, metavar="N", help="fits, each without a fold (default: 4)", **optional)
    ope.add_argument("--hidden", type=int, nargs="+", metavar="N", help="default: 128 128", **optional)
    ope.add_argument("--lr", type=float, metavar="X", help="default: 0.001", **optional)
    ope.add_argument("--source", help=SOURCE)
    ope.add_argument("--out", metavar="DIR", help="for the page and the result (default: ope, ope-2 and so on)")
    columns(ope)

    truth = command(commands, "truth", "measure policies' discounted returns in an environment")
    policies(truth)
    truth.add_argument("--env", help=f"{ENV} (default: the one they were trained for)")
    truth.add_argument("--episodes", type=int, metavar="N", help="default: 100", **optional)
    truth.add_argument("--horizon", type=int, metavar="N", help="count only the first N steps")
    truth.add_argument("--out", metavar="FILE.json", help="save the result, for ope --truth")

    made = command(commands, "policy-set", "train policies, record logs and measure truths, to test estimators on")
    made.add_argument("env", metavar="ENV", help=ENV)
    made.add_argument("--out", required=True, metavar="DIR", help="the same command resumes it")
    for flag, meaning in SET_SIZES.items():
        made.add_argument(f"--{flag}", type=int, metavar="N", help=meaning, **optional)
    made.add_argument("--demonstrations", metavar="DATASET", help="teach with DAPG from these, and not with SAC")
    made.add_argument("--discount", type=float, metavar="G", help="default: 0.995", **optional)

    skills = command(commands, "skills", "show what a run of dehrl has learned, on a page")
    skills.add_argument("run", metavar="RUN")
    skills.add_argument("--env", help=f"{ENV} (default: the one it was trained in)")
    skills.add_argument("--episodes", type=int, metavar="N", help="for the heat map")
    skills.add_argument("--video", action="store_true", help="film an episode, labelled with the sub-policies")
    skills.add_argument("--out", metavar="DIR", help="default: skills, skills-2 and so on")

    sweep = command(commands, "sweep", "train every run that a file asks for, or those that are left")
    sweep.add_argument("file", metavar="FILE.yaml")
    sweep.add_argument("--out", metavar="DIR", help="default: the file's out, or runs/FILE")
    sweep.add_argument("--dry-run", action="store_true", help="check and list the runs, and estimate the time")
    sweep.add_argument("--workers", type=int, metavar="N", help="runs at a time (default: one a core, or one on a GPU)")
    sweep.add_argument("--cluster", metavar="slurm", help="submit them as job arrays")
    sweep.add_argument("--no-wait", dest="wait", action="store_false", help="return once the cluster has them")

    report = command(commands, "report", "compare runs on one page, with tables and figures for a paper")
    report.add_argument(
        "runs", metavar="RUN_OR_CSV", nargs="+", help="runs, sweeps, folders of them, or tables of scores"
    )
    report.add_argument("--out", metavar="DIR", help="default: report, report-2 and so on")
    report.add_argument("--resamples", type=int, metavar="N", help="default: 50,000", **optional)

    export = command(commands, "export", "save a policy as an ONNX graph, with all of its preprocessing")
    export.add_argument("policy", metavar="POLICY", help="a run or a saved policy")
    export.add_argument("out", metavar="FILE.onnx")
    act = command(commands, "act", "add a policy's recommended actions to a table")
    act.add_argument("policy", metavar="POLICY", help="a run or a saved policy")
    act.add_argument("table", metavar="TABLE")
    act.add_argument("--out", metavar="FILE", help=".csv, .tsv, .parquet or .jsonl (default: TABLE-actions, here)")
    columns(act)
    for sub in (export, act):
        sub.add_argument("--algorithm", metavar="FILE.py:Class", help="the file with the policy's own layers")

    data = commands.add_parser("data", help="inspect, download, convert, collect or regenerate a dataset")
    actions = data.add_subparsers(metavar="ACTION", required=True)
    inspect = command(actions, "inspect", "summarise a dataset, and list its problems")
    inspect.add_argument("dataset", metavar="DATASET", nargs="+", help=DATASET)
    inspect.add_argument("--out", metavar="FILE.html", help="also write a page of plots")
    columns(inspect)
    inspect.add_argument("--env", help=f"also check that it fits {ENV}")
    inspect.add_argument("--source", help=SOURCE)
    inspect.add_argument("--replay", action="store_true", help="play logged steps again, and measure the error")
    download = command(actions, "download", "fetch the official files of published datasets")
    download.add_argument("names", metavar="NAME", nargs="+")
    download.add_argument("--mirror", metavar="URL", help="a folder that holds them (default: STITCHRL_MIRROR)")
    download.add_argument("--out", metavar="DIR", help="default: under STITCHRL_HOME")
    convert = command(actions, "convert", "save a dataset in another format")
    convert.add_argument("dataset", metavar="DATASET", help=DATASET)
    convert.add_argument(
        "out", metavar="OUT", help="x.npz (OGBench), x.hdf5 (D4RL), or a folder with no suffix (Minari)"
    )
    convert.add_argument("--format", help=FORMAT)
    convert.add_argument("--source", help=SOURCE)
    columns(convert)
    collect = command(actions, "collect", "roll policies out into a dataset")
    collect.add_argument(
        "policy", metavar="POLICY", nargs="+", help="a run, a saved policy, my_file.py:policy or random"
    )
    collect.add_argument(
        "--out", required=True, metavar="FILE", help="x.hdf5, x.npz, or a folder with no suffix (Minari)"
    )
    collect.add_argument("--format", help=FORMAT)
    collect.add_argument("--env", help=f"{ENV} (default: the one it was trained for)")
    collect.add_argument("--episodes", type=int, metavar="N", help="default: 100")
    collect.add_argument("--steps", type=int, metavar="N", help="the fewest whole episodes that hold N steps")
    levels: dict[str, Any] = {"type": float, "nargs": "+", "default": 0.0, "metavar": "X"}
    collect.add_argument("--noise", **levels, help="Gaussian noise, as a share of half the actions' range")
    collect.add_argument("--epsilon", **levels, help="the chance of a random action")
    collect.add_argument("--temperature", type=float, metavar="T", help="1 samples from a trained policy")
    collect.add_argument("--seed", type=int, default=0, metavar="S")
    collect.add_argument("--algorithm", metavar="FILE.py:Class", help="the file with the policy's own layers")
    generate = command(actions, "generate", "regenerate a published dataset by its recipe")
    generate.add_argument("name", metavar="NAME")
    generate.add_argument("--episodes", type=int, metavar="N", help="default: as many as the published dataset")
    generate.add_argument("--length", type=int, metavar="N", help="the rows in each episode")
    generate.add_argument("--noise", type=float, metavar="X", help="the noise on actions, or on the plan")
    generate.add_argument("--epsilon", type=float, metavar="X", help="the chance of a random action or stroke")
    generate.add_argument("--seed", type=int, default=0, metavar="S")
    generate.add_argument("--states", metavar="FILE", help="draw a visual- dataset from this file, or from: official")
    generate.add_argument("--workers", type=int, metavar="N", help="processes (default: one for each core)")
    generate.add_argument("--out", metavar="FILE", help="default: under STITCHRL_HOME")

    listing = command(commands, "list", "list algorithms, environments or datasets")
    listing.add_argument("kind", choices=("algorithms", "envs", "datasets"))
    return parser


def parse(words: list[str]) -> tuple[str, dict[str, Any]]:
    """The command, and its arguments by name. Those of `train` include any settings."""
    parser = build()
    words, settings = _split(words, parser.commands["train"].flags) if words[0] == "train" else (words, {})
    namespace, rest = parser.parse_known_args(words)
    arguments = vars(namespace)
    command, own = arguments.pop("command"), arguments.pop("parser")
    if rest:
        raise unknown("argument", rest[0], own.flags, f"See: {own.prog} --help")
    if clash := settings.keys() & arguments.keys():
        raise UserError(f"{min(clash)} cannot be given in that way. See: stitchrl train --help")
    if isinstance(given := arguments.get("dataset"), list) and len(given) == 1:
        arguments["dataset"] = given[0]
    return command, arguments | settings


def _split(words: list[str], flags: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The words that are the parser's, and the settings, which depend on the algorithm and so are unknown to it.

    A setting is `--name value`, `--name=value`, `--hidden 64 64`, or a bare `--name` or `--no-name` for true or false.
    """
    found: dict[str, list[str]] = {}
    values = own = list[str]()
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in flags:
            values = own
            own.append(word)
        elif not word.startswith("--"):
            values.append(word)
        elif len(own) < 3:
            raise UserError(f"{flag} comes too early. The order is: stitchrl train ALGORITHM DATASET --SETTING VALUE")
        else:
            values = found[flag[2:]] = [value] if equals else []
    return own, {
        name.removeprefix("no-") if not given else name: " ".join(given) if given else not name.startswith("no-")
        for name, given in found.items()
    }
