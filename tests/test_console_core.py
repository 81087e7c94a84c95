"""The console's C: random programs against ale-py and against the plain interpreter, and bad arguments.

.ci/sanitize also runs this file under AddressSanitizer and UBSan.
"""

import numpy as np
import pytest
from ale_py import ALEInterface, LoggerMode
from console_twins import BODY_ADDRESS, PROGRAM, cartridge, cpu_program, program_machines, run_on_both, tia_program

from envs import TaskError
from envs.atari.console.games import palette, table
from envs.atari.console.lanes import ConsoleLanes
from envs.atari.console.loading import core
from envs.atari.console.machines import Machines, checked_game
from envs.atari.emulators import first_difference
from envs.atari.names import AtariProtocol
from envs.lanes import Step

ALEInterface.setLoggerMode(LoggerMode.Error)


@pytest.mark.parametrize("video", core().VIDEOS)
@pytest.mark.parametrize("seed", range(3))
def test_random_pictures_are_ales(tmp_path, monkeypatch, video, seed):
    monkeypatch.setenv("A3C_KERNELS", video)
    rng = np.random.default_rng(seed)
    assert run_on_both(tia_program(rng), tmp_path, 150, rng) == []


@pytest.mark.parametrize("seed", range(5))
def test_random_arithmetic_is_ales(tmp_path, seed):
    rng = np.random.default_rng(seed)
    assert run_on_both(cpu_program(rng, decimal=seed > 1), tmp_path, 150, rng) == []


@pytest.mark.parametrize(("opcode", "stack"), [(0x28, 0x7E), (0x60, 0x7E), (0x40, 0x7D)], ids=["PLP", "RTS", "RTI"])
def test_a_pull_from_the_tia_finds_on_the_bus_what_it_does_in_ale(tmp_path, opcode, stack):
    """A return lands in a row of INY, which counts how far in that was. Then Y and the flags go to the RAM."""
    pull = [0xA9, 0xF1, 0x85, 0x80, 0xA0, 0, 0xA2, stack, 0x9A, opcode, 0x4C, 0x40, 0xF1]
    body = [*bytes(pull).ljust(0xF100 - BODY_ADDRESS, b"\xea"), *[0xC8] * 0x40, 0xA2, 0xFF, 0x9A, 0x08, 0x84, 0x81]
    assert run_on_both(cartridge(body), tmp_path, 2, np.random.default_rng(0)) == []


@pytest.mark.parametrize("video", core().VIDEOS)
def test_the_preprocessing_is_ales_pipeline(monkeypatch, video):
    monkeypatch.setenv("A3C_KERNELS", video)
    assert first_difference(AtariProtocol("riverraid", max_frames=333), steps=200) is None


def test_the_palette_is_ales(tmp_path):
    each_colour = [0xA2, 0, 0x85, 2, 0x8A, 0x0A, 0x85, 9, 0xE8, 0xE0, 220, 0xD0, 0xF5]
    (tmp_path / "seaquest.bin").write_bytes(cartridge(each_colour))
    ale = ALEInterface()
    ale.loadROM(str(tmp_path / "seaquest.bin"))
    assert len(np.unique(ale.getScreen())) == 128
    np.testing.assert_array_equal(palette()[ale.getScreen() // 2], ale.getScreenRGB())


def assert_interpreters_agree(make, frames, rng, corrupt=0):
    twins = [make(plainly=plainly) for plainly in (False, True)]
    for frame in range(frames):
        ram = twins[0].ram(0).copy()
        ram[rng.integers(128, size=corrupt)] = rng.integers(256, size=corrupt)
        buttons = int(rng.integers(32))
        stops = []
        for machines in twins:
            machines.set_ram(0, ram)
            try:
                machines.hold(0, buttons, 1)
            except RuntimeError:  # a crash
                machines.core.reset(lane=0)
                stops.append(machines)
        assert len(stops) != 1, f"frame {frame}"
        assert twins[0].core.ram(lane=0) == twins[1].core.ram(lane=0), f"frame {frame}"
        assert twins[0].core.screen(lane=0) == twins[1].core.screen(lane=0), f"frame {frame}"


@pytest.mark.parametrize("program", [tia_program, cpu_program])
@pytest.mark.parametrize("seed", range(3))
def test_the_fast_interpreter_is_the_plain_one_on_random_programs(program, seed):
    rng = np.random.default_rng(seed)
    rom = program(rng)
    assert_interpreters_agree(lambda **options: program_machines(rom, **options), 100, rng, corrupt=100)


@pytest.mark.parametrize(("scheme", "size"), [("unbanked", 2), ("F8", 8), ("F6", 16), ("E0", 8), ("FE", 8)])
def test_the_fast_interpreter_is_the_plain_one_on_noise(scheme, size):
    rng = np.random.default_rng(size)
    stopping = bytes([0x6B, 0x8B, 0x93, 0x9B, 0x9C, 0x9E, 0x9F, 0xAB, 0xBB, *range(2, 0x100, 0x10)])
    rom = rng.bytes(1024 * size).translate(bytes.maketrans(stopping, b"\xf0" * len(stopping)))
    game = type(PROGRAM)(**vars(PROGRAM) | {"cartridge": scheme})
    assert_interpreters_agree(lambda **options: Machines(game, rom, AtariProtocol("pong"), 1, **options), 60, rng, 128)


@pytest.mark.parametrize("name", sorted(table())[::2])
def test_the_fast_interpreter_is_the_plain_one_in_games_with_corrupted_ram(name):
    def make(**options):
        machines = Machines(*checked_game(name), AtariProtocol(name), 1, **options)
        machines.switch_on(0, seed=1)
        return machines

    assert_interpreters_agree(make, 60, np.random.default_rng(0), corrupt=1)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("bcd(0x80, 0x81)", 3412),
        ("digits(low(ram[0x80]), high(ram[0x81]), shown(ram[0x82]), 7)", 7032),
        ("glyph(ram[0x83]) * 10 + glyph(ram[0x81])", 90),
        ("5 if ram[0x80] > 18 or not 1 < 2 else 3 - 10", -7),
        ("(ram[0x80] != 18) + (2 and 4)", 1),
    ],
)
def test_formulas_by_hand(formula, expected):
    machines = program_machines(cartridge([]))
    machines.set_ram(0, np.array([0x12, 0x34, 10, 72, *[0] * 124], np.uint8))
    assert machines.value_of(0, formula) == expected


@pytest.mark.parametrize("words", [[99], [0], [1, 16], [4, 128], [8], [0, 1] * 40, [0, 1] * 600])
def test_an_unsound_program_is_refused(words):
    with pytest.raises(ValueError, match="not a sound program"):
        program_machines(cartridge([])).core.run_rules(lane=0, rules=np.array(words, np.int32))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"actions": np.array([0, 6])}, "action 6 is not one of this game's 6"),
        ({"actions": np.array([-1, 0])}, "action -1"),
        ({"actions": np.zeros(2)}, "actions: .* wrong dtype"),
        ({"actions": np.zeros(3, int)}, "actions: .* shape"),
        ({"observations": np.zeros((2, 84, 84, 8), np.uint8)[..., ::2]}, "observations: .* not contiguous"),
        ({"observations": np.zeros((1, 84, 84, 4), np.uint8)}, "observations: .* shape"),
        ({"rewards": np.zeros(2, np.float32)}, "rewards: .* wrong dtype"),
        ({"terminated": np.broadcast_to(False, 2)}, "terminated: .* read-only"),
    ],
)
def test_a_wrong_array_is_named_and_plays_nothing(wrong, message):
    lanes = ConsoleLanes(AtariProtocol("pong"), np.random.default_rng(0).spawn(2))
    before = lanes.emulators[0].getEpisodeFrameNumber()
    arrays = Step.zeros(lanes.spec, 2)._asdict() | {"actions": np.zeros(2, int)} | wrong
    with pytest.raises(ValueError, match=message):
        lanes.step(arrays.pop("actions"), Step(**arrays))
    assert lanes.emulators[0].getEpisodeFrameNumber() == before


def test_what_the_console_cannot_play_is_refused():
    with pytest.raises(ValueError, match="a ROM of 3000 bytes does not fit"):
        program_machines(bytes(3000))
    for opcode in (0x8B, 0x02):
        with pytest.raises(RuntimeError, match="a jam or an unstable opcode"):
            program_machines(cartridge([opcode, 0]))
    with pytest.raises(IndexError, match="no lane 1 among 1"):
        program_machines(cartridge([])).screen(1)
    with pytest.raises(TaskError, match="does not have tetris"):
        ConsoleLanes(AtariProtocol("tetris"), [np.random.default_rng(0)])


@pytest.mark.parametrize("name", ["breakout", "montezuma_revenge"])
def test_no_state_crashes_the_console(name):
    """A checksum finds damage first. This is for what gets past it."""
    lanes = ConsoleLanes(AtariProtocol(name), [np.random.default_rng(0)])
    rng, step, refused = np.random.default_rng(0), Step.zeros(lanes.spec, 1), 0
    sound = lanes.machines.core.save(lane=0)
    for _ in range(400):
        state = np.frombuffer(sound, np.uint8).copy()
        state[rng.integers(1100, size=12)] = rng.choice([0, 1, 127, 128, 255], 12)  # the chips come first
        try:
            lanes.machines.core.restore(lane=0, state=state, with_sticky_stream=True)
            lanes.step(np.zeros(1, int), step)
        except (ValueError, RuntimeError):
            refused += 1
    assert 0 < refused < 400
