/* Atari preprocessing from palette indices, redoing only the rows that changed. frames.py holds the NumPy twins. */
#include <Python.h>
#include <stdint.h>
#include <string.h>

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
            blended[x] = (UNIT - down) * grey[a[x] * COLOURS + b[x]] + down * grey[a[x + WIDTH] * COLOURS + b[x + WIDTH]];
#pragma GCC unroll 84
        for (int x = 0; x < SIZE; x++) {
            int left = centre(x, WIDTH) / UNIT, across = centre(x, WIDTH) % UNIT;
            unsigned sum = (UNIT - across) * blended[left] + across * blended[left + 1];
            stack[STACK * (y * SIZE + x) + STACK - 1] = (sum + UNIT * UNIT / 2) / (UNIT * UNIT);
        }
    }
    memset(dirty, 0, height);
}

typedef struct {
    const char *name;
    int written, rank;
    Py_ssize_t shape[3];  // 0 stands for the screen's height
} Argument;

static void release(Py_buffer *views, int count) {
    while (count--) PyBuffer_Release(&views[count]);
}

/* Borrow each argument's memory. Return the screen's height, or 0 with an exception set. */
static int borrow(PyObject *const *args, Py_ssize_t given, const Argument *wanted, int count, Py_buffer *views) {
    if (given != count) return PyErr_Format(PyExc_TypeError, "expected %d arrays, got %zd", count, given), 0;
    Py_ssize_t height = 0;
    for (int i = 0; i < count; i++) {
        Py_buffer *view = &views[i];
        if (PyObject_GetBuffer(args[i], view, PyBUF_RECORDS_RO) < 0) return release(views, i), 0;
        int fits = strcmp(view->format, "B") == 0 && view->ndim == wanted[i].rank && PyBuffer_IsContiguous(view, 'C');
        if (fits && i == 0) height = view->shape[0];
        for (int axis = 0; fits && axis < view->ndim; axis++)
            fits = view->shape[axis] == (wanted[i].shape[axis] ? wanted[i].shape[axis] : height);
        if (!fits || height <= SIZE || height > 1024 || (wanted[i].written && view->readonly)) {
            PyErr_Format(PyExc_ValueError, "%s must be a contiguous%s uint8 array of the documented shape",
                         wanted[i].name, wanted[i].written ? ", writable" : "");
            return release(views, i + 1), 0;
        }
    }
    return (int)height;
}

static PyObject *py_absorb(PyObject *self, PyObject *const *args, Py_ssize_t given) {
    static const Argument wanted[] = {
        {"screen", 0, 2, {0, WIDTH}}, {"kept", 1, 2, {0, WIDTH}}, {"dirty", 1, 1, {0}}, {"known", 0, 1, {COLOURS}}};
    Py_buffer v[4];
    int height = borrow(args, given, wanted, 4, v);
    if (!height) return NULL;
    int all_known = absorb(v[0].buf, v[1].buf, v[2].buf, v[3].buf, height);
    release(v, 4);
    return PyBool_FromLong(all_known);
}

static PyObject *py_push(PyObject *self, PyObject *const *args, Py_ssize_t given) {
    static const Argument wanted[] = {{"first", 0, 2, {0, WIDTH}},
                                      {"last", 0, 2, {0, WIDTH}},
                                      {"grey", 0, 2, {COLOURS, COLOURS}},
                                      {"dirty", 1, 1, {0}},
                                      {"stack", 1, 3, {SIZE, SIZE, STACK}}};
    Py_buffer v[5];
    int height = borrow(args, given, wanted, 5, v);
    if (!height) return NULL;
    push(v[0].buf, v[1].buf, v[2].buf, v[3].buf, v[4].buf, height);
    release(v, 5);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"absorb", (PyCFunction)(void (*)(void))py_absorb, METH_FASTCALL, "absorb(screen[h,160], kept[h,160], dirty[h], known[256])"},
    {"push", (PyCFunction)(void (*)(void))py_push, METH_FASTCALL,
     "push(first[h,160], last[h,160], grey[256,256], dirty[h], stack[84,84,4])"},
    {0}};

PyMODINIT_FUNC PyInit__frames(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "envs.atari._frames", .m_size = -1, .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "SOURCE_DIGEST", SOURCE_DIGEST) < 0) Py_CLEAR(module);
    return module;
}
