/* What each instruction does in the fast interpreter. As in operands.h, the operation and the place are constants. */
#pragma once
#include "opcodes.h"
#include "operands.h"

typedef enum {
    WENT_ON,
    JUMPED,
    UNUSUAL,  // nothing has changed, and the plain interpreter must run this instruction
} Result;

ALWAYS_INLINE Result went_on_if(bool usual) { return likely(usual) ? WENT_ON : UNUSUAL; }

ALWAYS_INLINE uint16_t address_now(const Registers *r) { return r->origin + (r->ip - r->view->code); }

ALWAYS_INLINE void go_to(Registers *r, unsigned address) {
    r->origin = address & ~r->view->mask;
    r->ip = r->view->code + (address & r->view->mask);
}

/* ---- Reading, writing and both ---- */

ALWAYS_INLINE void add(Registers *r, unsigned value) {
    unsigned sum = r->a + value + r->carry;
    r->m->cpu.overflow = (r->a ^ sum) & (value ^ sum) & 0x80;
    r->carry = sum >> 8;
    r->nz = r->a = (uint8_t)sum;
}

ALWAYS_INLINE void compare(Registers *r, unsigned left, unsigned right) {
    r->carry = left >= right;
    r->nz = (uint8_t)(left - right);
}

ALWAYS_INLINE Result run_reader(Registers *r, Operation operation, Place place) {
    unsigned value;
    if ((operation == ADC || operation == SBC) && unlikely(r->m->cpu.decimal)) return UNUSUAL;
    if (unlikely(!read_operand(r, place, &value))) return UNUSUAL;
    switch (operation) {
    case LDA: r->nz = r->a = value; break;
    case LDX: r->nz = r->x = value; break;
    case LDY: r->nz = r->y = value; break;
    case AND: r->nz = r->a &= value; break;
    case ORA: r->nz = r->a |= value; break;
    case EOR: r->nz = r->a ^= value; break;
    case ADC: add(r, value); break;
    case SBC: add(r, value ^ 0xFF); break;
    case CMP: compare(r, r->a, value); break;
    case CPX: compare(r, r->x, value); break;
    case CPY: compare(r, r->y, value); break;
    case BIT:
        r->nz = nz_of(value & 0x80, !(value & r->a));
        r->m->cpu.overflow = value & 0x40;
        break;
    default: __builtin_unreachable();
    }
    return WENT_ON;
}

ALWAYS_INLINE Result run_writer(Registers *r, Operation operation, Place place) {
    return went_on_if(write_operand(r, place, operation == STA ? r->a : operation == STX ? r->x : r->y));
}

ALWAYS_INLINE unsigned modified(Registers *r, Operation operation, unsigned value) {
    unsigned carry_in = r->carry;
    switch (operation) {
    case ASL: r->carry = value >> 7; return r->nz = (uint8_t)(value << 1);
    case ROL: r->carry = value >> 7; return r->nz = (uint8_t)(value << 1 | carry_in);
    case LSR: r->carry = value & 1; return r->nz = value >> 1;
    case ROR: r->carry = value & 1; return r->nz = value >> 1 | carry_in << 7;
    case INC: return r->nz = (uint8_t)(value + 1);
    default: return r->nz = (uint8_t)(value - 1);
    }
}

ALWAYS_INLINE Result run_modifier(Registers *r, Operation operation, Place place) {
    if (place == AT_NONE) {
        r->a = modified(r, operation, r->a);
        return went_on_if(tick(r, 2, 1));
    }
    unsigned address = r->ip->address;
    if (place == AT_LOW_X) {
        address += r->x;
        if (unlikely(!(address & A7))) return UNUSUAL;
        address &= RAM_MASK;
    }
    r->m->ram[address] = modified(r, operation, r->m->ram[address]);
    return went_on_if(tick(r, place == AT_RAM ? 5 : 6, place == AT_RAM_ABS ? 3 : 2));
}

/* ---- Branches, jumps and the stack ---- */

ALWAYS_INLINE Result branch_if(Registers *r, bool taken) {
    if (!taken) return went_on_if(tick(r, 2, 2));
    r->clock += r->ip->branch.ticks;
    r->ip += r->ip->branch.distance;
    return JUMPED;
}

ALWAYS_INLINE Result jump(Registers *r, unsigned address, unsigned cycles) {
    tick(r, cycles, 0);
    go_to(r, address);
    return JUMPED;
}

ALWAYS_INLINE Result jump_by_pointer(Registers *r) {
    unsigned address = pointer_at(r->m, r->ip->address);
    return likely(is_cartridge(address)) ? jump(r, address, 5) : UNUSUAL;
}

ALWAYS_INLINE Result call(Registers *r) {
    Cpu *cpu = &r->m->cpu;
    if (unlikely(cpu->s <= A7)) return UNUSUAL;
    uint16_t last_byte = address_now(r) + 2;
    cpu->s -= 2;
    memcpy(r->m->ram + (cpu->s + 1 - A7), &last_byte, sizeof last_byte);
    return jump(r, r->ip->address, 6);
}

ALWAYS_INLINE Result return_from_call(Registers *r) {
    Cpu *cpu = &r->m->cpu;
    if (unlikely(cpu->s < A7 || cpu->s >= 0xFE)) return UNUSUAL;
    uint16_t address = pointer_at(r->m, cpu->s + 1 - A7) + 1;
    if (unlikely(!is_cartridge(address))) return UNUSUAL;
    cpu->s += 2;
    return jump(r, address, 6);
}

/* Games push into the TIA, too. */
ALWAYS_INLINE Result push(Registers *r, unsigned value) {
    if (unlikely(!write_low(r, r->m->cpu.s, value, 3))) return UNUSUAL;
    r->m->cpu.s--;
    return went_on_if(tick(r, 3, 1));
}

/* And they pull from it, to get the stack back there. The opcode is then left on the undriven lines. */
ALWAYS_INLINE Result pull_accumulator(Registers *r) {
    enum { PLA_OPCODE = 0x68 };
    Cpu *cpu = &r->m->cpu;
    unsigned in_tia = cpu->s & TIA_READ_LINES;
    unsigned value;
    if (cpu->s >= A7 && cpu->s != 0xFF) value = r->m->ram[(cpu->s + 1) & RAM_MASK];
    else if (cpu->s >= A7 || in_tia < INPT0 || in_tia == TIA_READ_LINES) return UNUSUAL;
    else value = read_input_at(r, in_tia + 1, 4) | (PLA_OPCODE & UNDRIVEN_LINES);
    cpu->s++;
    r->nz = r->a = value;
    return went_on_if(tick(r, 4, 1));
}

/* ---- Whole loops of one instruction and its branch ---- */

/* The branch is taken `rounds` times, and then not. */
ALWAYS_INLINE Result leave_loop(Registers *r, unsigned rounds, int length) {
    r->clock += rounds * ticks_of(r->ip->loop.cycles, 2);
    tick(r, 2, length);
    tick(r, 2, 2);
    return JUMPED;
}

/* DEX or DEY, until it gives zero (BNE) or passes it (BPL). */
ALWAYS_INLINE Result count_down(Registers *r, unsigned *index, Place place) {
    if (place == AT_LOOP_PL && unlikely(*index > 0x80)) return UNUSUAL;
    unsigned rounds = place == AT_LOOP_NE ? (uint8_t)(*index - 1) : *index;
    r->nz = *index = place == AT_LOOP_NE ? 0 : 0xFF;
    return leave_loop(r, rounds, 1);
}

/* SBC and BCS: the division by subtraction with which games place their objects. */
ALWAYS_INLINE Result divide(Registers *r) {
    if (unlikely(!r->carry || r->m->cpu.decimal)) return UNUSUAL;
    unsigned divisor = r->ip->loop.subtrahend;
    unsigned rounds = r->a / divisor;
    r->a %= divisor;
    add(r, divisor ^ 0xFF);
    return leave_loop(r, rounds, 2);
}

/* ---- All of them ---- */

ALWAYS_INLINE Result run_other(Registers *r, Operation operation, Place place) {
    Cpu *cpu = &r->m->cpu;
    switch (operation) {
    case BPL: return branch_if(r, !is_negative(r->nz));
    case BMI: return branch_if(r, is_negative(r->nz));
    case BVC: return branch_if(r, !cpu->overflow);
    case BVS: return branch_if(r, cpu->overflow);
    case BCC: return branch_if(r, !r->carry);
    case BCS: return branch_if(r, r->carry);
    case BNE: return branch_if(r, !is_zero(r->nz));
    case BEQ: return branch_if(r, is_zero(r->nz));
    case JMP: return place == AT_POINTER ? jump_by_pointer(r) : jump(r, r->ip->address, 3);
    case JSR: return call(r);
    case RTS: return return_from_call(r);
    case PHA: return push(r, r->a);
    case PHP: return push(r, status_of(cpu, r->nz, r->carry));
    case PLA: return pull_accumulator(r);
    case TAX: r->nz = r->x = r->a; break;
    case TAY: r->nz = r->y = r->a; break;
    case TXA: r->nz = r->a = r->x; break;
    case TYA: r->nz = r->a = r->y; break;
    case TSX: r->nz = r->x = cpu->s; break;
    case TXS: cpu->s = r->x; break;
    case INX: r->nz = r->x = (uint8_t)(r->x + 1); break;
    case INY: r->nz = r->y = (uint8_t)(r->y + 1); break;
    case DEX: r->nz = r->x = (uint8_t)(r->x - 1); break;
    case DEY: r->nz = r->y = (uint8_t)(r->y - 1); break;
    case CLC:
    case SEC: r->carry = operation == SEC; break;
    case CLD:
    case SED: cpu->decimal = operation == SED; break;
    case CLV: cpu->overflow = false; break;
    case NOP: break;
    default: __builtin_unreachable();
    }
    return went_on_if(tick(r, 2, 1));
}

ALWAYS_INLINE Result run_instruction(Registers *r, Operation operation, Place place) {
    if (place == AT_LOOP_CS) return divide(r);
    if (place == AT_LOOP_NE || place == AT_LOOP_PL) return count_down(r, operation == DEX ? &r->x : &r->y, place);
    if (operation >= FIRST_OTHER || operation == NOP) return run_other(r, operation, place);
    if (operation >= FIRST_MODIFIER) return run_modifier(r, operation, place);
    return operation >= FIRST_WRITER ? run_writer(r, operation, place) : run_reader(r, operation, place);
}
