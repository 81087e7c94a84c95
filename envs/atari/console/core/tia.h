/* The TIA: replay the logged writes, and draw each line when the beam leaves it.
 *
 * A write costs one or two operations on masks, whatever it changes. Pixels are painted once a line, or where a colour
 * changes within it. The including file defines `any`, `where_set` and `select_by_bit` for its instruction set.
 */
#include "machine.h"

enum { CHUNK = sizeof(Mask), CHUNKS = WIDTH / CHUNK };

/* A shape is a table from which the mask at any position is one load, which starts WIDTH - position bytes in. */
typedef uint8_t Shape[WIDTH + CHUNK];

static Mask FROM[WIDTH + 1];            // the pixels from x on
static Shape PLAYER_SHAPES[2][8];       // by whether the first copy is hidden, and by NUSIZ
static Shape MISSILE_SHAPES[4][8];      // by size, and by NUSIZ; the ball has the shapes of single missiles
static uint8_t GRAPHICS_BITS[2][8][2 * CHUNK];  // the bit of GRP that each pixel shows, by reflection and by NUSIZ
static Mask PLAYFIELD[2][5][16];        // by reflection, for each value of each of its five nibbles

static const uint8_t SECOND_COPY[8] = {0, 16, 32, 16, 64, 0, 32, 0}, THIRD_COPY[8] = {0, 0, 0, 32, 0, 0, 64, 0};
static const uint8_t PLAYER_SCALE[8] = {1, 1, 1, 1, 1, 2, 1, 4};

ALWAYS_INLINE Mask load(const void *bytes) {
    Mask mask;
    memcpy(&mask, bytes, sizeof mask);
    return mask;
}

ALWAYS_INLINE Mask every_byte(uint8_t byte) {
    typedef uint8_t Bytes __attribute__((vector_size(sizeof(Mask))));
    return (Mask)((Bytes){0} + byte);
}

static void set_pixel(Mask *mask, int x) { ((uint8_t *)mask)[x % CHUNK] |= 1 << x / CHUNK; }

static void add_copies(Shape shape, int nusiz, int first, int width, bool first_hidden) {
    int starts[] = {first_hidden ? -1 : 0, SECOND_COPY[nusiz] ?: -1, THIRD_COPY[nusiz] ?: -1};
    for (int copy = 0; copy < 3; copy++)
        for (int at = 0; at < WIDTH + CHUNK && starts[copy] >= 0; at++)
            for (int chunk = 0; chunk < CHUNKS; chunk++)
                if ((unsigned)((at + chunk * CHUNK) % WIDTH - starts[copy] - first) < (unsigned)width)
                    shape[at] |= 1 << chunk;
}

static void prepare_playfield(void) {
    for (int dot = 0; dot < 20; dot++) {
        // From the left: PF0's upper nibble upwards, PF1 downwards, PF2 upwards.
        int bit = dot >= 4 && dot < 12 ? 15 - dot : dot;
        for (int nibble = 0; nibble < 16; nibble++)
            for (int pixel = 4 * dot; pixel < 4 * dot + 4 && nibble >> bit % 4 & 1; pixel++)
                for (int reflected = 0; reflected < 2; reflected++) {
                    set_pixel(&PLAYFIELD[reflected][bit / 4][nibble], pixel);
                    set_pixel(&PLAYFIELD[reflected][bit / 4][nibble], reflected ? WIDTH - 1 - pixel : WIDTH / 2 + pixel);
                }
    }
}

static void prepare(void) {
    for (int first = 0; first < WIDTH; first++)
        for (int x = first; x < WIDTH; x++) set_pixel(&FROM[first], x);
    for (int nusiz = 0; nusiz < 8; nusiz++) {
        int scale = PLAYER_SCALE[nusiz], late = scale > 1;  // wide players start one pixel late
        for (int hidden = 0; hidden < 2; hidden++) add_copies(PLAYER_SHAPES[hidden][nusiz], nusiz, late, 8 * scale, hidden);
        for (int size = 0; size < 4; size++) add_copies(MISSILE_SHAPES[size][nusiz], nusiz, 0, 1 << size, false);
        for (int at = 0; at < 2 * CHUNK; at++) {
            int dot = (at + CHUNK - late) / scale % 8;
            GRAPHICS_BITS[0][nusiz][at] = 0x80 >> dot;
            GRAPHICS_BITS[1][nusiz][at] = 1 << dot;
        }
    }
    prepare_playfield();
}

ALWAYS_INLINE uint8_t graphics_of(const Tia *tia, int player) {
    return tia->registers[VDELP0 + player] & 1 ? tia->old_graphics[player] : tia->registers[GRP0 + player];
}

static bool any_movable_enabled(const Tia *tia) {
    return graphics_of(tia, 0) || graphics_of(tia, 1) || any(tia->next[M0] | tia->next[M1] | tia->next[BL]);
}

/* ---- Drawing ---- */

ALWAYS_INLINE void latch_collisions(Tia *tia, Mask range) {
    const Mask *at = tia->line;
    Mask seen = at[0], twice = {0};
    for (int object = 1; object < OBJECTS; object++) {
        twice |= seen & at[object];
        seen |= at[object];
    }
    if (likely(!any(twice & range))) return;
    // The pairs of bits 6 and 7 of CXM0P, CXM1P, CXP0FB, CXP1FB, CXM0FB, CXM1FB, CXBLPF and CXPPMM.
    static const int8_t PAIRS[16][2] = {{M0, P0}, {M0, P1}, {M1, P1}, {M1, P0}, {P0, BL}, {P0, PF}, {P1, BL}, {P1, PF},
                                        {M0, BL}, {M0, PF}, {M1, BL}, {M1, PF}, {-1, -1}, {BL, PF}, {M0, M1}, {P0, P1}};
    unsigned found = 0;
#pragma GCC unroll 16
    for (int bit = 0; bit < 16; bit++)
        if (PAIRS[bit][0] >= 0) found |= any(at[PAIRS[bit][0]] & at[PAIRS[bit][1]] & range) << bit;
    tia->collisions |= found;
}

/* Paint the present row up to pixel `end`. With `whole`, that is all of it. */
ALWAYS_INLINE void paint(Tia *tia, int end, bool whole) {
    const uint8_t *registers = tia->registers;
    const Mask *at = tia->line;
    Mask range = whole ? ~(Mask){0} : FROM[tia->painted] & ~FROM[end];
    Mask first = at[P0] | at[M0], second = at[P1] | at[M1], field = at[PF] | at[BL];
    if (unlikely(registers[CTRLPF] & 6)) {
        bool priority = registers[CTRLPF] & 4, score = registers[CTRLPF] & 2;
        if (priority) {
            first &= ~field;
            second &= ~field;
        }
        // In score mode the playfield takes the players' colours. ALE: with priority, only while nothing else is on.
        if (score && !(priority && any_movable_enabled(tia))) {
            Mask right = FROM[WIDTH / 2];
            first |= at[PF] & ~right;
            second |= at[PF] & right;
        }
    }
    Mask lit = registers[VBLANK] & 2 ? (Mask){0} : tia->blank_this_line ? FROM[8] : FROM[0];
    if (!(registers[VBLANK] & 2)) latch_collisions(tia, range);

    Mask colours[4] = {every_byte(registers[COLUBK]), every_byte(registers[COLUPF]), every_byte(registers[COLUP1]),
                       every_byte(registers[COLUP0])};
    Mask *row = (Mask *)tia->screens[tia->current][tia->row], differences = {0};
    bool all_lit = !(registers[VBLANK] & 2);
#pragma GCC unroll 5
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        Mask pixels = select_by_bit(field, chunk, colours[1], colours[0]);
        pixels = select_by_bit(second, chunk, colours[2], pixels);
        pixels = select_by_bit(first, chunk, colours[3], pixels);
        if (chunk == 0 || !all_lit) pixels = select_by_bit(lit, chunk, pixels, (Mask){0});
        if (!whole) pixels = select_by_bit(range, chunk, pixels, row[chunk]);
        differences |= pixels ^ row[chunk];
        row[chunk] = pixels;
    }
    tia->changed[tia->row] |= any(differences);
    tia->painted = end;
}

static __attribute__((noinline)) void paint_part(Tia *restrict tia, int end) { paint(tia, end, false); }

/* Call it before a change that painting cannot see in the masks. */
ALWAYS_INLINE void paint_to_beam(Tia *tia) {
    if (unlikely(tia->beam > tia->painted)) paint_part(tia, tia->beam);
}

ALWAYS_INLINE void repeat_row_above(Tia *tia) {
    Mask *row = (Mask *)tia->screens[tia->current][tia->row], differences = {0};
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        differences |= row[chunk - CHUNKS] ^ row[chunk];
        row[chunk] = row[chunk - CHUNKS];
    }
    tia->changed[tia->row] |= any(differences);
}

/* ---- The objects' masks ---- */

ALWAYS_INLINE void place(Tia *tia, int object, Mask mask) {
    tia->next[object] = mask;
    tia->line[object] ^= (tia->line[object] ^ mask) & FROM[tia->beam];
}

ALWAYS_INLINE void place_player(Tia *tia, int player) {
    const uint8_t *registers = tia->registers;
    int nusiz = registers[NUSIZ0 + player] & 7, position = tia->position[player];
    Mask bits = load(GRAPHICS_BITS[registers[REFP0 + player] >> 3 & 1][nusiz] + CHUNK - position % CHUNK);
    Mask shape = load(PLAYER_SHAPES[tia->first_copy_hidden[player]][nusiz] + WIDTH - position);
    place(tia, player, shape & where_set(bits & every_byte(graphics_of(tia, player))));
}

ALWAYS_INLINE void place_missile(Tia *tia, int missile) {
    const uint8_t *registers = tia->registers;
    int nusiz = registers[NUSIZ0 + missile];
    bool enabled = registers[ENAM0 + missile] & ~registers[RESMP0 + missile] & 2;
    Mask shape = load(MISSILE_SHAPES[nusiz >> 4 & 3][nusiz & 7] + WIDTH - tia->position[M0 + missile]);
    place(tia, M0 + missile, shape & every_byte(-enabled));
}

ALWAYS_INLINE void place_ball(Tia *tia) {
    const uint8_t *registers = tia->registers;
    bool enabled = (registers[VDELBL] & 1 ? tia->old_ball : registers[ENABL]) & 2;
    place(tia, BL, load(MISSILE_SHAPES[registers[CTRLPF] >> 4 & 3][0] + WIDTH - tia->position[BL]) & every_byte(-enabled));
}

ALWAYS_INLINE void place_playfield(Tia *tia) {
    const uint8_t *pf = tia->registers + PF0;
    const Mask(*nibbles)[16] = PLAYFIELD[tia->reflected];
    place(tia, PF, nibbles[0][pf[0] >> 4] | nibbles[1][pf[1] & 15] | nibbles[2][pf[1] >> 4] | nibbles[3][pf[2] & 15] |
                       nibbles[4][pf[2] >> 4]);
}

ALWAYS_INLINE void place_movable(Tia *tia, int object) {
    if (object <= P1) place_player(tia, object);
    else if (object <= M1) place_missile(tia, object - M0);
    else place_ball(tia);
}

/* ---- The beam ---- */

/* Hidden copies show again on a new line, and a late change of the playfield's reflection takes effect. */
static __attribute__((noinline)) void settle(Tia *tia) {
    tia->first_copy_hidden[0] = tia->first_copy_hidden[1] = false;
    tia->reflected = tia->registers[CTRLPF] & 1;
    place_player(tia, 0);
    place_player(tia, 1);
    place_playfield(tia);
    tia->unsettled = false;
}

/* Finish the present row, and every further one that ends by `clock`. */
static __attribute__((noinline)) void finish_rows(Tia *restrict tia, int clock) {
    bool repeats = false;
    do {
        if (repeats) repeat_row_above(tia);
        else if (tia->painted) paint_part(tia, WIDTH);
        else paint(tia, WIDTH, true);
        // A row that nothing changed within is like the next one, and has latched the same collisions.
        repeats = !(tia->beam || tia->unsettled || tia->blank_this_line || tia->blank_next_line);
#pragma GCC unroll 6
        for (int object = 0; object < OBJECTS; object++) tia->line[object] = tia->next[object];
        tia->beam = tia->painted = 0;
        tia->blank_this_line = tia->blank_next_line;
        tia->blank_next_line = false;
        if (unlikely(tia->unsettled)) settle(tia);
        tia->row_start = ++tia->row < HEIGHT ? tia->row_start + CLOCKS_PER_LINE : INT32_MAX / 2;
    } while (clock - tia->row_start >= WIDTH);
}

/* ALE: nothing happens above or below the screen, so there no collision latches and no line ends. */
ALWAYS_INLINE void advance(Tia *tia, int clock) {
    if (clock - tia->row_start >= WIDTH) finish_rows(tia, clock);
    int x = clock - tia->row_start;
    tia->beam = x > tia->beam ? x : tia->beam;
}

ALWAYS_INLINE void draw_until(Tia *tia, int clock) {
    advance(tia, clock);
    paint_to_beam(tia);
}

/* ---- The registers ---- */

/* ALE: where a reset lands at these moments after an HMOVE. */
static const struct {
    uint8_t object, cycles_since_hmove, cycle, position;
} AFTER_HMOVE[] = {{M0, 20, 23, 8}, {M1, 3, 6, 3}, {BL, 3, 6, 3}, {BL, 6, 9, 5}, {BL, 7, 10, 6}, {BL, 18, 23, 10}};

static void reset_position(Tia *tia, int object, uint32_t cycle) {
    int x = cycle % CYCLES_PER_LINE * CLOCKS_PER_CYCLE - BLANK_CLOCKS, is_player = object <= P1;
    int position = x < 0 ? 2 + is_player : (x + 4 + is_player) % WIDTH;
    for (size_t i = 0; !is_player && i < sizeof AFTER_HMOVE / sizeof *AFTER_HMOVE; i++)
        if (AFTER_HMOVE[i].object == object && AFTER_HMOVE[i].cycles_since_hmove == cycle - tia->hmove_cycle &&
            AFTER_HMOVE[i].cycle == cycle % CYCLES_PER_LINE)
            position = AFTER_HMOVE[i].position;

    if (is_player) {
        // The first copy stays away for this line, unless the reset lands on the first four pixels of an old copy.
        // If it lands further into one, that copy is drawn for a little longer.
        int nusiz = tia->registers[NUSIZ0 + object] & 7, into = (position - tia->position[object] + WIDTH) % WIDTH;
        if (THIRD_COPY[nusiz] && into >= THIRD_COPY[nusiz]) into -= THIRD_COPY[nusiz];
        else if (into >= SECOND_COPY[nusiz]) into -= SECOND_COPY[nusiz];
        bool draws_on = into >= 4 && into < 4 + 8 * PLAYER_SCALE[nusiz];
        if (draws_on) advance(tia, cycle * CLOCKS_PER_CYCLE + 11);
        bool ends_row = !draws_on && tia->row && (int)cycle * CLOCKS_PER_CYCLE == tia->row_start - BLANK_CLOCKS;  // ALE
        tia->first_copy_hidden[object] = into >= 4 && !ends_row;
        tia->unsettled = true;
    }
    tia->position[object] = position;
    place_movable(tia, object);
}

/* ALE: HMOVE moves every object at once, by an amount that depends on when in the line it comes. */
ALWAYS_INLINE void move_objects(Tia *tia, uint32_t cycle) {
    int in_line = cycle % CYCLES_PER_LINE, quarter = (3 * in_line + 1) / 4;
    bool early = in_line <= 20, last = in_line == CYCLES_PER_LINE - 1;
    tia->hmove_cycle = cycle;
    if (tia->hmove_blanks && (early || last)) *(tia->beam >= 8 ? &tia->blank_next_line : &tia->blank_this_line) = true;
    const uint8_t *motions = tia->registers + HMP0;
    bool still = (motions[P0] | motions[P1] | motions[M0] | motions[M1] | motions[BL]) < 16 && quarter <= 9;
    if (still && !tia->unsettled) return;
#pragma GCC unroll 5
    for (int object = 0; object < MOVABLE; object++) {
        int pulses = motions[object] >> 4 ^ 8, shift = 8 - pulses;
        if (early) shift = shift > quarter - 9 ? shift : quarter - 9;
        else if (!last) shift = 55 - quarter - pulses < 0 ? 55 - quarter - pulses : 0;
        bool hidden = object <= P1 && tia->first_copy_hidden[object];
        if (!shift && !hidden) continue;
        if (hidden) tia->first_copy_hidden[object] = false;
        int position = tia->position[object] + shift;
        tia->position[object] = position + (position < 0 ? WIDTH : position >= WIDTH ? -WIDTH : 0);
        place_movable(tia, object);
    }
}

static void centre_missile(Tia *tia, int missile) {
    int middle = 4 * PLAYER_SCALE[tia->registers[NUSIZ0 + missile] & 7];
    tia->position[M0 + missile] = (tia->position[missile] + middle) % WIDTH;
}

/* Move the beam to where a write takes effect. With priority and score both set, any object can change the colours. */
ALWAYS_INLINE void reach(Tia *tia, int clock) {
    advance(tia, clock);
    if (unlikely((tia->registers[CTRLPF] & 6) == 6)) paint_to_beam(tia);
}

/* A write to one player's graphics also moves the other's, and for player 1 the ball's, into vertical delay. */
ALWAYS_INLINE void write_graphics(Tia *tia, int player, uint8_t value, int clock) {
    uint8_t *registers = tia->registers;
    int other = !player;
    bool own_changes = registers[GRP0 + player] != value && !(registers[VDELP0 + player] & 1);
    bool other_changes = tia->old_graphics[other] != registers[GRP0 + other] && registers[VDELP0 + other] & 1;
    bool ball_changes = player == 1 && tia->old_ball != registers[ENABL] && registers[VDELBL] & 1;
    if (own_changes | other_changes | ball_changes) reach(tia, clock);
    registers[GRP0 + player] = value;
    tia->old_graphics[other] = registers[GRP0 + other];
    if (player == 1) tia->old_ball = registers[ENABL];
    if (own_changes) place_player(tia, player);
    if (other_changes) place_player(tia, other);
    if (ball_changes) place_ball(tia);
}

/* ALE: some writes act a few clocks late, and those to the playfield at a multiple of four. */
static void replay(Tia *restrict tia, const Write *write, const Write *end) {
    uint8_t *registers = tia->registers;
    for (; write < end; write++) {
        int address = write->address, clock = write->cycle * CLOCKS_PER_CYCLE;
        uint8_t value = write->value;
        switch (address) {
        case COLUP0: case COLUP1: case COLUPF: case COLUBK:
            draw_until(tia, clock);
            registers[address] = value & 0xFE;
            break;
        case VBLANK:
            draw_until(tia, clock + 1);
            registers[VBLANK] = value;
            break;
        case CTRLPF:
            if (registers[CTRLPF] == value && !tia->unsettled) break;
            reach(tia, clock);
            if ((registers[CTRLPF] ^ value) & 6) paint_to_beam(tia);
            registers[CTRLPF] = value;
            if (clock % CLOCKS_PER_LINE < BLANK_CLOCKS + 79) tia->reflected = value & 1;
            tia->unsettled |= tia->reflected != (value & 1);
            place_playfield(tia);
            place_ball(tia);
            break;
        case PF0: case PF1: case PF2:
            advance(tia, (clock + 5) & ~3);
            registers[address] = value;
            place_playfield(tia);
            break;
        case GRP0: write_graphics(tia, 0, value, clock + 1); break;
        case GRP1: write_graphics(tia, 1, value, clock + 1); break;
        case NUSIZ0: case NUSIZ1:
            if (registers[address] == value && !tia->unsettled) break;
            reach(tia, clock + 8);
            registers[address] = value;
            tia->first_copy_hidden[address - NUSIZ0] = false;
            place_player(tia, address - NUSIZ0);
            place_missile(tia, address - NUSIZ0);
            break;
        case REFP0: case REFP1: case VDELP0: case VDELP1:
            reach(tia, address <= REFP1 ? clock + 1 : clock);
            registers[address] = value;
            place_player(tia, address == REFP1 || address == VDELP1);
            break;
        case RESMP0: case RESMP1:
            if (registers[address] & ~value & 2) centre_missile(tia, address - RESMP0);
            // fall through
        case ENAM0: case ENAM1:
            if (!((registers[address] ^ value) & 2)) break;
            reach(tia, clock);
            registers[address] = value;
            place_missile(tia, address == ENAM1 || address == RESMP1);
            break;
        case ENABL: case VDELBL:
            value &= address == ENABL ? 2 : 1;
            if (registers[address] == value) break;
            reach(tia, clock);
            registers[address] = value;
            place_ball(tia);
            break;
        case RESP0: case RESP1: case RESM0: case RESM1: case RESBL:
            reach(tia, address == RESM0 || address == RESM1 ? clock + 8 : clock);
            reset_position(tia, address - RESP0, write->cycle);
            break;
        case HMOVE:
            advance(tia, clock);
            move_objects(tia, write->cycle);
            break;
        case HMCLR: memset(registers + HMP0, 0, MOVABLE); break;
        case CXCLR:
            draw_until(tia, clock);
            tia->collisions = 0;
            break;
        default: registers[address] = value;
        }
    }
}
