"""Export an agent to ONNX, and hold the result to the agent itself on observations from real play."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from a3c.errors import BadInput, RunFailed
from a3c.evaluation.agent import Agent, Prediction
from a3c.evaluation.graph import Graph
from a3c.tasks.sources import table_of
from a3c.user_code import blame
from envs.spaces import nest, part_of, value_at

_OPSET = 18
_STEPS = 64
_TIE = 1e-3  # two outputs this close may swap places through rounding


class Exported(NamedTuple):
    content: bytes
    signature: list[str]  # a line for each input and output
    checked: int


class _Moment(NamedTuple):
    inputs: list[np.ndarray]  # of the graph, for one observation
    prediction: Prediction


def export_agent(agent: Agent) -> Exported:
    graph = Graph(agent).eval()
    moments = _play(agent, graph)
    batch = [np.stack(column) for column in zip(*(moment.inputs for moment in moments), strict=True)]
    content = _convert(graph, [column[:2] for column in batch])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        feed = dict(zip(graph.input_names, batch, strict=True))
        # Also one observation alone, since torch exports as if a batch always had two or more.
        answers = [
            session.run(None, {node.name: feed[node.name][rows] for node in session.get_inputs()})
            for rows in (slice(None), slice(1))
        ]
    except Exception as error:  # onnxruntime's errors have no common class
        raise RunFailed(f"onnxruntime cannot run the exported graph, so it was not written: {error}") from None
    parts = len(agent.sample.actions.parts)
    for answer in answers:
        for step, (_, prediction) in enumerate(moments[: len(answer[0])]):
            action, states = [output[step] for output in answer[:parts]], answer[parts:]
            same_state = not states or np.allclose(states[0][step], prediction.state[0], rtol=1e-3, atol=1e-3)
            if not (same_state and _agrees(agent, action, prediction)):
                raise RunFailed(
                    f"the exported graph chose {action} where the agent chose {prediction.actions}, or kept another "
                    "memory, so it was not written: a graph cannot follow a model that keeps a state in Python, nor a "
                    "trainer with its own way of choosing"
                )
    ends = {"input": session.get_inputs(), "output": session.get_outputs()}
    signature = [f"{end:7}{node.name}: {node.type} {node.shape}" for end, nodes in ends.items() for node in nodes]
    return Exported(content, signature, len(moments))


def _play(agent: Agent, graph: Graph) -> list[_Moment]:
    """Play at random, which reaches more kinds of observation than a greedy agent that may be stuck."""
    rng = np.random.default_rng(0)
    moments: list[_Moment] = []
    with blame(f"playing {agent.settings.env}"), contextlib.closing(agent.make_env()) as env:
        table = table_of(agent.settings, env)
        masks = agent.mask_reader(table)
        while len(moments) < _STEPS:
            if not table.turns:
                table.reset(seed=len(moments))
                states = np.zeros((table.seats, 1, agent.model.state_size), np.float32)
            actions = {}
            for seat, (observation, info, *_) in table.turns.items():
                mask = masks.read(observation, info).copy() if masks else None
                state = states[seat].copy()
                prediction = agent.predict(
                    [observation], greedy=True, mask=None if mask is None else [mask], state=state
                )
                inputs: list[Any] = [
                    value_at(observation, path, leaf).astype(leaf.dtype) for path, leaf in graph.leaves.items()
                ]
                inputs += [mask] * graph.takes_mask + [state[0]] * bool(agent.model.state_size)
                moments.append(_Moment(inputs, prediction))
                states[seat] = prediction.state
                actions[seat] = agent.sample.actions.decode(agent.spec.random_action(rng, mask))
            table.step(actions)
    return moments


def _convert(graph: Graph, example: list[np.ndarray]) -> bytes:
    inputs = tuple(map(torch.from_numpy, example))
    batch = torch.export.Dim("batch")
    shapes = (tuple({0: batch} for _ in inputs),)
    with blame("exporting the model"), _quietly():
        # Left to itself, the ONNX exporter would fall back on recording the one path that the example takes.
        try:
            program = torch.export.export(graph, inputs, dynamic_shapes=shapes, strict=False)
        except GuardOnDataDependentSymNode:
            raise BadInput(
                "the model's path depends on its input, through a Python `if`, a loop or an index, and a graph would "
                "hold only one of its paths: write the choice with torch.where or torch.cond"
            ) from None
        converted = torch.onnx.export(
            program,
            input_names=graph.input_names,
            output_names=graph.output_names,
            dynamic_shapes=shapes,
            opset_version=_OPSET,
            verbose=False,
        )
    assert converted is not None
    return converted.model_proto.SerializeToString()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide torch's notes to its own developers, and its dump of a partial graph. What it cannot export, it raises."""
    logging.disable(logging.ERROR)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=FutureWarning),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            warnings.filterwarnings("ignore", "# The axis name")  # that several inputs share "batch"
            yield
    finally:
        logging.disable(logging.NOTSET)


def _agrees(agent: Agent, parts: list[np.ndarray], prediction: Prediction) -> bool:
    actions = agent.sample.actions
    ours = dict(zip(actions.parts, parts, strict=True))
    theirs = {path: part_of(prediction.actions, path)[0] for path in actions.parts}
    for box in actions.boxes:
        tolerance = _TIE * box.radius + box.whole
        if not np.allclose(ours[box.path].ravel(), theirs[box.path].ravel(), rtol=_TIE, atol=tolerance):
            return False
    if not actions.picks:
        return True
    picked = (prediction.outputs[0][actions.options_in(nest(actions.space, each.get))] for each in (ours, theirs))
    return bool(np.allclose(next(picked), next(picked), rtol=0, atol=_TIE))
