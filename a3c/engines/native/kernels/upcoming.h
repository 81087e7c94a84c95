/* Memory that will be read soon. A loop that is busy with arithmetic asks for a little at a time, which hides the wait.
 */
#pragma once
#include "vector.h"

/* What is left of one row, and then a row for each bit of `rows`. */
typedef struct {
    const char *line, *end_of_row;
    const float *matrix;
    uint64_t rows;
    long pitch, width;
} Upcoming;

INLINE void prefetch_next(Upcoming *upcoming) {
    if (upcoming->line >= upcoming->end_of_row) {
        if (!upcoming->rows) return;
        const float *row = upcoming->matrix + __builtin_ctzll(upcoming->rows) * upcoming->pitch;
        upcoming->line = (const char *)row;
        upcoming->end_of_row = (const char *)(row + upcoming->width);
        upcoming->rows &= upcoming->rows - 1;
    }
    for (int i = 0; i < 4; i++) __builtin_prefetch(upcoming->line + 64 * i, 0, 2);
    upcoming->line += 4 * 64;
}
