"""Trace an agent into ONNX, and hold the result to the agent itself on observations from real play."""

import functools
import io
import operator
import warnings
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch

from a3c.errors import RunFailed
from a3c.evaluation.agent import Agent, Prediction
from a3c.evaluation.graph import Graph
from a3c.user_code import blame

_OPSET = 17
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
    content = _trace(graph, [column[:2] for column in batch])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        feed = dict(zip(graph.input_names, batch, strict=True))
        actions, *states = session.run(None, {node.name: feed[node.name] for node in session.get_inputs()})
    except Exception as error:  # onnxruntime's errors have no common class
        raise RunFailed(f"onnxruntime cannot run the exported graph, so it was not written: {error}") from None
    for step, (_, prediction) in enumerate(moments):
        same_state = not states or np.allclose(states[0][step], prediction.state[0], rtol=1e-3, atol=1e-3)
        if not (same_state and _agrees(agent, actions[step], prediction)):
            raise RunFailed(
                f"the exported graph chose {actions[step]} where the agent chose {prediction.actions[0]}, or kept "
                "another memory, so it was not written: a trace cannot follow a model whose path depends on its "
                "input, nor a trainer with its own way of choosing"
            )
    ends = {"input": session.get_inputs(), "output": session.get_outputs()}
    signature = [f"{end:7}{node.name}: {node.type} {node.shape}" for end, nodes in ends.items() for node in nodes]
    return Exported(content, signature, len(moments))


def _play(agent: Agent, graph: Graph) -> list[_Moment]:
    """Play at random, which reaches more kinds of observation than a greedy agent that may be stuck."""
    rng = np.random.default_rng(0)
    moments = []
    with blame(f"playing {agent.config.env}"), agent.make_env() as env:
        masks = agent.mask_reader(env)
        ended = True
        for step in range(_STEPS):
            if ended:
                observation, info = env.reset(seed=step)
                state = np.zeros((1, agent.model.state_size), np.float32)
            mask = masks.read(observation, info).copy() if masks else None
            prediction = agent.predict([observation], greedy=True, mask=None if mask is None else [mask], state=state)
            inputs: list[Any] = [np.array(_at(observation, path), leaf.dtype) for path, leaf in graph.leaves.items()]
            inputs += [mask] * graph.takes_mask + [state[0]] * bool(agent.model.state_size)
            moments.append(_Moment(inputs, prediction))
            state = prediction.state
            action = agent.sample.actions.decode(agent.spec.random_action(rng, mask))
            observation, _, terminated, truncated, info = env.step(action)
            ended = terminated or truncated
    return moments


def _trace(graph: Graph, example: list[np.ndarray]) -> bytes:
    content: Any = io.BytesIO()
    with blame("exporting the model"), warnings.catch_warnings(action="ignore"):
        torch.onnx.register_custom_op_symbolic("aten::unsafe_chunk", _split_gates, _OPSET)
        torch.onnx.export(
            graph,
            tuple(map(torch.from_numpy, example)),
            content,
            input_names=graph.input_names,
            output_names=graph.output_names,
            dynamic_axes={name: {0: "batch"} for name in (*graph.input_names, *graph.output_names)},
            opset_version=_OPSET,
            dynamo=False,
        )
    return content.getvalue()


def _split_gates(graph: Any, gates: Any, chunks: Any, axis: Any, _outputs: int | None = None) -> Any:
    """Recurrent cells cut their gates into equal parts, which torch exports only if it has kept track of the size."""
    return graph.op("Split", gates, axis_i=int(axis.node().t("value")), outputs=_outputs)


def _agrees(agent: Agent, action: np.ndarray, prediction: Prediction) -> bool:
    if agent.spec.controls:
        actions = agent.sample.actions
        tolerance = _TIE * actions.radius + actions.whole
        return bool(np.allclose(action.ravel(), prediction.actions[0].ravel(), rtol=_TIE, atol=tolerance))
    starts = np.cumsum([0, *agent.spec.choices[:-1]]) - np.ravel(getattr(agent.sample.actions.space, "start", 0))
    ours, theirs = (prediction.outputs[0][starts + np.ravel(each)] for each in (action, prediction.actions[0]))
    return bool(np.allclose(ours, theirs, rtol=0, atol=_TIE))


def _at(observation: Any, path: tuple[Any, ...]) -> Any:
    return functools.reduce(operator.getitem, path, observation)
