/* Atari preprocessing from palette indices, redoing only the rows that changed. frames.py holds the NumPy twins. */
#include "arguments.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "a pixel's four frames are shifted as one little-endian word"
#endif

enum { SIZE = 84, STACK = 4, COLOURS = 256, WIDTH = 160, UNIT = 2 * SIZE };

/* Copy `screen` over `kept` and flag the rows that differ. Return whether every new pixel has a known colour. */
static int absorb(const uint8_t *screen, uint8_t *kept, uint8_t *dirty, const uint8_t *known, int height) {
    int all_known = 1;
    for (int y = 0; y < height; y++, screen += WIDTH, kept += WIDTH) {
        if (memcmp(screen, kept, WIDTH) == 0) continue;
        for (int x = 0; x < WIDTH; x += 8)
            if (memcmp(screen + x, kept + x, 8) != 0)
                for (int i = x; i < x + 8; i++) all_known &= known[screen[i]];
        memcpy(kept, screen, WIDTH);
        dirty[y] = 1;
    }
    return all_known;
}

/* The centre of output pixel `index` on an axis of `length` input pixels, in 1/UNIT of a pixel: exact. */
static inline int centre(int index, int length) { return (2 * index + 1) * length - SIZE; }

/* Drop the stack's oldest frame and append resize(grey(max(first, last))). */
static void push(const uint8_t *first, const uint8_t *last, const uint8_t *grey, uint8_t *dirty, uint8_t *stack,
                 int height) {
    for (int i = 0; i < SIZE * SIZE; i++) {
        uint32_t frames;
        memcpy(&frames, stack + STACK * i, STACK);
        frames = frames >> 8 | (frames & 0xff000000);  // the newest frame stays, so clean rows are done
        memcpy(stack + STACK * i, &frames, STACK);
    }
    for (int y = 0; y < SIZE; y++) {
        int top = centre(y, height) / UNIT, down = centre(y, height) % UNIT;
        if (!(dirty[top] | dirty[top + 1])) continue;
        const uint8_t *a = first + top * WIDTH, *b = last + top * WIDTH;
        uint16_t blended[WIDTH];
        for (int x = 0; x < WIDTH; x++)
            blended[x] =
                (UNIT - down) * grey[a[x] * COLOURS + b[x]] + down * grey[a[x + WIDTH] * COLOURS + b[x + WIDTH]];
#pragma GCC unroll 84
        for (int x = 0; x < SIZE; x++) {
            int left = centre(x, WIDTH) / UNIT, across = centre(x, WIDTH) % UNIT;
            unsigned sum = (UNIT - across) * blended[left] + across * blended[left + 1];
            stack[STACK * (y * SIZE + x) + STACK - 1] = (sum + UNIT * UNIT / 2) / (UNIT * UNIT);
        }
    }
    memset(dirty, 0, height);
}

static Arguments arguments_of(PyObject *keywords) {
    return (Arguments){keywords, .size = {['w'] = WIDTH, ['c'] = COLOURS, ['s'] = SIZE, ['f'] = STACK}};
}

static PyObject *call_absorb(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = arguments_of(keywords);
    const uint8_t *screen = read_array(&arguments, "screen", "b[h,w]");
    uint8_t *kept = read_array(&arguments, "kept", "B[h,w]");
    uint8_t *dirty = read_array(&arguments, "dirty", "B[h]");
    const uint8_t *known = read_array(&arguments, "known", "b[c]");
    PyObject *all_known = NULL;
    if (all_read(&arguments, positional))
        all_known = PyBool_FromLong(absorb(screen, kept, dirty, known, arguments.size['h']));
    release(&arguments);
    return all_known;
}

static PyObject *call_push(PyObject *module, PyObject *positional, PyObject *keywords) {
    Arguments arguments = arguments_of(keywords);
    const uint8_t *first = read_array(&arguments, "first", "b[h,w]");
    const uint8_t *last = read_array(&arguments, "last", "b[h,w]");
    const uint8_t *grey = read_array(&arguments, "grey", "b[c,c]");
    uint8_t *dirty = read_array(&arguments, "dirty", "B[h]");
    uint8_t *stack = read_array(&arguments, "stack", "B[s,s,f]");
    int height = arguments.size['h'];
    int sound = all_read(&arguments, positional) && REQUIRE(height > SIZE && height <= 1024);
    if (sound) push(first, last, grey, dirty, stack, height);
    release(&arguments);
    return sound ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {{"absorb", (PyCFunction)(void (*)(void))call_absorb, METH_VARARGS | METH_KEYWORDS,
                                 "absorb(screen, kept, dirty, known)"},
                                {"push", (PyCFunction)(void (*)(void))call_push, METH_VARARGS | METH_KEYWORDS,
                                 "push(first, last, grey, dirty, stack)"},
                                {0}};

PyMODINIT_FUNC PyInit__frames(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "envs.atari._frames", .m_size = -1,
                                     .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "SOURCE_DIGEST", SOURCE_DIGEST) < 0) Py_CLEAR(module);
    return module;
}
