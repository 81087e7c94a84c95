/* The 6507, which is a 6502 with thirteen address lines and no interrupt pins: its instructions by opcode, and the
 * arithmetic of its flags that both interpreters share. */
#pragma once
#include "machine.h"

// clang-format off
typedef enum {
    // These read their operand,
    LDA, LDX, LDY, LAX, AND, ORA, EOR, ADC, SBC, CMP, CPX, CPY, BIT, NOP, ANC, ASR, SBX,
    // these write it,
    STA, STX, STY, SAX,
    // these do both,
    ASL, LSR, ROL, ROR, INC, DEC, SLO, SRE, RLA, RRA, ISB, DCP,
    // and these have none, or only a place to go to.
    TAX, TAY, TXA, TYA, TSX, TXS, INX, INY, DEX, DEY, CLC, SEC, CLI, SEI, CLV, CLD, SED, PHA, PHP, PLA, PLP,
    BPL, BMI, BVC, BVS, BCC, BCS, BNE, BEQ, JMP, JSR, RTS, RTI, BRK,
    JAM,  // stops the processor
    ODD,  // unstable on real chips, and used by none of the games
    FIRST_WRITER = STA, FIRST_MODIFIER = ASL, FIRST_OTHER = TAX,
} Operation;
// clang-format on

// Implied, immediate, relative; zero page; absolute; indirect. X and Y are the index registers.
typedef enum { IMP, IMM, REL, ZP_, ZPX, ZPY, ABS, ABX, ABY, IND, IZX, IZY } Mode;

typedef struct {
    uint8_t operation, mode;
} Opcode;

// clang-format off
static const Opcode OPCODES[256] = {
    {BRK,IMP},{ORA,IZX},{JAM,IMP},{SLO,IZX},{NOP,ZP_},{ORA,ZP_},{ASL,ZP_},{SLO,ZP_},  // 00
    {PHP,IMP},{ORA,IMM},{ASL,IMP},{ANC,IMM},{NOP,ABS},{ORA,ABS},{ASL,ABS},{SLO,ABS},
    {BPL,REL},{ORA,IZY},{JAM,IMP},{SLO,IZY},{NOP,ZPX},{ORA,ZPX},{ASL,ZPX},{SLO,ZPX},  // 10
    {CLC,IMP},{ORA,ABY},{NOP,IMP},{SLO,ABY},{NOP,ABX},{ORA,ABX},{ASL,ABX},{SLO,ABX},
    {JSR,ABS},{AND,IZX},{JAM,IMP},{RLA,IZX},{BIT,ZP_},{AND,ZP_},{ROL,ZP_},{RLA,ZP_},  // 20
    {PLP,IMP},{AND,IMM},{ROL,IMP},{ANC,IMM},{BIT,ABS},{AND,ABS},{ROL,ABS},{RLA,ABS},
    {BMI,REL},{AND,IZY},{JAM,IMP},{RLA,IZY},{NOP,ZPX},{AND,ZPX},{ROL,ZPX},{RLA,ZPX},  // 30
    {SEC,IMP},{AND,ABY},{NOP,IMP},{RLA,ABY},{NOP,ABX},{AND,ABX},{ROL,ABX},{RLA,ABX},
    {RTI,IMP},{EOR,IZX},{JAM,IMP},{SRE,IZX},{NOP,ZP_},{EOR,ZP_},{LSR,ZP_},{SRE,ZP_},  // 40
    {PHA,IMP},{EOR,IMM},{LSR,IMP},{ASR,IMM},{JMP,ABS},{EOR,ABS},{LSR,ABS},{SRE,ABS},
    {BVC,REL},{EOR,IZY},{JAM,IMP},{SRE,IZY},{NOP,ZPX},{EOR,ZPX},{LSR,ZPX},{SRE,ZPX},  // 50
    {CLI,IMP},{EOR,ABY},{NOP,IMP},{SRE,ABY},{NOP,ABX},{EOR,ABX},{LSR,ABX},{SRE,ABX},
    {RTS,IMP},{ADC,IZX},{JAM,IMP},{RRA,IZX},{NOP,ZP_},{ADC,ZP_},{ROR,ZP_},{RRA,ZP_},  // 60
    {PLA,IMP},{ADC,IMM},{ROR,IMP},{ODD,IMM},{JMP,IND},{ADC,ABS},{ROR,ABS},{RRA,ABS},
    {BVS,REL},{ADC,IZY},{JAM,IMP},{RRA,IZY},{NOP,ZPX},{ADC,ZPX},{ROR,ZPX},{RRA,ZPX},  // 70
    {SEI,IMP},{ADC,ABY},{NOP,IMP},{RRA,ABY},{NOP,ABX},{ADC,ABX},{ROR,ABX},{RRA,ABX},
    {NOP,IMM},{STA,IZX},{NOP,IMM},{SAX,IZX},{STY,ZP_},{STA,ZP_},{STX,ZP_},{SAX,ZP_},  // 80
    {DEY,IMP},{NOP,IMM},{TXA,IMP},{ODD,IMM},{STY,ABS},{STA,ABS},{STX,ABS},{SAX,ABS},
    {BCC,REL},{STA,IZY},{JAM,IMP},{ODD,IZY},{STY,ZPX},{STA,ZPX},{STX,ZPY},{SAX,ZPY},  // 90
    {TYA,IMP},{STA,ABY},{TXS,IMP},{ODD,ABY},{ODD,ABX},{STA,ABX},{ODD,ABY},{ODD,ABY},
    {LDY,IMM},{LDA,IZX},{LDX,IMM},{LAX,IZX},{LDY,ZP_},{LDA,ZP_},{LDX,ZP_},{LAX,ZP_},  // A0
    {TAY,IMP},{LDA,IMM},{TAX,IMP},{ODD,IMM},{LDY,ABS},{LDA,ABS},{LDX,ABS},{LAX,ABS},
    {BCS,REL},{LDA,IZY},{JAM,IMP},{LAX,IZY},{LDY,ZPX},{LDA,ZPX},{LDX,ZPY},{LAX,ZPY},  // B0
    {CLV,IMP},{LDA,ABY},{TSX,IMP},{ODD,ABY},{LDY,ABX},{LDA,ABX},{LDX,ABY},{LAX,ABY},
    {CPY,IMM},{CMP,IZX},{NOP,IMM},{DCP,IZX},{CPY,ZP_},{CMP,ZP_},{DEC,ZP_},{DCP,ZP_},  // C0
    {INY,IMP},{CMP,IMM},{DEX,IMP},{SBX,IMM},{CPY,ABS},{CMP,ABS},{DEC,ABS},{DCP,ABS},
    {BNE,REL},{CMP,IZY},{JAM,IMP},{DCP,IZY},{NOP,ZPX},{CMP,ZPX},{DEC,ZPX},{DCP,ZPX},  // D0
    {CLD,IMP},{CMP,ABY},{NOP,IMP},{DCP,ABY},{NOP,ABX},{CMP,ABX},{DEC,ABX},{DCP,ABX},
    {CPX,IMM},{SBC,IZX},{NOP,IMM},{ISB,IZX},{CPX,ZP_},{SBC,ZP_},{INC,ZP_},{ISB,ZP_},  // E0
    {INX,IMP},{SBC,IMM},{NOP,IMP},{SBC,IMM},{CPX,ABS},{SBC,ABS},{INC,ABS},{ISB,ABS},
    {BEQ,REL},{SBC,IZY},{JAM,IMP},{ISB,IZY},{NOP,ZPX},{SBC,ZPX},{INC,ZPX},{ISB,ZPX},  // F0
    {SED,IMP},{SBC,ABY},{NOP,IMP},{ISB,ABY},{NOP,ABX},{SBC,ABX},{INC,ABX},{ISB,ABX},
};
// clang-format on

static inline int length_of(Mode mode) { return mode == IMP ? 1 : mode >= ABS && mode <= IND ? 3 : 2; }

ALWAYS_INLINE bool is_zero(unsigned nz) { return !(uint8_t)nz; }
ALWAYS_INLINE bool is_negative(unsigned nz) { return nz & 0x180; }
ALWAYS_INLINE unsigned nz_of(bool negative, bool zero) { return negative << 8 | !zero; }

/* The status register as it is pushed, with its two unused bits set. */
ALWAYS_INLINE uint8_t status_of(const Cpu *cpu, unsigned nz, bool carry) {
    return is_negative(nz) << 7 | cpu->overflow << 6 | 0x30 | cpu->decimal << 3 | cpu->no_interrupts << 2 |
           is_zero(nz) << 1 | carry;
}
