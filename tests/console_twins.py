"""The built-in console and ale-py side by side, and random programs for both."""

import numpy as np
from ale_py import Action, ALEInterface

from envs.atari.console.games import Game
from envs.atari.console.machines import Machines
from envs.atari.names import AtariProtocol

# ale-py loads any ROM under Seaquest's name, and then ends the game if this byte is not 0.
GAME_OVER = 0xA3
PROGRAM = Game(md5="", actions=[0], rules={"reward": 0})
WSYNC, VBLANK = 2, 1
STORE_A, LOAD_RAM = 0x85, 0xA5
TOP_OF_FRAME = [0xA9, 2, 0x85, 0, *[0x85, WSYNC] * 3, 0xA9, 0, 0x85, 0, 0xA2, 28, 0x85, WSYNC, 0xCA, 0xD0, 0xFB]
BODY_ADDRESS = 0xF000 + len(TOP_OF_FRAME)


def differences(ale, machines, lane=0):
    found = [f"RAM {address + 128:#x}" for address in np.flatnonzero(ale.getRAM() != machines.ram(lane))]
    wrong = ale.getScreen() != machines.screen(lane)
    if wrong.any():
        rows, columns = np.nonzero(wrong)
        found.append(f"{len(rows)} pixels from row {rows[0]}, column {columns[0]}")
    return found


def cartridge(body):
    """A ROM that runs `body` in every frame, from the top of the screen."""
    code = [*TOP_OF_FRAME, *body, 0xA9, 0, 0x85, GAME_OVER, 0x4C, 0x00, 0xF0]
    assert len(code) < 0xFF0
    return bytes(code).ljust(0xFFC, b"\x00") + b"\x00\xf0\x00\xf0"


def program_machines(rom, **options):
    machines = Machines(PROGRAM, rom, AtariProtocol("seaquest"), 1, **options)
    machines.switch_on(0, seed=1)
    return machines


def run_on_both(rom, folder, frames, rng):
    """Run a ROM from new random RAM in each frame. Return the first differences from ale-py."""
    (folder / "seaquest.bin").write_bytes(rom)
    ale = ALEInterface()
    ale.loadROM(str(folder / "seaquest.bin"))
    machines = program_machines(rom)
    for frame in range(frames):
        if found := differences(ale, machines):
            return [f"frame {frame}", *found]
        ram = rng.integers(256, size=128, dtype=np.uint8)
        for index, value in enumerate(ram.tolist()):
            ale.setRAM(index, value)
        machines.set_ram(0, ram)
        ale.act(Action.NOOP)
        machines.act(0, 0, 1)
    return []


def tia_program(rng, registers=None, writes=420):
    """Write random bytes to random registers at moments that depend on the RAM, and keep the collisions."""
    registers = registers or [VBLANK, *range(4, 0x15), *range(0x1B, 0x2D), *[0x1B, 0x1C, 0x2A] * 3]
    body = []
    for _ in range(writes):
        register = rng.choice(registers).item()
        body += [LOAD_RAM, rng.integers(0x80, 0xE0).item()]
        if register == VBLANK:
            body += [0x25, rng.integers(0x80, 0xE0).item()]  # AND, so that it is mostly off
        kind = rng.random()
        if kind < 0.2:
            body += [0x85, WSYNC]
        elif kind < 0.3:
            body += [0x29, 7, 0xAA, 0xCA, 0x10, 0xFD, LOAD_RAM, rng.integers(0x80, 0xE0).item()]  # count down
        elif kind < 0.6:
            body += [0x30, 0]  # a branch that takes one more cycle or not
        if register > 4 and rng.random() < 0.05:  # a call to the next instruction, which pushes two writes at once
            body += [0xA2, register, 0x9A, 0x20, *(BODY_ADDRESS + len(body) + 6).to_bytes(2, "little")]
        else:
            body += [STORE_A, register]
        if rng.random() < 0.08:
            body += [LOAD_RAM, rng.integers(16).item(), STORE_A, rng.integers(0xE0, 0x100).item()]
    return cartridge(body)


def cpu_program(rng, *, decimal=True, instructions=440):
    """Run random instructions on the RAM, the ROM and the timer, and fold the registers and flags into the RAM."""
    odd = {0x6B, 0x8B, 0x93, 0x9B, 0x9C, 0x9E, 0x9F, 0xAB, 0xBB}
    jams = {high << 4 | 2 for high in (*range(8), 9, 11, 13, 15)}
    leaving = {0x00, 0x20, 0x40, 0x60, 0x4C, 0x6C, 0x9A}  # jumps, and a move of the stack
    stack = {0x08, 0x28, 0x48, 0x68}
    opcodes = sorted({*range(256)} - odd - jams - leaving - stack - (set() if decimal else {0xF8}))
    body = [0xA2, 0xFF, 0x9A]
    for _ in range(instructions):
        opcode = rng.choice(opcodes).item()
        body += _with_operand(opcode, rng)
        kind = rng.random()
        if kind < 0.3:  # PHP, PHA, then keep the flags and pull both back
            body += [0x08, 0x48, LOAD_RAM, 0xFF, STORE_A, rng.integers(0x80, 0xF0).item(), 0x68, 0x28]
        elif kind < 0.33:
            body += [0x8D, 0x94 + rng.integers(3).item(), 2]  # set the timer
        elif kind < 0.36:  # pull from the TIA or the RAM, keep it, and put the stack back
            body += [0xA2, rng.integers(256).item(), 0x9A, 0x68, STORE_A, rng.integers(0x80, 0xF0).item()]
            body += [0xA2, 0xFF, 0x9A]
        elif kind < 0.43:
            body += [0xAD, 0x84 + rng.integers(2).item(), 2, STORE_A, rng.integers(0x80, 0xF0).item()]
    return cartridge([*body, 0xD8])


def _with_operand(opcode, rng):
    """Return an instruction, after what keeps its index from taking a write out of the RAM."""
    column, odd_row = opcode & 15, opcode >> 4 & 1
    writes = (opcode & 3 >= 2 and opcode >> 5 != 5) or opcode >> 5 == 4
    byte, ram = rng.integers(256).item(), rng.integers(0x80, 0xC0).item()
    small_indices = [0xA2, byte % 40, 0xA0, byte % 37] if writes else []
    if column in (8, 10):
        return [opcode]
    if column == 0 and odd_row:
        return [opcode, 1, 0xE8]  # a branch over INX
    if column in (0, 2) or (column in (9, 11) and not odd_row):
        return [opcode, byte]
    if column in (1, 3):
        target = [ram, 0] if writes or byte % 2 else [byte, 0xF0 + byte % 14]
        pointer = [0xA2, target[0], 0x86, 0xF4, 0xA2, target[1], 0x86, 0xF5, 0xA2, 4, 0xA0, byte % 60]
        return [*pointer, opcode, 0xF4 if odd_row else 0xF0]
    if column < 8:
        return [*(small_indices if odd_row else []), opcode, ram]
    address = [ram, 0] if writes else [byte, 0xF0 + byte % 14]
    return [*(small_indices if odd_row else []), opcode, *address]
