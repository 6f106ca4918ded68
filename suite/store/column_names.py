"""The columns that every table of results has. docs/results.md defines them."""

LEADING = """task agent label seed status train_n deploy_n obs_noise_var episodes return success
collisions train_steps train_seconds compile_seconds train_flops act_flops act_seconds""".split()  # noqa: SIM905
TRAILING = """normalised worst_tenth clean_score ranked_by normalised_by floor_score scripted_score
top_score zero_return random_return top_return top_is top_source task_options variant shift shifted
split task_version task_source shift_source budget simulator_flops deploy_seconds
deploy_compile_seconds device jaxlib config run error command""".split()  # noqa: SIM905

OF_LADDERS = "family ladder rung strength ladder_id ladders robustness breaking_point".split()  # noqa: SIM905
"""The columns that a table also has if ladders were run."""

RESERVED = {name.removeprefix(start) for name in LEADING + TRAILING for start in ("", "train_")}
RESERVED -= {"obs_noise_var"}
"""No shift or task option can have one of these names, since its columns would replace ours."""
