/* Decode every byte of a view once, as if an instruction began there. */
#include "handlers.h"
#include "opcodes.h"
#include "ports.h"

#define AS_ENTRY(kind, operation, place) [operation][AT_##place] = operation##_##place,
static const uint16_t HANDLER_FOR[ODD + 1][PLACE_COUNT + 1] = {HANDLERS(AS_ENTRY)};  // PLAINLY where there is none

#define SEQUENCE(instructions) {instructions},
#define READ(operation, place) operation##_##place,
#define WRITE READ
#define MODIFY READ
#define BRANCH READ
#define OTHER READ
static const uint16_t SEQUENCES[][LONGEST_SEQUENCE] = {
#include "sequences.h"
};

typedef struct {
    const View *view;
    const Cartridge *cartridge;
} Source;

typedef struct {
    Handler handler;
    int length;
    Decoded decoded;
} Instruction;

static bool is_ram(unsigned address) { return (address & 0x1280) == 0x80; }
static bool is_tia(unsigned address) { return !(address & 0x1080); }

/* Whether these bytes lie in one bank of the cartridge, and reading them switches nothing. */
static bool is_plain_rom(Source source, unsigned address, int count) {
    unsigned first = address & 0xFFF, last = first + count - 1;
    bool clear = last < source.cartridge->first_hotspot || first > source.cartridge->last_hotspot;
    return address & 0x1000 && last <= 0xFFF && clear;
}

/* The branch that follows an instruction and goes back to it, or NOP if there is none. */
static Operation branch_back(Source source, unsigned at, int length, Decoded *decoded) {
    if (!is_plain_rom(source, at, length + 2)) return NOP;
    const uint8_t *branch = source.view->bytes + (at & source.view->mask) + length;
    if (OPCODES[branch[0]].mode != REL || (int8_t)branch[1] != -length - 2) return NOP;
    decoded->detail = (at ^ (at + length + 2)) & 0xFF00 ? 4 : 3;  // the branch's cycles
    return OPCODES[branch[0]].operation;
}

static Place place_in_riot(Source source, unsigned at, Operation operation, unsigned address, Decoded *decoded) {
    if (operation >= (Operation)FIRST_WRITER || !(address & 4)) return ELSEWHERE;
    Operation branch = branch_back(source, at, 3, decoded);
    bool is_flag = address & 1, loads = operation <= LDY;
    decoded->operand = is_flag;
    // While the count is positive these loops only wait, if it is also below 128; the handler checks that.
    if ((loads || operation == BIT) && branch == BPL) return AT_WAIT;
    if (loads && branch == (is_flag ? BEQ : BNE)) return AT_WAIT;
    return is_flag ? AT_TIMER_FLAG : AT_TIMER;
}

static Place known_place(Source source, unsigned at, Opcode opcode, Decoded *decoded) {
    unsigned address = decoded->operand;
    bool absolute = opcode.mode == ABS;
    if (is_ram(address)) {
        decoded->operand &= 0x7F;
        return absolute ? AT_RAM_ABS : AT_RAM;
    }
    if (is_plain_rom(source, address, 1)) {
        decoded->operand = source.view->bytes[address & source.view->mask];
        return AT_ROM;
    }
    if (address & 0x1000) return ELSEWHERE;
    if (!is_tia(address)) return place_in_riot(source, at, opcode.operation, address, decoded);
    if (opcode.operation < FIRST_WRITER) {
        decoded->operand &= 0xF;
        decoded->detail = address & 0x3F;  // what is left on the bus
        return absolute ? ELSEWHERE : decoded->operand < INPT0 ? AT_COLLISION : AT_INPUT;
    }
    decoded->operand &= 0x3F;
    decoded->detail = acts_on_repeat(decoded->operand);
    if (decoded->operand > WSYNC) return absolute ? AT_TIA_ABS : AT_TIA;
    return decoded->operand == WSYNC && !absolute ? AT_SYNC : ELSEWHERE;
}

static Place place_of(Source source, unsigned at, Opcode opcode, Decoded *decoded) {
    unsigned address = decoded->operand;
    switch (opcode.mode) {
    case IMP:
        if (opcode.operation != DEX && opcode.operation != DEY) return AT_NONE;
        Operation branch = branch_back(source, at, 1, decoded);
        return branch == BNE ? AT_LOOP_NE : branch == BPL ? AT_LOOP_PL : AT_NONE;
    case IMM:
        return opcode.operation == SBC && address && branch_back(source, at, 2, decoded) == BCS ? AT_LOOP_CS : AT_CONSTANT;
    case REL: {
        unsigned following = at + 2, target = following + (int8_t)address;
        decoded->detail = (int8_t)address + 2;
        decoded->operand = (target ^ following) & 0xFF00 ? 4 : 3;  // its cycles when it is taken
        return (target ^ at) & ~0xFFF ? ELSEWHERE : AT_NONE;
    }
    case ZPX: return AT_LOW_X;
    case ZPY: return AT_LOW_Y;
    case ABX:
    case ABY:
        if (address < 0x100) return opcode.mode == ABX ? AT_LOW_ABS_X : AT_LOW_ABS_Y;
        if (!(address & 0x1000)) return ELSEWHERE;
        // The handler takes the indices that stay below the hotspots and within the bank.
        decoded->detail = (int)source.cartridge->first_hotspot - (int)(address & 0xFFF);
        decoded->operand &= source.view->mask;
        return opcode.mode == ABX ? AT_ROM_X : AT_ROM_Y;
    case IND:
    case IZY:
        decoded->operand &= 0x7F;
        return is_ram(address) && decoded->operand != 0x7F ? AT_POINTER : ELSEWHERE;
    case IZX: return ELSEWHERE;
    default:
        if (opcode.operation == JMP || opcode.operation == JSR) return address & 0x1000 ? AT_NONE : ELSEWHERE;
        return known_place(source, at, opcode, decoded);
    }
}

/* `at` is an index of the view. */
static Instruction decode(Source source, unsigned at) {
    Instruction instruction = {PLAINLY};
    if (at > source.view->mask) return instruction;
    const uint8_t *bytes = source.view->bytes + at;
    if (source.view->mask < 0x1000) at |= 0x1000;
    Opcode opcode = OPCODES[bytes[0]];
    instruction.length = length_of(opcode.mode);
    if (!is_plain_rom(source, at, instruction.length + 1)) return instruction;  // a pull also reads the next byte
    instruction.decoded.operand = bytes[1] | (instruction.length == 3 ? bytes[2] << 8 : 0);
    instruction.handler = HANDLER_FOR[opcode.operation][place_of(source, at, opcode, &instruction.decoded)];
    return instruction;
}

/* The number of the longest sequence that begins here, or else that of this instruction's own handler. */
static int best_handler(Source source, unsigned at) {
    uint16_t run[LONGEST_SEQUENCE];
    for (int i = 0; i < LONGEST_SEQUENCE; i++) {
        Instruction instruction = decode(source, at);
        run[i] = instruction.handler;
        at += instruction.length;
    }
    int best = run[0], best_length = 1;
    for (size_t number = 0; run[0] && number < sizeof SEQUENCES / sizeof *SEQUENCES; number++) {
        int length = 0;
        while (length < LONGEST_SEQUENCE && run[length] && SEQUENCES[number][length] == run[length]) length++;
        if (length > best_length && (length == LONGEST_SEQUENCE || !SEQUENCES[number][length])) {
            best = HANDLER_COUNT + number;
            best_length = length;
        }
    }
    return best;
}

void decode_view(View *view, const Cartridge *cartridge) {
    Source source = {view, cartridge};
    const int32_t *offsets = handler_offsets();
    for (unsigned at = 0; at <= view->mask + 1; at++) {
        view->code[at] = decode(source, at).decoded;
        view->code[at].handler = offsets[best_handler(source, at)];
    }
}

#define AS_NAME(kind, operation, place) #kind "(" #operation ", " #place ")",
const char *handler_name(const Machine *m, int *length) {
    static const char *const NAMES[] = {"PLAINLY", HANDLERS(AS_NAME)};
    Instruction instruction = decode((Source){m->view, m->cartridge}, m->cpu.pc & m->view->mask);
    *length = instruction.length;
    return NAMES[m->cpu.pc & 0x1000 ? instruction.handler : PLAINLY];
}
