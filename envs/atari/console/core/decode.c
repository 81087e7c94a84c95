/* Decode every byte of a view once, as if an instruction began there. */
#include "handlers.h"
#include "opcodes.h"

// clang-format off
#define AS_ENTRY(operation, place) [operation][AT_##place] = operation##_##place,
static const uint16_t HANDLER_FOR[ODD + 1][ELSEWHERE + 1] = {HANDLERS(AS_ENTRY)};  // PLAINLY where there is none

#define SEQUENCE(number, instructions) {instructions},
#define RUN(handler) handler,
static const uint16_t SEQUENCES[][LONGEST_SEQUENCE + 1] = {  // in the order of their handlers' numbers; PLAINLY ends each
#include "sequences.h"
};
// clang-format on

/* An instruction that is being decoded. */
typedef struct {
    const View *view;
    const Cartridge *cartridge;
    unsigned at;  // its address
    Opcode opcode;
    unsigned operand;  // the bytes after the opcode
    int length;
    Handler handler;
    Decoded decoded;
} Instruction;

/* Whether these bytes lie in one bank of the cartridge, and reading them switches nothing. */
static bool is_plain_rom(const Cartridge *cartridge, unsigned address, int count) {
    unsigned first = address % BANK_SIZE;
    unsigned last = first + count - 1;
    bool clear = last < cartridge->first_hotspot || first > cartridge->last_hotspot;
    return is_cartridge(address) && last < BANK_SIZE && clear;
}

static int cycles_of_taken_branch(unsigned following, unsigned target) { return (following ^ target) & 0xFF00 ? 4 : 3; }

typedef struct {
    Operation operation;  // NOP if there is none
    int cycles;
} BranchBack;

/* The branch that follows an instruction and goes back to it. */
static BranchBack branch_back(const Instruction *it) {
    if (!is_plain_rom(it->cartridge, it->at, it->length + 2)) return (BranchBack){NOP};
    const uint8_t *branch = it->view->bytes + (it->at & it->view->mask) + it->length;
    if (OPCODES[branch[0]].mode != REL || (int8_t)branch[1] != -it->length - 2) return (BranchBack){NOP};
    return (BranchBack){OPCODES[branch[0]].operation, cycles_of_taken_branch(it->at + it->length + 2, it->at)};
}

static Place wait_while(Instruction *it, int least, int most) {
    it->decoded.wait.reads_flag = it->operand & SELECTS_FLAG;
    it->decoded.wait.least = least;
    it->decoded.wait.most = most;
    it->decoded.wait.cycles = 4 + branch_back(it).cycles;
    return AT_WAIT;
}

static Place place_in_riot(Instruction *it) {
    Operation operation = it->opcode.operation;
    if (operation >= FIRST_WRITER || !(it->operand & SELECTS_TIMER)) return ELSEWHERE;
    Operation branch = branch_back(it).operation;
    bool loads = operation <= LDY;
    bool sets_sign = loads || operation == BIT;
    if (it->operand & SELECTS_FLAG)
        return (sets_sign && branch == BPL) || (loads && branch == BEQ) ? wait_while(it, 1, 0xFF) : AT_TIMER_FLAG;
    if (loads && branch == BNE) return wait_while(it, 1, 0xFF);
    if (sets_sign && branch == BPL) return wait_while(it, 1, 0x7F);
    if (sets_sign && branch == BMI) return wait_while(it, 0x80, 0xFF);
    return AT_TIMER;
}

static Place place_in_tia(Instruction *it) {
    bool absolute = it->opcode.mode == ABS;
    if (it->opcode.operation < FIRST_WRITER) {
        it->decoded.tia_read.address = it->operand & TIA_READ_LINES;
        it->decoded.tia_read.undriven = it->operand & UNDRIVEN_LINES;
        return absolute ? ELSEWHERE : it->decoded.tia_read.address < INPT0 ? AT_COLLISION : AT_INPUT;
    }
    int address = it->operand & TIA_WRITE_LINES;
    if (address < WSYNC) return ELSEWHERE;
    it->decoded.tia_write.address = address;
    it->decoded.tia_write.entry = write_of(0, address, 0);
    if (acts_on_repeat(address)) return absolute ? AT_STROBE_ABS : AT_STROBE;
    if (is_drawn(address)) return absolute ? AT_TIA_ABS : AT_TIA;
    return absolute ? ELSEWHERE : address == WSYNC ? AT_SYNC : AT_SOUND;
}

/* The operand is the address itself. */
static Place known_place(Instruction *it) {
    unsigned address = it->operand;
    if (is_ram(address)) {
        it->decoded.address = address & RAM_MASK;
        return it->opcode.mode == ABS ? AT_RAM_ABS : AT_RAM;
    }
    if (!is_cartridge(address)) return is_tia(address) ? place_in_tia(it) : place_in_riot(it);
    it->decoded.constant = it->view->bytes[address & it->view->mask];
    return is_plain_rom(it->cartridge, address, 1) ? AT_ROM : ELSEWHERE;
}

static Place indexed_place(Instruction *it) {
    bool by_x = it->opcode.mode == ABX;
    if (it->operand < 0x100) return by_x ? AT_LOW_ABS_X : AT_LOW_ABS_Y;
    if (!is_cartridge(it->operand)) return ELSEWHERE;
    it->decoded.table.start = it->operand & it->view->mask;
    it->decoded.table.in_page = it->operand;
    it->decoded.table.room = (int)it->cartridge->first_hotspot - (int)(it->operand % BANK_SIZE);
    return by_x ? AT_ROM_X : AT_ROM_Y;
}

/* An instruction with no address may be the body of a loop. */
static Place place_of_loop_or(Instruction *it, Place otherwise) {
    Operation operation = it->opcode.operation;
    BranchBack branch = branch_back(it);
    bool counts = (operation == DEX || operation == DEY) && (branch.operation == BNE || branch.operation == BPL);
    bool divides = operation == SBC && it->operand && branch.operation == BCS;
    if (!counts && !divides) return otherwise;
    it->decoded.loop.subtrahend = it->operand;
    it->decoded.loop.cycles = 2 + branch.cycles;
    return divides ? AT_LOOP_CS : branch.operation == BNE ? AT_LOOP_NE : AT_LOOP_PL;
}

static Place place_of_branch(Instruction *it) {
    unsigned following = it->at + it->length;
    unsigned target = following + (int8_t)it->operand;
    it->decoded.branch.distance = target - it->at;
    it->decoded.branch.ticks = ticks_of(cycles_of_taken_branch(following, target), 1);
    return target / BANK_SIZE == it->at / BANK_SIZE ? AT_NONE : ELSEWHERE;
}

/* Return the place, and fill in the member of `decoded` that goes with it. */
static Place place_of(Instruction *it) {
    it->decoded.address = it->operand;
    switch (it->opcode.mode) {
    case IMP: return place_of_loop_or(it, AT_NONE);
    case IMM: return place_of_loop_or(it, AT_CONSTANT);
    case REL: return place_of_branch(it);
    case ZPX: return AT_LOW_X;
    case ZPY: return AT_LOW_Y;
    case ABX:
    case ABY: return indexed_place(it);
    case IZX: return AT_POINTER_X;
    case IND:
    case IZY:
        it->decoded.address = it->operand & RAM_MASK;
        return is_ram(it->operand) && it->decoded.address != RAM_MASK ? AT_POINTER : ELSEWHERE;
    default:
        if (it->opcode.operation != JMP && it->opcode.operation != JSR) return known_place(it);
        return is_cartridge(it->operand) ? AT_NONE : ELSEWHERE;
    }
}

static Instruction decode(const View *view, const Cartridge *cartridge, unsigned index) {
    Instruction it = {view, cartridge, .at = view->mask < A12 ? index | A12 : index, .handler = PLAINLY};
    if (index > view->mask) return it;
    const uint8_t *bytes = view->bytes + index;
    it.opcode = OPCODES[bytes[0]];
    it.length = length_of(it.opcode.mode);
    if (!is_plain_rom(cartridge, it.at, it.length + 1)) return it;  // so the next one starts there too
    it.operand = bytes[1] | (it.length == 3 ? bytes[2] << 8 : 0);
    it.handler = HANDLER_FOR[it.opcode.operation][place_of(&it)];
    return it;
}

/* The number of the longest sequence that begins here, or else that of this instruction's own handler. */
static int best_handler(const View *view, const uint16_t *handlers, unsigned index) {
    int best = handlers[index];
    size_t first = 0, end = sizeof SEQUENCES / sizeof *SEQUENCES;  // those that match so far
    for (int length = 0; length < LONGEST_SEQUENCE && handlers[index] != PLAINLY; length++) {
        int handler = handlers[index];
        while (first < end && SEQUENCES[first][length] < handler) first++;
        size_t matching = first;
        while (matching < end && SEQUENCES[matching][length] == handler) matching++;
        end = matching;
        if (first == end) break;
        if (SEQUENCES[first][length + 1] == PLAINLY) best = HANDLER_COUNT + first;
        index += length_of(OPCODES[view->bytes[index]].mode);
    }
    return best;
}

void decode_view(View *view, const Cartridge *cartridge) {
    uint16_t handlers[LARGEST_VIEW + 1];
    for (unsigned index = 0; index <= view->mask + 1; index++) {
        Instruction it = decode(view, cartridge, index);
        view->code[index] = it.decoded;
        handlers[index] = it.handler;
    }
    const void *const *addresses = handler_addresses();
    for (unsigned index = 0; index <= view->mask + 1; index++)
        view->code[index].handler = addresses[best_handler(view, handlers, index)];
}

#define AS_NAME(operation, place) #operation "_" #place,
const char *const HANDLER_NAMES[HANDLER_COUNT] = {"PLAINLY", HANDLERS(AS_NAME)};

Handler next_handler(const Machine *m, int *length) {
    Instruction it = decode(m->wiring.view, m->wiring.cartridge, m->cpu.pc & m->wiring.view->mask);
    *length = it.length;
    return is_cartridge(m->cpu.pc) ? it.handler : PLAINLY;
}
