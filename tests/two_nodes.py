"""A real Ray cluster of two nodes, on which a sweep spreads, and IMPALA outlives a node. test_ray.py runs this."""

import socket
from pathlib import Path

from live import Live, command

assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "this network is not isolated"
assert Path.home().joinpath("ray_bootstrap_config.yaml").exists(), "Ray would look for cloud metadata"

from ray.cluster_utils import Cluster  # noqa: E402

node = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
try:
    second = cluster.add_node(**node)
    cluster.wait_for_nodes()

    flags = "--env CartPole-v1 --seeds 2 --steps 2000 --eval-episodes 2 --run-dir sweep --ray"
    done = command("sweep", *flags.split(), cluster.address)
    assert done.returncode == 0, done.stderr
    assert len({log.read_text().splitlines()[0] for log in Path("sweep").glob("*/output.log")}) == 2
    assert len(list(Path("sweep").glob("*/latest.pt"))) == 2

    with Live(
        Path.cwd(), f"--env CartPole-v1 --algorithm impala --steps 1M --target-score 475 --ray {cluster.address}"
    ) as run:
        run.wait_to_train()
        cluster.remove_node(second, allow_graceful=False)
        run.wait_to_say("was lost with its process or its node")
        steps = run.steps()
        assert run.wait(300) == 0, run.said
    assert run.rows("progress")[-1]["stopped"] == "target_score", run.said
    print(f"lost a node at step {steps:,}; reached 475 at step {run.steps():,}")
finally:
    cluster.shutdown()
