"""The fixed columns of the table of rows, with their order and types."""

import pandas as pd

LEADING = """task agent label seed status train_n deploy_n obs_noise_var episodes return success
collisions train_steps train_seconds compile_seconds train_flops act_flops act_seconds""".split()  # noqa: SIM905
TRAILING = """normalised worst_tenth clean_score ranked_by normalised_by floor_score scripted_score
top_score zero_return random_return top_return top_is top_source task_options variant shift shifted
split task_version task_source shift_source budget simulator_flops deploy_seconds
deploy_compile_seconds device jaxlib config run error command""".split()  # noqa: SIM905
TEXT = """task agent label status ranked_by normalised_by top_is top_source task_options variant
shift shifted split task_source shift_source device jaxlib config run error
command""".split()  # noqa: SIM905

_WHOLE = "seed", "train_n", "deploy_n", "episodes", "task_version"
_WHOLE_OR_EMPTY = "train_steps", "budget"
_BLANK_IF_MISSING = "task_options", "task_source", "shift_source"


def arranged(table: pd.DataFrame) -> pd.DataFrame:
    """The table with every fixed column, in its place and of its type."""
    others = sorted(set(table.columns) - {*LEADING, *TRAILING})
    table = table.reindex(columns=[*LEADING, *others, *TRAILING])
    for name in _BLANK_IF_MISSING:
        table[name] = table[name].astype("string").fillna("").astype(str)
    types = dict.fromkeys({*LEADING, *TRAILING} - {*TEXT}, "float64")
    return table.astype(
        types | dict.fromkeys(_WHOLE, "int64") | dict.fromkeys(_WHOLE_OR_EMPTY, "Int64")
    )
