/* Observations of bytes go on the tape as each pixel's distance from the background, where there is one. */
#pragma once
#include "vector.h"

INLINE uint8_t distance(uint8_t a, uint8_t b) { return (a > b ? a : b) - (a < b ? a : b); }

INLINE const uint8_t *image_at(const Images *images, int t, int lane) {
    return images->images + ((long)t * images->lanes + lane) * images->bytes;
}

INLINE uint8_t *pixels_at(const Images *images, int t, int lane) {
    return images->pixels + ((long)lane * images->steps + images->first + t) * images->bytes;
}

static int write_pixels(const Images *images) {
    long bytes = images->bytes;
    for (int t = 0; t < images->count; t++)
        for (int lane = 0; lane < images->lanes; lane++) {
            const uint8_t *image = image_at(images, t, lane), *background = images->background;
            uint8_t *pixels = pixels_at(images, t, lane);
            if (background)
                for (long i = 0; i < bytes; i++) pixels[i] = distance(image[i], background[i]);
            else
                memmove(pixels, image, bytes);
        }
    return 1;
}

static int holds_pixels(const Images *images) {
    long bytes = images->bytes;
    for (int t = 0; t < images->count; t++)
        for (int lane = 0; lane < images->lanes; lane++) {
            const uint8_t *image = image_at(images, t, lane), *background = images->background;
            const uint8_t *pixels = pixels_at(images, t, lane);
            uint8_t differs = 0;
            if (background)
                for (long i = 0; i < bytes; i++) differs |= pixels[i] ^ distance(image[i], background[i]);
            else
                differs = memcmp(pixels, image, bytes) != 0;
            if (differs) return 0;
        }
    return 1;
}
