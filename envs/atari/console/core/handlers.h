/* The fast interpreter's handlers. Each is an operation and a place, which says what the decoder knows of its operand.
 *
 *   NONE                 there is no operand
 *   CONSTANT             it is in the instruction
 *   RAM, RAM_ABS         a known byte of RAM, by an address of one or of two bytes
 *   ROM                  a known byte of the cartridge
 *   LOW_X, LOW_Y         the zero page, indexed: RAM or the TIA
 *   LOW_ABS_X, LOW_ABS_Y the same by an address of two bytes
 *   ROM_X, ROM_Y         a table in the cartridge, far from the hotspots
 *   POINTER              a pointer in RAM, plus Y
 *   TIA, TIA_ABS         a known register of the TIA to write to
 *   SYNC                 WSYNC
 *   INPUT, COLLISION     a known register of the TIA to read
 *   TIMER, TIMER_FLAG    INTIM and TIMINT
 *   WAIT                 the same, where a branch back to this instruction follows
 *   LOOP_NE, LOOP_PL, LOOP_CS   an instruction and the branch back to it, as one
 */
#pragma once
#include "machine.h"

#define PLACES(X) \
    X(NONE) X(CONSTANT) X(RAM) X(RAM_ABS) X(ROM) X(LOW_X) X(LOW_Y) X(LOW_ABS_X) X(LOW_ABS_Y) X(ROM_X) X(ROM_Y) \
    X(POINTER) X(TIA) X(TIA_ABS) X(SYNC) X(INPUT) X(COLLISION) X(TIMER) X(TIMER_FLAG) X(WAIT) \
    X(LOOP_NE) X(LOOP_PL) X(LOOP_CS)

#define SIMPLE_READS(X, operation) \
    X(READ, operation, CONSTANT) X(READ, operation, RAM) X(READ, operation, RAM_ABS) X(READ, operation, ROM)
#define PORT_READS(X, operation) \
    X(READ, operation, INPUT) X(READ, operation, COLLISION) X(READ, operation, TIMER) X(READ, operation, TIMER_FLAG) \
    X(READ, operation, WAIT)
#define READS_BY_X(X, operation) X(READ, operation, LOW_X) X(READ, operation, LOW_ABS_X) X(READ, operation, ROM_X)
#define READS_BY_Y(X, operation) X(READ, operation, LOW_ABS_Y) X(READ, operation, ROM_Y)
#define ALL_READS(X, operation) \
    SIMPLE_READS(X, operation) READS_BY_X(X, operation) READS_BY_Y(X, operation) X(READ, operation, POINTER)
#define WRITES(X, operation) \
    X(WRITE, operation, RAM) X(WRITE, operation, RAM_ABS) X(WRITE, operation, TIA) X(WRITE, operation, TIA_ABS) \
    X(WRITE, operation, SYNC)
#define MODIFIES(X, operation) X(MODIFY, operation, RAM) X(MODIFY, operation, RAM_ABS) X(MODIFY, operation, LOW_X)
#define SHIFTS(X, operation) MODIFIES(X, operation) X(MODIFY, operation, NONE)
#define ALONE(X, operation) X(OTHER, operation, NONE)
#define FORK(X, operation) X(BRANCH, operation, NONE)

#define HANDLERS(X) \
    ALL_READS(X, LDA) ALL_READS(X, AND) ALL_READS(X, ORA) ALL_READS(X, EOR) \
    ALL_READS(X, ADC) ALL_READS(X, SBC) ALL_READS(X, CMP) \
    SIMPLE_READS(X, LDX) READS_BY_Y(X, LDX) X(READ, LDX, LOW_Y) SIMPLE_READS(X, LDY) READS_BY_X(X, LDY) \
    SIMPLE_READS(X, CPX) SIMPLE_READS(X, CPY) SIMPLE_READS(X, BIT) \
    PORT_READS(X, LDA) PORT_READS(X, LDX) PORT_READS(X, LDY) PORT_READS(X, BIT) \
    X(READ, ORA, COLLISION) X(READ, AND, COLLISION) X(READ, CMP, TIMER) X(READ, CPX, TIMER) X(READ, CPY, TIMER) \
    WRITES(X, STA) X(WRITE, STA, LOW_X) X(WRITE, STA, LOW_ABS_X) X(WRITE, STA, LOW_ABS_Y) \
    WRITES(X, STX) X(WRITE, STX, LOW_Y) WRITES(X, STY) X(WRITE, STY, LOW_X) \
    SHIFTS(X, ASL) SHIFTS(X, LSR) SHIFTS(X, ROL) SHIFTS(X, ROR) MODIFIES(X, INC) MODIFIES(X, DEC) \
    ALONE(X, TAX) ALONE(X, TAY) ALONE(X, TXA) ALONE(X, TYA) ALONE(X, TSX) ALONE(X, TXS) ALONE(X, NOP) \
    ALONE(X, INX) ALONE(X, INY) ALONE(X, DEX) ALONE(X, DEY) ALONE(X, CLC) ALONE(X, SEC) ALONE(X, CLV) \
    ALONE(X, CLD) ALONE(X, SED) ALONE(X, PHA) ALONE(X, PHP) ALONE(X, PLA) ALONE(X, JMP) ALONE(X, JSR) ALONE(X, RTS) \
    X(OTHER, JMP, POINTER) \
    FORK(X, BPL) FORK(X, BMI) FORK(X, BVC) FORK(X, BVS) FORK(X, BCC) FORK(X, BCS) FORK(X, BNE) \
    FORK(X, BEQ) \
    X(OTHER, DEX, LOOP_NE) X(OTHER, DEX, LOOP_PL) X(OTHER, DEY, LOOP_NE) X(OTHER, DEY, LOOP_PL) X(OTHER, SBC, LOOP_CS)

#define AS_PLACE(place) AT_##place,
typedef enum { PLACES(AS_PLACE) PLACE_COUNT, ELSEWHERE = PLACE_COUNT } Place;

#define AS_NUMBER(kind, operation, place) operation##_##place,
typedef enum { PLAINLY, HANDLERS(AS_NUMBER) HANDLER_COUNT } Handler;

/* The commonest runs of instructions, in sequences.h, get a handler of their own, which spares the jumps between them. */
enum { LONGEST_SEQUENCE = 4 };

/* fast.c: where the code of each handler is, and after those, of each sequence. */
const int32_t *handler_offsets(void);

/* decode.c: the handler of the machine's next instruction, as sequences.h would name it. */
const char *handler_name(const Machine *m, int *length);
