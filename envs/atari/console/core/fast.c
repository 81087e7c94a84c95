/* The fast interpreter: it jumps from one decoded instruction's handler straight to the next one's.
 *
 * The registers live in local variables. A handler that meets anything unusual goes to `plainly` before it has changed
 * a thing, and the plain interpreter runs that one instruction. handlers.h explains the names of the places.
 */
#include "handlers.h"
#include "opcodes.h"
#include "ports.h"

/* `clock` holds the cycle in its low half and counts instructions in its high half, so one addition keeps both. It
 * turns negative when the instructions near their limit, which only jumps need to check: no more than a bank's worth
 * of instructions lies between two jumps. The plain interpreter then takes over, and stops at the exact count. */
enum { FAST_INSTRUCTIONS = MOST_INSTRUCTIONS - 0x1000 - 1024 };
#define INSTRUCTION (1ull << 32)
#define FIRST_COUNT ((1u << 31) - FAST_INSTRUCTIONS)
#define CYCLE ((uint32_t)clock)
#define TICK(cycles, length) (clock += INSTRUCTION + (cycles), ip += (length))

#define DISPATCH goto *(&&plainly + ip->handler)
#define DISPATCH_AFTER_JUMP { if (unlikely((int64_t)clock < 0)) goto leave; DISPATCH; }
#define REQUIRE(condition) if (unlikely(!(condition))) goto plainly
#define PC (uint16_t)(origin + (ip - view->code))
#define GO_TO(address) (origin = (address) & ~view->mask, ip = view->code + ((address) & view->mask))

/* ---- Reading: each place leaves its byte in `value` ---- */

#define GET_CONSTANT value = ip->operand; TICK(2, 2)
#define GET_RAM value = m->ram[ip->operand]; TICK(3, 2)
#define GET_RAM_ABS value = m->ram[ip->operand]; TICK(4, 3)
#define GET_ROM value = ip->operand; TICK(4, 3)
#define GET_LOW(bus, length) \
    if (likely(address & 0x80)) { \
        value = m->ram[address & 0x7F]; \
    } else { \
        REQUIRE(address & INPT0); \
        value = read_input(m, address & 0xF, m->last_tia_access = CYCLE + 4) | (bus); \
    } \
    TICK(4, length)
#define GET_LOW_X address = ip->operand + x; GET_LOW(ip->operand & 0x3F, 2)
#define GET_LOW_Y address = ip->operand + y; GET_LOW(ip->operand & 0x3F, 2)
#define GET_LOW_ABS(index) address = ip->operand + index; REQUIRE(address < 0x100); GET_LOW(0, 3)
#define GET_LOW_ABS_X GET_LOW_ABS(x)
#define GET_LOW_ABS_Y GET_LOW_ABS(y)
#define GET_TABLE(index) \
    REQUIRE((int)index < ip->detail); \
    value = view->bytes[ip->operand + index]; \
    TICK(4 + (((ip->operand & 0xFF) + index) >> 8), 3)
#define GET_ROM_X GET_TABLE(x)
#define GET_ROM_Y GET_TABLE(y)
#define GET_POINTER \
    address = pointer_at(m, ip->operand) + y; \
    if (likely((address & 0x1FFF) - 0x1000 < first_hotspot)) { \
        value = view->bytes[address & view->mask]; \
    } else { \
        REQUIRE((address & 0x1280) == 0x80); \
        value = m->ram[address & 0x7F]; \
    } \
    TICK(5 + ((address & 0xFF) < y), 2)
#define GET_INPUT value = read_input(m, ip->operand, m->last_tia_access = CYCLE + 3) | ip->detail; TICK(3, 2)
#define GET_COLLISION \
    m->last_tia_access = m->cycle = CYCLE + 3; \
    m->log_end = log; \
    value = read_collisions(m, ip->operand) | ip->detail; \
    log = m->log_end; \
    TICK(3, 2)
#define GET_TIMER value = read_timer(&m->timer, CYCLE + 4); TICK(4, 3)
#define GET_TIMER_FLAG value = read_timer_flag(&m->timer, CYCLE + 4); TICK(4, 3)
#define GET_WAIT \
    clock = after_waiting(&m->timer, clock, ip->operand, 4 + ip->detail); \
    if (ip->operand) { GET_TIMER_FLAG; } else { GET_TIMER; }

#define USE_LDA nz = a = value
#define USE_LDX nz = x = value
#define USE_LDY nz = y = value
#define USE_AND nz = a &= value
#define USE_ORA nz = a |= value
#define USE_EOR nz = a ^= value
#define USE_ADC \
    nz = a + value + carry; \
    m->cpu.overflow = (a ^ nz) & (value ^ nz) & 0x80; \
    carry = nz >> 8; \
    nz = a = (uint8_t)nz
#define USE_SBC value ^= 0xFF; USE_ADC
#define COMPARE(with) carry = with >= value; nz = (uint8_t)(with - value)
#define USE_CMP COMPARE(a)
#define USE_CPX COMPARE(x)
#define USE_CPY COMPARE(y)
#define USE_BIT nz = (value & 0x80) << 1 | !!(value & a); m->cpu.overflow = value & 0x40

#define READ(operation, place) \
    REQUIRE(!((operation == ADC || operation == SBC) && m->cpu.decimal)); \
    GET_##place; USE_##operation;

/* ---- Writing: each place stores `value` ---- */

/* The entry is always written, but kept only if it changes something. */
#define LOG(register, repeat_mark, cycles) \
    REQUIRE(CYCLE + (cycles) < OVERLONG_FRAME); \
    *log = (Write){m->last_tia_access = CYCLE + (cycles), register, value}; \
    log += m->last_written[register] != value; \
    m->last_written[register] = value | (repeat_mark)
#define PUT_RAM m->ram[ip->operand] = value; TICK(3, 2)
#define PUT_RAM_ABS m->ram[ip->operand] = value; TICK(4, 3)
#define PUT_TIA address = ip->operand; LOG(address, ip->detail, 3); TICK(3, 2)
#define PUT_TIA_ABS address = ip->operand; LOG(address, ip->detail, 4); TICK(4, 3)
#define PUT_SYNC \
    REQUIRE(CYCLE + 3 < OVERLONG_FRAME); \
    m->last_tia_access = CYCLE + 3; \
    TICK(next_line(CYCLE + 3) - CYCLE, 2)
#define PUT_LOW(cycles, length) \
    if (address & 0x80) { \
        m->ram[address & 0x7F] = value; \
    } else { \
        address &= 0x3F; \
        REQUIRE(address > WSYNC); \
        LOG(address, acts_on_repeat(address), cycles); \
    } \
    TICK(cycles, length)
#define PUT_LOW_X address = ip->operand + x; PUT_LOW(4, 2)
#define PUT_LOW_Y address = ip->operand + y; PUT_LOW(4, 2)
#define PUT_LOW_ABS_X address = ip->operand + x; PUT_LOW(5, 3)
#define PUT_LOW_ABS_Y address = ip->operand + y; PUT_LOW(5, 3)

#define WRITE(operation, place) value = operation == STA ? a : operation == STX ? x : y; PUT_##place;

/* ---- Modifying: `change` turns `value` into `nz` ---- */

#define CHANGE_ASL nz = (uint8_t)(value << 1); carry = value >> 7
#define CHANGE_ROL nz = (uint8_t)(value << 1 | carry); carry = value >> 7
#define CHANGE_LSR nz = value >> 1; carry = value & 1
#define CHANGE_ROR nz = value >> 1 | carry << 7; carry = value & 1
#define CHANGE_INC nz = (uint8_t)(value + 1)
#define CHANGE_DEC nz = (uint8_t)(value - 1)
#define IN_BYTE(change) value = m->ram[address]; change; m->ram[address] = nz
#define IN_NONE(change) value = a; change; a = nz; TICK(2, 1)
#define IN_RAM(change) address = ip->operand; IN_BYTE(change); TICK(5, 2)
#define IN_RAM_ABS(change) address = ip->operand; IN_BYTE(change); TICK(6, 3)
#define IN_LOW_X(change) address = ip->operand + x; REQUIRE(address & 0x80); address &= 0x7F; IN_BYTE(change); TICK(6, 2)

#define MODIFY(operation, place) IN_##place(CHANGE_##operation);

/* ---- Branches ---- */

#define TAKEN_BPL !is_negative(nz)
#define TAKEN_BMI is_negative(nz)
#define TAKEN_BVC !m->cpu.overflow
#define TAKEN_BVS m->cpu.overflow
#define TAKEN_BCC !carry
#define TAKEN_BCS carry
#define TAKEN_BNE !is_zero(nz)
#define TAKEN_BEQ is_zero(nz)

#define BRANCH(operation, place) \
    if (TAKEN_##operation) { \
        TICK(ip->operand, ip->detail); \
        DISPATCH_AFTER_JUMP; \
    } \
    TICK(2, 2);

/* ---- The others ---- */

#define DO_TAX_NONE nz = x = a; TICK(2, 1)
#define DO_TAY_NONE nz = y = a; TICK(2, 1)
#define DO_TXA_NONE nz = a = x; TICK(2, 1)
#define DO_TYA_NONE nz = a = y; TICK(2, 1)
#define DO_TSX_NONE nz = x = m->cpu.s; TICK(2, 1)
#define DO_TXS_NONE m->cpu.s = x; TICK(2, 1)
#define DO_INX_NONE nz = x = (uint8_t)(x + 1); TICK(2, 1)
#define DO_INY_NONE nz = y = (uint8_t)(y + 1); TICK(2, 1)
#define DO_DEX_NONE nz = x = (uint8_t)(x - 1); TICK(2, 1)
#define DO_DEY_NONE nz = y = (uint8_t)(y - 1); TICK(2, 1)
#define DO_CLC_NONE carry = 0; TICK(2, 1)
#define DO_SEC_NONE carry = 1; TICK(2, 1)
#define DO_CLV_NONE m->cpu.overflow = false; TICK(2, 1)
#define DO_CLD_NONE m->cpu.decimal = false; TICK(2, 1)
#define DO_SED_NONE m->cpu.decimal = true; TICK(2, 1)
#define DO_NOP_NONE TICK(2, 1)
#define PUSH(byte) value = byte; address = m->cpu.s; PUT_LOW(3, 1); m->cpu.s--  // games push into the TIA, too
#define DO_PHA_NONE PUSH(a)
#define DO_PHP_NONE PUSH(status_of(&m->cpu, nz, carry))
#define DO_PLA_NONE REQUIRE(m->cpu.s >= 0x80 && m->cpu.s < 0xFF); nz = a = m->ram[++m->cpu.s & 0x7F]; TICK(4, 1)
#define JUMP(cycles) TICK(cycles, 0); GO_TO(address); DISPATCH_AFTER_JUMP
#define DO_JMP_NONE address = ip->operand; JUMP(3)
#define DO_JMP_POINTER address = pointer_at(m, ip->operand); REQUIRE(address & 0x1000); JUMP(5)
#define DO_JSR_NONE \
    REQUIRE(m->cpu.s > 0x80); \
    value = (uint16_t)(PC + 2); \
    m->cpu.s -= 2; \
    memcpy(m->ram + (m->cpu.s + 1 - 0x80), &(uint16_t){value}, 2); \
    address = ip->operand; \
    JUMP(6)
#define DO_RTS_NONE \
    REQUIRE(m->cpu.s >= 0x80 && m->cpu.s < 0xFE); \
    address = (uint16_t)(pointer_at(m, m->cpu.s + 1 - 0x80) + 1); \
    REQUIRE(address & 0x1000); \
    m->cpu.s += 2; \
    JUMP(6)

/* A loop of an instruction of two cycles and its branch, which is taken `value` times. */
#define LOOP(length) \
    clock += value * (2 * INSTRUCTION + 2 + ip->detail) + INSTRUCTION; \
    TICK(4, (length) + 2); \
    DISPATCH_AFTER_JUMP
#define COUNT_TO_ZERO(index) value = (uint8_t)(index - 1); nz = index = 0; LOOP(1)
#define COUNT_PAST_ZERO(index) REQUIRE(index <= 0x80); value = index; nz = index = 0xFF; LOOP(1)
#define DO_DEX_LOOP_NE COUNT_TO_ZERO(x)
#define DO_DEY_LOOP_NE COUNT_TO_ZERO(y)
#define DO_DEX_LOOP_PL COUNT_PAST_ZERO(x)
#define DO_DEY_LOOP_PL COUNT_PAST_ZERO(y)
#define DO_SBC_LOOP_CS /* division by subtraction, with which games place their objects */ \
    REQUIRE(carry && !m->cpu.decimal); \
    value = a / ip->operand; \
    address = a - value * ip->operand; \
    nz = a = (uint8_t)(address - ip->operand); \
    m->cpu.overflow = (address ^ ip->operand) & (address ^ a) & 0x80; \
    carry = 0; \
    LOOP(2)

#define OTHER(operation, place) DO_##operation##_##place;

ALWAYS_INLINE unsigned pointer_at(const Machine *m, unsigned index) {
    uint16_t pointer;
    memcpy(&pointer, m->ram + index, 2);
    return pointer;
}

/* Skip the rounds of a loop that only waits for the timer, for as long as its count stays positive. */
ALWAYS_INLINE uint64_t after_waiting(const Timer *timer, uint64_t clock, bool reads_flag, unsigned period) {
    int count = timer_count(timer, CYCLE + 4);
    if (count <= 1 || (count >= 128 && !reads_flag)) return clock;
    uint32_t last_positive = timer->written_at + ((timer->value - 1) << timer->shift);
    uint64_t rounds = (last_positive - (CYCLE + 4)) / period;
    uint64_t later = clock + rounds * (2 * INSTRUCTION + period);
    return (int64_t)later < 0 ? clock : later;
}

#define PASTE(first, second) first##second
#define LABEL_OF_LINE(line) PASTE(sequence_, line)

/* With no machine, it only returns where its handlers are. */
static __attribute__((noinline)) const int32_t *interpret(Machine *m) {
    static const int32_t OFFSETS[] = {
        0,
#define AS_OFFSET(kind, operation, place) &&run_##operation##_##place - &&plainly,
        HANDLERS(AS_OFFSET)
#define SEQUENCE(instructions) &&LABEL_OF_LINE(__LINE__) - &&plainly,
#include "sequences.h"
#undef SEQUENCE
    };
    if (!m) return OFFSETS;

    const unsigned first_hotspot = m->cartridge->first_hotspot;
    const View *view;
    const Decoded *ip;
    Write *log;
    uint64_t clock;
    unsigned a, x, y, nz, carry, origin, address, value;

#define SAVE_REGISTERS \
    m->cpu.pc = PC, m->cpu.a = a, m->cpu.x = x, m->cpu.y = y, m->cpu.nz = nz, m->cpu.carry = carry; \
    m->cycle = CYCLE, m->instructions = (clock >> 32) - FIRST_COUNT, m->log_end = log

enter:
    while (!(m->cpu.pc & 0x1000) && !m->frame_ended && m->instructions < FAST_INSTRUCTIONS) step_plainly(m);
    if (m->frame_ended || m->instructions >= FAST_INSTRUCTIONS) return NULL;
    view = m->view, log = m->log_end;
    a = m->cpu.a, x = m->cpu.x, y = m->cpu.y, nz = m->cpu.nz, carry = m->cpu.carry;
    clock = (uint64_t)(FIRST_COUNT + m->instructions) << 32 | m->cycle;
    GO_TO(m->cpu.pc);
    DISPATCH;

plainly:
    SAVE_REGISTERS;
    step_plainly(m);
    goto enter;

leave:
    SAVE_REGISTERS;
    return NULL;

#define AS_CODE(kind, operation, place) run_##operation##_##place : kind(operation, place) DISPATCH;
    HANDLERS(AS_CODE)
#define SEQUENCE(instructions) LABEL_OF_LINE(__LINE__) : instructions DISPATCH;
#include "sequences.h"
}

void run_fast(Machine *m) { interpret(m); }
const int32_t *handler_offsets(void) { return interpret(NULL); }
