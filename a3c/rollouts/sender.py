"""An actor sends its rollouts to a central learner, instead of learning from them."""

from a3c.algorithms import Rollout
from a3c.rollouts.channel import Channel
from envs import TaskSpec


class Sender:
    """`sent` is the number of rollouts so far."""

    def __init__(self, channel: Channel, spec: TaskSpec) -> None:
        self._channel = channel
        self._spec = spec
        self.sent = 0

    def has_room(self) -> bool:
        return self._channel.free_slot() is not None

    def send(self, rollout: Rollout, version: int) -> None:
        """Call it only when there is room. `version` is the learner's count of updates in the weights that played."""
        record = self._channel.free_slot()
        assert record is not None and rollout.bootstrap_observations is not None
        for name in ("state", "outputs", "actions", "rewards", "discounts", "carried"):
            record[name] = getattr(rollout, name)
        record["valid"] = True if rollout.valid is None else rollout.valid
        # The learner has the first observation from the last rollout.
        record["frames"][:-1] = self._spec.newest_frame(rollout.observations[1:])
        record["frames"][-1] = self._spec.newest_frame(rollout.bootstrap_observations)
        record["sound"] = [lane not in rollout.faults for lane in range(len(record["sound"]))]
        record["number"] = self.sent
        record["version"] = version
        self._channel.publish()
        self.sent += 1
