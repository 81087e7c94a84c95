/* Convolution with ReLU, computed only for the patches that the tape has not seen. */
#pragma once
#include "rmsprop.h"

enum { CHUNK = 16 };  // patches multiplied at a time; a multiple of TILE_ROWS that stays in the first cache

typedef uint32_t word __attribute__((aligned(1), may_alias));

/* Two patches are equal if their keys are: the pixels of an image, else the sources of the layer below. */
typedef struct {
    const word *words;
    int per_position, per_row;
} Keys;

INLINE Keys keys_at(const Tape *in, int lane, int step) {
    if (!in->pixels) return (Keys){(const word *)sources_at(in, lane, step), 1, in->width};
    const uint8_t *image = in->pixels + (lane_start(in, lane) + step * positions(in)) * in->channels;
    return (Keys){(const word *)image, in->channels / 4, in->width * in->channels / 4};
}

/* Mark the columns in which a band of rows differs from the band `offset` words before it. */
INLINE void compare_bands(uint32_t *restrict differs, const word *band, long offset, int rows, int per_row, int length) {
    typedef uint32_t words __attribute__((vector_size(4 * WIDTH), aligned(1), may_alias));
    int x = 0;
    for (; length >= WIDTH && x < length; x += WIDTH) {
        int at = min(x, length - WIDTH);  // the last vector overlaps the one before
        words any = {0};
        for (const word *row = band + at; row < band + at + rows * per_row; row += per_row)
            any |= *(const words *)row ^ *(const words *)(row - offset);
        *(words *)(differs + at) = any;
    }
    for (; x < length; x++) {
        differs[x] = 0;
        for (int y = 0; y < rows; y++) differs[x] |= band[y * per_row + x] ^ band[y * per_row + x - offset];
    }
}

INLINE int none(const uint32_t *differs, int length) {
    uint32_t any = 0;
    for (int i = 0; i < length; i++) any |= differs[i];
    return !any;
}

/* Point each patch at its twin one step earlier or one stride to the left, if it has one. List the others. */
static int find_fresh(const Layer *conv, int lane, int step, int32_t *fresh) {
    const Tape *in = &conv->in, *out = &conv->out;
    Keys keys = keys_at(in, lane, step);
    int length = conv->size * keys.per_position, hop = conv->stride * keys.per_position, count = 0;
    uint32_t since_step[keys.per_row], since_left[keys.per_row];
    int32_t *source = sources_at(out, lane, step), slot = step * positions(out);
    for (int y = 0; y < out->height; y++) {
        const word *band = keys.words + y * conv->stride * keys.per_row;
        if (step) compare_bands(since_step, band, in->height * keys.per_row, conv->size, keys.per_row, keys.per_row);
        if (step && none(since_step, keys.per_row)) {
            memcpy(source, source - positions(out), out->width * sizeof *source);
            source += out->width, slot += out->width;
            continue;
        }
        compare_bands(since_left, band + hop, hop, conv->size, keys.per_row, keys.per_row - hop);
        for (int x = 0; x < out->width; x++, source++, slot++)
            if (step && none(since_step + x * hop, length)) *source = source[-positions(out)];
            else if (x && none(since_left + (x - 1) * hop, length)) *source = source[-1];
            else *source = fresh[count++] = slot;
    }
    return count;
}

/* The input slot at the top left corner of an output slot's patch. */
INLINE long corner_of(const Layer *conv, int slot) {
    const Tape *in = &conv->in, *out = &conv->out;
    int x = slot % out->width, row = slot / out->width, y = row % out->height, step = row / out->height;
    return step * positions(in) + (y * in->width + x) * conv->stride;
}

INLINE void gather_sized(const Layer *conv, int lane, int slot, float *restrict patch, int size, int channels) {
    const Tape *in = &conv->in;
    long corner = lane_start(in, lane) + corner_of(conv, slot);
    int row_length = size * channels;
    float unit = conv->pixel_unit;
    if (in->pixels) {
        const uint8_t *row = in->pixels + corner * channels;
        for (int y = 0, pitch = in->width * channels; y < size; y++, row += pitch, patch += row_length) {
            int i = 0;
            for (; i + WIDTH <= row_length; i += WIDTH) VEC(patch + i) = from_bytes(row + i) * unit;
            for (; i < row_length; i++) patch[i] = row[i] * unit;
        }
    } else {
        const float *values = value_at(in, lane, 0);
        const int32_t *sources = in->sources + corner;
        for (int y = 0, pitch = in->width; y < size; y++, sources += pitch)
            for (int x = 0; x < size; x++, patch += channels) copy(patch, values + (long)sources[x] * channels, channels);
    }
}

INLINE void scatter_sized(const Layer *conv, int lane, int slot, const float *patch, int size, int channels) {
    const Tape *in = &conv->in;
    const int32_t *sources = sources_at(in, lane, 0) + corner_of(conv, slot);
    float *grads = grad_at(in, lane, 0);
    for (int y = 0, pitch = in->width; y < size; y++, sources += pitch)
        for (int x = 0; x < size; x++, patch += channels) add(grads + (long)sources[x] * channels, patch, channels);
}

/* With the sizes of the paper's two layers as constants, these short loops unroll. */
#define SIZED(function, conv, ...) \
    if (conv->size == 8 && conv->in.channels == 4) function(conv, __VA_ARGS__, 8, 4); \
    else if (conv->size == 4 && conv->in.channels == 16) function(conv, __VA_ARGS__, 4, 16); \
    else function(conv, __VA_ARGS__, conv->size, conv->in.channels)

static void gather(const Layer *conv, int lane, int slot, float *patch) { SIZED(gather_sized, conv, lane, slot, patch); }
static void scatter(const Layer *conv, int lane, int slot, const float *patch) { SIZED(scatter_sized, conv, lane, slot, patch); }

static int conv_forward(const Layer *conv, int step) {
    const Tape *in = &conv->in, *out = &conv->out;
    int length = conv->size * conv->size * in->channels, channels = out->channels;
    float *patches = allocate(sizeof(float) * (CHUNK * (length + channels) + positions(out)));
    if (!patches) return 0;
    float *sums = patches + CHUNK * length;
    int32_t *fresh = (int32_t *)(sums + CHUNK * channels);

    for (int lane = 0; lane < in->lanes; lane++) {
        int total = find_fresh(conv, lane, step, fresh);
        for (int first = 0; first < total; first += CHUNK) {
            int count = min(CHUNK, total - first);
            for (int i = 0; i < count; i++) {
                gather(conv, lane, fresh[first + i], patches + i * length);
                copy(sums + i * channels, conv->bias, channels);
            }
            matmul(sums, patches, length, 1, conv->weights, count, length, channels);
            for (int i = 0; i < count; i++) {
                float *value = value_at(out, lane, fresh[first + i]), *grad = grad_at(out, lane, fresh[first + i]);
                for (int c = 0; c < channels; c++) value[c] = relu(sums[i * channels + c]), grad[c] = 0;
            }
        }
    }
    free(patches);
    return 1;
}

INLINE void transpose(float *restrict to, const float *restrict from, int rows, int columns) {
    for (int first = 0; first < rows; first += CHUNK)  // a band at a time, so that both sides stay in the cache
        for (int column = 0; column < columns; column++)
            for (int row = first; row < min(first + CHUNK, rows); row++) to[column * rows + row] = from[row * columns + column];
}

/* Pass a slot's gradient through the ReLU. Return whether anything is left of it. */
INLINE int gate(float *restrict deltas, const float *value, const float *grad, int channels) {
    int any = 0;
    for (int c = 0; c < channels; c++) {
        float passed = grad[c];
        deltas[c] = value[c] > 0 ? passed : 0;
        any |= deltas[c] != 0;
    }
    return any;
}

/* List the rows whose factors are not zero. */
INLINE int nonzero_terms(Term *terms, const float *rows, int length, const float *factors, int stride, int count) {
    int used = 0;
    for (int i = 0; i < count; i++) {
        terms[used] = (Term){rows + i * length, factors[i * stride]};
        used += factors[i * stride] != 0;
    }
    return used;
}

/* Write each lane's gradient of the weights and the bias, and add the input's to its tape.
 * The ReLU has zeroed most deltas, so both products go channel by channel, and leave those out. */
static int conv_backward(const Layer *conv, int steps) {
    const Tape *in = &conv->in, *out = &conv->out;
    int length = conv->size * conv->size * in->channels, channels = out->channels;
    float *patches = allocate(sizeof(float) * (CHUNK * (length + channels) + 2 * length * channels));
    Term *terms = allocate(sizeof(Term) * (CHUNK + channels));
    if (!patches || !terms) return free(patches), free(terms), 0;
    float *deltas = patches + CHUNK * length;
    float *filters = deltas + CHUNK * channels, *filter_grads = filters + length * channels;  // [channels][length]
    memset(conv->bias_grads, 0, sizeof(float) * in->lanes * channels);
    if (in->grads) transpose(filters, conv->weights, length, channels);

    for (int lane = 0; lane < in->lanes; lane++) {
        const int32_t *sources = sources_at(out, lane, 0);
        memset(filter_grads, 0, sizeof(float) * length * channels);
        for (int slot = 0, end = steps * positions(out); slot < end;) {
            int32_t fresh[CHUNK], count = 0;
            for (; slot < end && count < CHUNK; slot++) fresh[count] = slot, count += sources[slot] == slot;
            for (int i = 0; i < count; i++) {
                float *delta = deltas + i * channels;
                if (!gate(delta, value_at(out, lane, fresh[i]), grad_at(out, lane, fresh[i]), channels)) continue;
                add(conv->bias_grads + lane * channels, delta, channels);
                gather(conv, lane, fresh[i], patches + i * length);
            }
            for (int c = 0; c < channels; c++) {
                int used = nonzero_terms(terms, patches, length, deltas + c, channels, count);
                if (used) accumulate(filter_grads + c * length, terms, used, length);
            }
            for (int i = 0; in->grads && i < count; i++) {
                int used = nonzero_terms(terms, filters, length, deltas + i * channels, 1, channels);
                if (!used) continue;
                combine(patches, NULL, terms, used, length);
                scatter(conv, lane, fresh[i], patches);
            }
        }
        transpose(conv->weight_grads + (long)lane * length * channels, filter_grads, channels, length);
    }
    free(patches), free(terms);
    return 1;
}

static int conv_update(const Layer *conv, const Rule *rule, const Parameter *weights, const Parameter *bias, int steps) {
    apply_grads(rule, weights, conv->weight_grads, weight_count(conv));
    apply_grads(rule, bias, conv->bias_grads, conv->out.channels);
    return 1;
}
