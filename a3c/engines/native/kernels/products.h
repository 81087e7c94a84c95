/* Matrix products that skip zeros. Their sides are padded to a multiple of GRAIN. The padding of a row must be zeros,
 * while spare rows may be anything.
 *
 * A tile of the result stays in registers, and takes only the terms that are not zero in all of its rows. So it has as
 * few rows as will still fill the registers: half of a ReLU's outputs are zero, and neighbouring patches are alike.
 */
#pragma once
#include "upcoming.h"

enum {
    GRAIN = 16,
    // The widest vectors come with twice the registers, but load at half the rate, so their tiles keep two rows.
    IS_WIDEST = WIDTH == GRAIN,
    MOST_VECTORS = IS_WIDEST ? 9 : 12,  // in a row of a tile
};

/* Rows that are a power of two apart would compete for a few sets of the cache. */
INLINE long pitch_for(long side) { return round_up(side + GRAIN, 2 * GRAIN) - GRAIN; }

INLINE int tile_rows(long columns) {
    if (IS_WIDEST) return columns <= 4 * WIDTH ? 4 : 2;
    return columns <= 2 * WIDTH ? 4 : columns <= 6 * WIDTH ? 2 : 1;
}

/* Split what is left evenly, since a narrow tile waits for its loads. */
INLINE int tile_vectors(long columns) {
    unsigned vectors = columns / WIDTH;
    unsigned tiles = round_up(vectors, MOST_VECTORS) / MOST_VECTORS;
    return (vectors + tiles - 1) / tiles;
}

/* A matrix too narrow for a tile is packed with this many rows zipped into one, and so are the tile's sums. */
INLINE int zipped_rows(long columns) { return IS_WIDEST && columns <= 2 * WIDTH ? 4 * WIDTH / columns : 1; }

INLINE long packed_pitch(long columns) { return columns > 4 * WIDTH ? pitch_for(columns) : columns; }

/* c = a b, or c += a b, over the terms that have a bit in `live`. */
typedef struct {
    float *c;
    const float *a, *b;
    const uint64_t *live;
    long c_pitch, a_row, a_term, b_pitch, words;
    int adding;
} Tile;

INLINE vec sums_of_pairs(vec low, vec high) {
    float pairs[2 * WIDTH], sums[WIDTH];
    VEC(pairs) = low;
    VEC(pairs + WIDTH) = high;
#pragma GCC unroll 1
    for (int i = 0; i < WIDTH; i++) sums[i] = pairs[2 * i] + pairs[2 * i + 1];
    return VEC(sums);
}

INLINE void multiply_tile_as(const Tile *tile, int rows, int vectors, int zipped) {
    vec sums[4][MOST_VECTORS] = {{{0}}};
    const float *a[4];
    for (int r = 0; r < rows; r++) a[r] = opaque(tile->a + r * tile->a_row);
    for (long word = 0; word < tile->words; word++)
        for (uint64_t live = tile->live[word]; live; live &= live - 1) {
            long term = 64 * word + (unsigned)__builtin_ctzll(live);
            const float *b = opaque(tile->b + term * tile->b_pitch);
            vec factors[4];
            for (int r = 0; r < rows; r++)
                factors[r] = zipped > 1 ? repeated(a[r] + term, zipped) : splat(a[r][term * tile->a_term]);
#pragma GCC unroll 12
            for (int v = 0; v < vectors; v++) {
                vec weights = VEC(b + v * WIDTH);
                if (rows > 1) weights = in_register(weights);
#pragma GCC unroll 4
                for (int r = 0; r < rows; r++) sums[r][v] += factors[r] * weights;
            }
        }
    float *c = tile->c;
    long c_pitch = tile->c_pitch;
    int adding = tile->adding;
#pragma GCC unroll 4
    for (int r = 0; r < rows; r++) {
        if (zipped >= 2) sums[r][0] = sums_of_pairs(sums[r][0], sums[r][1]);
        if (zipped >= 2) sums[r][1] = sums_of_pairs(sums[r][2], sums[r][3]);
        if (zipped == 4) sums[r][0] = sums_of_pairs(sums[r][0], sums[r][1]);
#pragma GCC unroll 12
        for (int v = 0; v < vectors / zipped; v++) {
            if (adding) sums[r][v] += VEC(c + r * c_pitch + v * WIDTH);
            VEC(c + r * c_pitch + v * WIDTH) = sums[r][v];
        }
    }
}

/* Only constant sizes keep the sums in registers. These are all that a multiple of GRAIN is split into. */
INLINE void multiply_tile(const Tile *tile, int rows, int vectors, int zipped) {
#define TILE(ROWS, VECTORS) \
    if (rows == ROWS && vectors == VECTORS) return multiply_tile_as(tile, ROWS, VECTORS, 1)
    if (IS_WIDEST) {
        if (zipped == 4) return multiply_tile_as(tile, 4, 4, 4);
        if (zipped == 2) return multiply_tile_as(tile, 4, 4, 2);
        TILE(2, 8);
        TILE(2, 9);
        TILE(4, 4);
        TILE(4, 1);
        TILE(4, 2);
        TILE(4, 3);
        TILE(2, 5);
        TILE(2, 6);
        TILE(2, 7);
    } else {
        TILE(4, 2);
        TILE(2, 4);
        TILE(2, 6);
        TILE(1, 7);
        TILE(1, 8);
        TILE(1, 9);
        TILE(1, 10);
        TILE(1, 11);
        TILE(1, 12);
    }
#undef TILE
}

/* A bit for each column in which one of some rows is not zero. Of columns that are zipped, only the first has one. */
INLINE uint64_t live_columns(const float *from, long pitch, int rows, long columns, int zipped) {
    uint64_t live = 0;
    for (long at = 0; at < columns; at += WIDTH) {
        ivec any = IVEC(from + at);
        if (rows >= 2) any |= IVEC(from + at + pitch);
        if (rows == 4) any |= IVEC(from + at + 2 * pitch) | IVEC(from + at + 3 * pitch);
        live |= (uint64_t)nonzero_words(any) << at;
    }
    if (zipped >= 2) live = (live | live >> 1) & 0x5555555555555555;
    if (zipped == 4) live = (live | live >> 2) & 0x1111111111111111;
    return live;
}

enum { BLOCK_ROWS = 32, BLOCK_WORDS = 16, BLOCK_FACTORS = 64 };

/* `block` has the whole of these rows, and the tiles of one column share its part of `b` in the first-level cache. */
static void multiply_rows(Tile block, long rows, long depth, long columns) {
    int zipped = zipped_rows(columns);
    int height = tile_rows(columns);
    uint64_t live[BLOCK_ROWS][BLOCK_WORDS];
    block.a_term = 1;
    block.words = round_up(depth, 64) / 64;
    for (long row = 0; row < rows; row += height)
        for (long at = 0; at < depth; at += 64) {
            const float *from = block.a + row * block.a_row + at;
            live[row][at / 64] = live_columns(from, block.a_row, height, min(64, depth - at), zipped);
        }
    for (long column = 0; column < columns;) {
        int vectors = tile_vectors(columns - column);
        for (long row = 0; row < rows; row += height) {
            Tile tile = block;
            tile.c += row * block.c_pitch + column;
            tile.a += row * block.a_row;
            tile.b += column;
            tile.live = live[row];
            multiply_tile(&tile, height, vectors, zipped);
        }
        column += vectors * WIDTH;
    }
}

/* c[rows][columns] = operand[rows][depth] packed[depth][columns] */
static void multiply(float *c, long c_pitch, const float *operand, long pitch, const float *packed, long rows,
                     long depth, long columns) {
    Tile block = {.c_pitch = c_pitch, .a_row = pitch, .b_pitch = packed_pitch(columns)};
    long terms = tile_rows(columns) == 1 ? 64 : 64 * BLOCK_WORDS;  // single rows need `packed` in the first-level cache
    for (long term = 0; term < depth; term += terms)
        for (long row = 0; row < rows; row += BLOCK_ROWS) {
            block.c = c + row * c_pitch;
            block.a = operand + row * pitch + term;
            block.b = packed + term * block.b_pitch;
            block.adding = term > 0;
            multiply_rows(block, min(BLOCK_ROWS, rows - row), min(terms, depth - term), columns);
        }
}

/* c[count][columns] = the transpose of factors[rows][count] times operand[rows][columns], or add that to c. */
typedef struct {
    float *c;
    const float *factors, *operand;
    long c_pitch, pitch, rows, count, columns;
    int adding;
} Transposed;

/* The part of the product from up to BLOCK_ROWS rows, and up to BLOCK_FACTORS of each. */
static void multiply_part(Transposed p, long row, long first, Upcoming *upcoming) {
    const float *factors = p.factors + row * p.count + first;
    long count = min(BLOCK_FACTORS, p.count - first);
    uint32_t live_rows[BLOCK_FACTORS];
    for (long at = 0; at < count; at += WIDTH) {
        ivec bits = {0};
        for (long i = 0; i < min(BLOCK_ROWS, p.rows - row); i++)
            bits |= (VEC(factors + i * p.count + at) != 0) & (int32_t)(1u << i);
        IVEC(live_rows + at) = bits;
    }

    int height = tile_rows(p.columns);
    uint64_t live;
    Tile tile = {.live = &live, .words = 1, .c_pitch = p.c_pitch, .a_row = 1, .a_term = p.count, .b_pitch = p.pitch};
    tile.adding = p.adding || row > 0;
    for (long column = 0; column < p.columns;) {
        int vectors = tile_vectors(p.columns - column);
        tile.b = p.operand + row * p.pitch + column;
        for (long i = 0; i < count; i += height) {
            live = live_rows[i] | live_rows[i + height - 1];
            if (height == 4) live |= live_rows[i + 1] | live_rows[i + 2];
            tile.c = p.c + (first + i) * p.c_pitch + column;
            tile.a = factors + i;
            prefetch_next(upcoming);
            if (live || !tile.adding) multiply_tile(&tile, height, vectors, 1);
        }
        column += vectors * WIDTH;
    }
}

static void multiply_transposed(Transposed p, Upcoming *upcoming) {
    for (long first = 0; first < p.count; first += BLOCK_FACTORS)
        for (long row = 0; row < p.rows; row += BLOCK_ROWS) multiply_part(p, row, first, upcoming);
}
