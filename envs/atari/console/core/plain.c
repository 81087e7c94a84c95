/* The plain interpreter: one instruction at a time, with every access on the bus.
 *
 * fast.c leaves bank switches and all rare cases to it, and tests hold fast.c to it.
 * ALE: all of an instruction's accesses happen at its last cycle, so cycles are counted first.
 */
#include "opcodes.h"

static const uint8_t READ_CYCLES[] = {[IMP] = 2, [IMM] = 2, [REL] = 2, [ZP_] = 3, [ZPX] = 4, [ZPY] = 4,
                                      [ABS] = 4, [ABX] = 4, [ABY] = 4, [IND] = 5, [IZX] = 6, [IZY] = 5};

static int cycles_of(Opcode opcode) {
    switch (opcode.operation) {
    case PHA:
    case PHP: return 3;
    case PLA:
    case PLP: return 4;
    case JSR:
    case RTS:
    case RTI: return 6;
    case BRK: return 7;
    case JMP: return opcode.mode == ABS ? 3 : 5;
    case LAX: return opcode.mode == ZP_ ? 4 : READ_CYCLES[opcode.mode];  // ALE; the chip takes 3
    }
    if (opcode.operation < FIRST_WRITER || opcode.mode <= REL) return READ_CYCLES[opcode.mode];
    bool may_cross_page = opcode.mode == ABX || opcode.mode == ABY || opcode.mode == IZY;
    return READ_CYCLES[opcode.mode] + may_cross_page + (opcode.operation >= FIRST_MODIFIER ? 2 : 0);
}

static uint8_t fetch(Machine *m) { return bus_read(m, m->cpu.pc++); }

static uint16_t fetch_word(Machine *m) {
    uint8_t low = fetch(m);
    return low | fetch(m) << 8;
}

/* A pointer's second byte comes from the same page as its first. */
static uint16_t read_pointer(Machine *m, uint16_t address) {
    uint8_t low = bus_read(m, address);
    return low | bus_read(m, (address & 0xFF00) | (uint8_t)(address + 1)) << 8;
}

static uint16_t indexed(Machine *m, uint16_t base, uint8_t index, bool only_reads) {
    uint16_t address = base + index;
    if (only_reads && (address ^ base) & 0xFF00) m->cycle++;
    return address;
}

static uint16_t operand_address(Machine *m, Mode mode, bool only_reads) {
    Cpu *cpu = &m->cpu;
    switch (mode) {
    case ZP_: return fetch(m);
    case ZPX: return (uint8_t)(fetch(m) + cpu->x);
    case ZPY: return (uint8_t)(fetch(m) + cpu->y);
    case ABS: return fetch_word(m);
    case ABX: return indexed(m, fetch_word(m), cpu->x, only_reads);
    case ABY: return indexed(m, fetch_word(m), cpu->y, only_reads);
    case IND: return read_pointer(m, fetch_word(m));
    case IZX: return read_pointer(m, (uint8_t)(fetch(m) + cpu->x));
    case IZY: return indexed(m, read_pointer(m, fetch(m)), cpu->y, only_reads);
    default: return cpu->pc++;
    }
}

static void push(Machine *m, uint8_t value) { bus_write(m, STACK_PAGE | m->cpu.s--, value); }
static uint8_t pull(Machine *m) { return bus_read(m, STACK_PAGE | ++m->cpu.s); }

/* The chip reads the top of the stack first, which shows if the stack is in the TIA. ALE: it does not read the next
 * byte of code before that. */
static void before_pull(Machine *m) { bus_read(m, STACK_PAGE | m->cpu.s); }

static void push_word(Machine *m, uint16_t word) {
    push(m, word >> 8);
    push(m, word);
}

static uint16_t pull_word(Machine *m) {
    uint8_t low = pull(m);
    return low | pull(m) << 8;
}

static void set_status(Cpu *cpu, uint8_t status) {
    cpu->nz = nz_of(status & 0x80, status & 2);
    cpu->overflow = status & 0x40;
    cpu->decimal = status & 8;
    cpu->no_interrupts = status & 4;
    cpu->carry = status & 1;
}

/* ALE: decimal mode converts to binary and back, and the flags follow the decimal result. */
static int from_decimal(uint8_t digits) { return 10 * (digits >> 4) + (digits & 15); }
static uint8_t to_decimal(uint8_t number) { return number % 100 / 10 << 4 | number % 10; }

static void add(Cpu *cpu, uint8_t value) {
    uint8_t before = cpu->a;
    int sum = cpu->decimal ? from_decimal(before) + from_decimal(value) + cpu->carry : before + value + cpu->carry;
    cpu->carry = sum > (cpu->decimal ? 99 : 255);
    cpu->nz = cpu->a = cpu->decimal ? to_decimal(sum) : sum;
    cpu->overflow = (before ^ cpu->a) & (value ^ cpu->a) & 0x80;
}

static void subtract(Cpu *cpu, uint8_t value) {
    if (!cpu->decimal) return add(cpu, ~value);
    uint8_t before = cpu->a;
    int borrow = !cpu->carry, difference = from_decimal(before) - from_decimal(value) - borrow;
    cpu->carry = before >= value + borrow;
    if (difference < 0) difference += 100;
    cpu->nz = cpu->a = difference < 0 ? from_decimal(difference) : to_decimal(difference);  // ALE, for invalid digits
    cpu->overflow = (before ^ cpu->a) & (value ^ cpu->a) & 0x80;
}

static uint8_t compare(Cpu *cpu, uint8_t left, uint8_t right) {
    cpu->carry = left >= right;
    return cpu->nz = (uint8_t)(left - right);
}

static uint8_t modify(Cpu *cpu, Operation operation, uint8_t value) {
    bool carry_in = cpu->carry;
    switch (operation) {
    case ASL:
    case SLO:
        cpu->carry = value >> 7;
        value <<= 1;
        break;
    case ROL:
    case RLA:
        cpu->carry = value >> 7;
        value = value << 1 | carry_in;
        break;
    case LSR:
    case SRE:
        cpu->carry = value & 1;
        value >>= 1;
        break;
    case ROR:
    case RRA:
        cpu->carry = value & 1;
        value = value >> 1 | carry_in << 7;
        break;
    case INC:
    case ISB: value++; break;
    default: value--;
    }
    return cpu->nz = value;
}

/* Act on a value that was read. The undocumented modifiers then act on their result in the same way. */
static void use(Cpu *cpu, Operation operation, uint8_t value) {
    switch (operation) {
    case LDA: cpu->nz = cpu->a = value; break;
    case LDX: cpu->nz = cpu->x = value; break;
    case LDY: cpu->nz = cpu->y = value; break;
    case LAX: cpu->nz = cpu->a = cpu->x = value; break;
    case AND:
    case RLA: cpu->nz = cpu->a &= value; break;
    case ORA:
    case SLO: cpu->nz = cpu->a |= value; break;
    case EOR:
    case SRE: cpu->nz = cpu->a ^= value; break;
    case ADC:
    case RRA: add(cpu, value); break;
    case SBC:
    case ISB: subtract(cpu, value); break;
    case CMP:
    case DCP: compare(cpu, cpu->a, value); break;
    case CPX: compare(cpu, cpu->x, value); break;
    case CPY: compare(cpu, cpu->y, value); break;
    case SBX: cpu->x = compare(cpu, cpu->a & cpu->x, value); break;
    case ANC:
        cpu->nz = cpu->a &= value;
        cpu->carry = cpu->a >> 7;
        break;
    case ASR: cpu->a = modify(cpu, LSR, cpu->a & value); break;
    case BIT:
        cpu->nz = nz_of(value & 0x80, !(value & cpu->a));
        cpu->overflow = value & 0x40;
        break;
    default: break;
    }
}

static void branch(Machine *m, bool taken) {
    int8_t distance = fetch(m);
    if (!taken) return;
    uint16_t target = m->cpu.pc + distance;
    m->cycle += (target ^ m->cpu.pc) & 0xFF00 ? 2 : 1;
    m->cpu.pc = target;
}

static void run_other(Machine *m, Opcode opcode) {
    Cpu *cpu = &m->cpu;
    switch (opcode.operation) {
    case TAX: cpu->nz = cpu->x = cpu->a; break;
    case TAY: cpu->nz = cpu->y = cpu->a; break;
    case TXA: cpu->nz = cpu->a = cpu->x; break;
    case TYA: cpu->nz = cpu->a = cpu->y; break;
    case TSX: cpu->nz = cpu->x = cpu->s; break;
    case TXS: cpu->s = cpu->x; break;
    case INX: cpu->nz = ++cpu->x; break;
    case INY: cpu->nz = ++cpu->y; break;
    case DEX: cpu->nz = --cpu->x; break;
    case DEY: cpu->nz = --cpu->y; break;
    case CLC:
    case SEC: cpu->carry = opcode.operation == SEC; break;
    case CLI:
    case SEI: cpu->no_interrupts = opcode.operation == SEI; break;
    case CLD:
    case SED: cpu->decimal = opcode.operation == SED; break;
    case CLV: cpu->overflow = false; break;
    case PHA: push(m, cpu->a); break;
    case PHP: push(m, status_of(cpu, cpu->nz, cpu->carry)); break;
    case PLA:
        before_pull(m);
        cpu->nz = cpu->a = pull(m);
        break;
    case PLP:
        before_pull(m);
        set_status(cpu, pull(m));
        break;
    case BPL: branch(m, !is_negative(cpu->nz)); break;
    case BMI: branch(m, is_negative(cpu->nz)); break;
    case BVC: branch(m, !cpu->overflow); break;
    case BVS: branch(m, cpu->overflow); break;
    case BCC: branch(m, !cpu->carry); break;
    case BCS: branch(m, cpu->carry); break;
    case BNE: branch(m, !is_zero(cpu->nz)); break;
    case BEQ: branch(m, is_zero(cpu->nz)); break;
    case JMP: cpu->pc = operand_address(m, opcode.mode, false); break;
    case RTS:
        before_pull(m);
        cpu->pc = pull_word(m) + 1;
        break;
    case RTI:
        before_pull(m);
        set_status(cpu, pull(m));
        cpu->pc = pull_word(m);
        break;
    case JSR: {
        uint8_t low = fetch(m);
        push_word(m, cpu->pc);
        cpu->pc = low | fetch(m) << 8;
        break;
    }
    case BRK:
        push_word(m, cpu->pc + 1);
        push(m, status_of(cpu, cpu->nz, cpu->carry));
        cpu->no_interrupts = true;
        cpu->pc = read_pointer(m, 0xFFFE);
        break;
    case ODD:
    case JAM: m->crashed = m->frame_ended = true; break;
    }
}

void step_plainly(Machine *m) {
    Cpu *cpu = &m->cpu;
    Opcode opcode = OPCODES[fetch(m)];
    Operation operation = opcode.operation;
    m->cycle += cycles_of(opcode);
    m->instructions++;

    if (opcode.operation >= FIRST_OTHER) return run_other(m, opcode);
    if (opcode.mode == IMP) {
        if (operation != NOP) cpu->a = modify(cpu, operation, cpu->a);
        return;
    }
    uint16_t address = operand_address(m, opcode.mode, opcode.operation < FIRST_WRITER);
    if (opcode.operation < FIRST_WRITER) {
        use(cpu, operation, bus_read(m, address));
    } else if (opcode.operation < FIRST_MODIFIER) {
        uint8_t sources[] = {cpu->a, cpu->x, cpu->y, cpu->a & cpu->x};
        bus_write(m, address, sources[operation - STA]);
    } else {
        uint8_t result = modify(cpu, operation, bus_read(m, address));
        bus_write(m, address, result);
        use(cpu, operation, result);
    }
}
