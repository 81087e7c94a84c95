/* The fast interpreter's handlers. Each is an operation and a place: what the decoder knows of its operand. */
#pragma once
#include "machine.h"

typedef enum {
    AT_NONE,      // there is no operand, or only a place to go to
    AT_CONSTANT,  // it is in the instruction
    AT_RAM,       // a known byte of RAM, by an address of one byte
    AT_RAM_ABS,   // or of two
    AT_ROM,       // a known byte of the cartridge
    AT_LOW_X,     // the zero page, indexed: RAM or the TIA
    AT_LOW_Y,
    AT_LOW_ABS_X,  // the same by an address of two bytes
    AT_LOW_ABS_Y,
    AT_ROM_X,  // a table in the cartridge
    AT_ROM_Y,
    AT_POINTER,    // a pointer in RAM, plus Y
    AT_POINTER_X,  // one of several pointers in RAM, chosen by X
    AT_TIA,        // a known register of the TIA to write to
    AT_TIA_ABS,
    AT_STROBE,  // one that acts even on the value that it has
    AT_STROBE_ABS,
    AT_SOUND,  // one whose write changes nothing that is modelled
    AT_SYNC,   // WSYNC
    AT_INPUT,  // a known register of the TIA to read
    AT_COLLISION,
    AT_TIMER,       // INTIM
    AT_TIMER_FLAG,  // TIMINT
    AT_WAIT,        // either, where a branch back to this instruction follows
    AT_LOOP_NE,     // an instruction and the branch back to it, as one
    AT_LOOP_PL,
    AT_LOOP_CS,
    ELSEWHERE,  // no handler takes it
} Place;

// clang-format off
#define READS(X, operation) X(operation, CONSTANT) X(operation, RAM) X(operation, RAM_ABS) X(operation, ROM)
#define READS_BY_X(X, operation) X(operation, LOW_X) X(operation, LOW_ABS_X) X(operation, ROM_X)
#define READS_BY_Y(X, operation) X(operation, LOW_ABS_Y) X(operation, ROM_Y)
#define ALL_READS(X, operation) READS(X, operation) READS_BY_X(X, operation) READS_BY_Y(X, operation) X(operation, POINTER)
#define PORT_READS(X, operation) \
    X(operation, INPUT) X(operation, COLLISION) X(operation, TIMER) X(operation, TIMER_FLAG) X(operation, WAIT)
#define WRITES(X, operation) \
    X(operation, RAM) X(operation, RAM_ABS) X(operation, TIA) X(operation, TIA_ABS) \
    X(operation, STROBE) X(operation, STROBE_ABS) X(operation, SOUND) X(operation, SYNC)
#define MODIFIES(X, operation) X(operation, RAM) X(operation, RAM_ABS) X(operation, LOW_X)

/* X(operation, place) for each handler. */
#define HANDLERS(X) \
    ALL_READS(X, LDA) ALL_READS(X, AND) ALL_READS(X, ORA) ALL_READS(X, EOR) \
    ALL_READS(X, ADC) ALL_READS(X, SBC) ALL_READS(X, CMP) X(LDA, POINTER_X) \
    READS(X, LDX) READS_BY_Y(X, LDX) X(LDX, LOW_Y) READS(X, LDY) READS_BY_X(X, LDY) \
    READS(X, CPX) READS(X, CPY) READS(X, BIT) \
    PORT_READS(X, LDA) PORT_READS(X, LDX) PORT_READS(X, LDY) PORT_READS(X, BIT) \
    X(ORA, COLLISION) X(AND, COLLISION) X(CMP, TIMER) X(CPX, TIMER) X(CPY, TIMER) \
    WRITES(X, STA) X(STA, LOW_X) X(STA, LOW_ABS_X) X(STA, LOW_ABS_Y) \
    WRITES(X, STX) X(STX, LOW_Y) WRITES(X, STY) X(STY, LOW_X) \
    MODIFIES(X, ASL) MODIFIES(X, LSR) MODIFIES(X, ROL) MODIFIES(X, ROR) MODIFIES(X, INC) MODIFIES(X, DEC) \
    X(ASL, NONE) X(LSR, NONE) X(ROL, NONE) X(ROR, NONE) X(NOP, NONE) \
    X(TAX, NONE) X(TAY, NONE) X(TXA, NONE) X(TYA, NONE) X(TSX, NONE) X(TXS, NONE) \
    X(INX, NONE) X(INY, NONE) X(DEX, NONE) X(DEY, NONE) \
    X(CLC, NONE) X(SEC, NONE) X(CLV, NONE) X(CLD, NONE) X(SED, NONE) \
    X(PHA, NONE) X(PHP, NONE) X(PLA, NONE) X(JMP, NONE) X(JMP, POINTER) X(JSR, NONE) X(RTS, NONE) \
    X(BPL, NONE) X(BMI, NONE) X(BVC, NONE) X(BVS, NONE) X(BCC, NONE) X(BCS, NONE) X(BNE, NONE) X(BEQ, NONE) \
    X(DEX, LOOP_NE) X(DEX, LOOP_PL) X(DEY, LOOP_NE) X(DEY, LOOP_PL) X(SBC, LOOP_CS)

#define AS_NUMBER(operation, place) operation##_##place,
typedef enum { PLAINLY, HANDLERS(AS_NUMBER) HANDLER_COUNT } Handler;
// clang-format on

/* The fast interpreter's clock has the cycle above 16 bits that count instructions, so one addition keeps both. */
enum { ONE_CYCLE = 1 << 16 };
ALWAYS_INLINE uint64_t ticks_of(uint64_t cycles, uint64_t instructions) { return cycles * ONE_CYCLE + instructions; }

/* The commonest runs of instructions, in sequences.h, get a handler of their own, with no jumps between them. */
enum { LONGEST_SEQUENCE = 12 };

/* fast.c: where the code of each handler is, and after those, of each sequence. */
const void *const *handler_addresses(void);

/* decode.c, for choosing the sequences: the handler of the machine's next instruction, and each handler's name. */
Handler next_handler(const Machine *m, int *length);
extern const char *const HANDLER_NAMES[HANDLER_COUNT];
