"""The supervisor's side of evaluation: take snapshots, hand them to the evaluator, and record what they earn."""

import copy

from a3c.errors import RunFailed
from a3c.evaluation.results import Game, Results
from a3c.processes.child import Fault
from a3c.processes.counters import Command, Counters
from a3c.processes.fence import fence
from a3c.processes.restarts import RestartingChild
from a3c.seeds import Stream, derive_seed
from a3c.store.checkpoint import Checkpoint
from a3c.supervisor.display import Display
from a3c.supervisor.launch import Launch
from a3c.supervisor.recorder import Recorder
from a3c.workers.evaluator import EvaluatorJob


class Scoring:
    """Nothing that happens to the evaluator stops the training."""

    def __init__(self, launch: Launch, counters: Counters, recorder: Recorder, display: Display) -> None:
        self._launch = launch
        self._commands = counters.commands
        self._recorder = recorder
        self._display = display
        self._config = launch.config
        self._snapshot = copy.deepcopy(launch.shared.model).share_memory()
        self._normalisers = copy.deepcopy(launch.normalisers).share_memory()
        self._wanted_device = self._device = self._config.eval_device
        self._pending: Checkpoint | None = None
        self._due = launch.progress.seconds + self._config.eval_every
        self._given_up = False
        self.scored_steps: int | None = None  # of the weights that this launch last scored in full
        in_process = launch.plan.in_process and not launch.sample.alone  # or the worker has the only instance
        self.evaluator = RestartingChild(
            "the evaluator", len(launch.plan.lanes), self._job, self._config, counters, in_process=in_process
        )

    def poll(self) -> None:
        """Record what the evaluator has finished, and replace it if it has failed."""
        for message in self.evaluator.poll():
            if message["kind"] == "device":
                self._note_device(message["device"], message["warning"])
            elif self._pending and message["number"] == self._commands[Command.EVALUATE]:
                snapshot, self._pending = self._pending, None
                self._commands[Command.EVALUATE] = 0
                self._due = self._launch.progress.seconds + self._config.eval_every
                seed = int(self._commands[Command.EVALUATION_SEED])
                results = Results([Game(*game) for game in message["games"]], message["cut_short"])
                self.scored_steps = None if results.cut_short else snapshot.progress.steps
                self._recorder.evaluation(snapshot, results, self._device, seed)
        if fault := self.evaluator.check():
            self._replace(fault)

    def order_if_due(self) -> None:
        if not self._pending and not self._given_up and self._launch.progress.seconds >= self._due:
            self._order()

    def order_last(self) -> None:
        """Have the final weights scored at full speed."""
        if not self.evaluator.child and not self._given_up:  # a launch with nothing left to train has started nobody
            self.evaluator.start()
        self._order()
        self._commands[Command.HURRY] = 1

    def cut_short(self) -> None:
        """Have the evaluator report its games as they stand."""
        self._commands[Command.TIME_IS_UP] = 1

    @property
    def busy(self) -> bool:
        return self._pending is not None and not self._given_up

    def _order(self) -> None:
        progress = self._launch.progress
        progress.evaluations += 1
        self._recorder.updates.note()
        self._pending = self._launch.capture()
        self._pending.restore(self._snapshot, self._normalisers)
        self._commands[Command.EVALUATION_SEED] = derive_seed(
            self._config.seed, Stream.EVALUATION, progress.evaluations
        )
        fence()
        self._commands[Command.EVALUATE] = progress.evaluations

    def _job(self, attempt: int) -> EvaluatorJob:
        return EvaluatorJob(
            config=self._config,
            snapshot=self._snapshot,
            normalisers=self._normalisers,
            spec=self._launch.sample.spec,
            opponent=self._launch.opponent,
            device=self._wanted_device,
            alone=self._launch.sample.alone,
            cpu_allowance=self._launch.plan.evaluator_cores,
        )

    def _note_device(self, device: str, warning: str | None) -> None:
        self._device = device
        if warning and not self.evaluator.restarts:
            self._display.warn(warning)
        share = f", within {self._config.eval_cpu_share:.0%} of the cores" if device == "cpu" else ""
        self._display.say(f"{'evaluator':9} {self._config.eval_episodes} episodes at a time on {device}{share}")

    def _replace(self, fault: Fault) -> None:
        # A kill from outside says nothing against the GPU. Anything else may come from it.
        leave_gpu = self._device != "cpu" and not fault.cause.startswith("was killed")
        if leave_gpu:
            self._wanted_device = "cpu"
        try:
            self.evaluator.restart(fault)
        except RunFailed as failure:
            self._given_up = True
            self._display.warn(f"training goes on without evaluations, since {failure}")
        else:
            where = " on the CPU" if leave_gpu else ""
            self._display.warn(f"the evaluator {fault.cause}; restarting it{where}")
